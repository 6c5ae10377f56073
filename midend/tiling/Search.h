// Finds the tiling of a layer that the cost model likes best.
#pragma once

#include "midend/tiling/Tiling.h"

namespace deploy::array {

/// Room for the script of a typical layer.
constexpr int64_t kUsualScriptBytes = int64_t{3} * 1024;

/// How a product cuts and spreads its operand B. Products that agree on this pack the same weights
/// to the same bytes.
struct WeightTiling {
  /// `outerN` is for an n that runs through two dimensions.
  int64_t n = 1, outerN = 1, k = 1;
  /// The rows and the columns of cores that n is spread over. With no columns, the row streams
  /// carry the weights.
  int64_t rows = 1, columns = 1;

  /// Nothing unless the layer is a product with a constant B.
  static std::optional<WeightTiling> of(const Plan &plan, const Tiling &tiling);
};

/// The constant B of a product, or null.
mlir::Value weightsOf(const Plan &plan);

/// A test that is too slow for any tiling but the best so far.
using TilingFilter = llvm::function_ref<bool(const Tiling &)>;

/// Tries each way to spread the layer over rows and columns, and for each walks downhill through
/// the tile sizes. The result fits the cores, the memory tiles and their descriptors.
std::optional<Tiling> findTiling(const Plan &plan, int64_t scriptBytes,
                                 const std::optional<WeightTiling> &weights = {},
                                 TilingFilter accepts = nullptr);

/// Tries a quarter as many ways, which is enough to compare two forms of a layer.
std::optional<Tiling> findRoughTiling(const Plan &plan);

} // namespace deploy::array
