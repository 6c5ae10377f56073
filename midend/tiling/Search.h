// Finds the tiling of a layer that the cost model likes best.
#pragma once

#include "midend/tiling/Tiling.h"

namespace deploy::array {

/// How a product cuts and spreads its operand B. Products that agree on this pack the same weights
/// to the same bytes.
struct WeightTiling {
  int64_t n = 1, k = 1;
  /// The rows and the columns of cores that n is spread over. With no columns, the row streams
  /// carry the weights.
  int64_t rows = 1, columns = 1;

  /// Nothing unless the layer is a product with a constant B.
  static std::optional<WeightTiling> of(const Plan &plan, const Tiling &tiling);
};

/// The constant B of a product, or null.
mlir::Value weightsOf(const Plan &plan);

/// Tries each way to spread the layer over rows and columns, and for each walks downhill through
/// the tile sizes. The result fits the cores, the memory tiles and their descriptors.
std::optional<Tiling> findTiling(const Plan &plan, int64_t scriptBytes,
                                 const std::optional<WeightTiling> &weights = {});

} // namespace deploy::array
