// Finds the tiling of a nest that the cost model likes best.
#pragma once

#include "midend/tiles/model/Dataflow.h"

namespace deploy::tile {

/// How a product cuts and spreads its operand B. Products that agree on this pack the same weights
/// to the same bytes.
struct WeightTiling {
  /// `outerN` is for an n that runs through two dimensions.
  int64_t n = 1, outerN = 1, k = 1;
  /// The rows and the columns of cores that n is spread over. With no columns, the row streams
  /// carry the weights.
  int64_t rows = 1, columns = 1;
  /// As `orderOfWeights` gives it, or 0 for any. Only a lineage asks for one.
  int64_t order = 0;

  /// Asks only that the row streams carry them.
  static WeightTiling onRowStreams() { return {.n = 0, .columns = 0}; }
  bool isOpen() const { return n == 0; }

  /// Nothing unless the nest is a product with a constant B.
  static std::optional<WeightTiling> of(const Dataflow &flow, const Tiling &tiling);
};

/// 1 if the loop over n is outside that over k, and else -1. Weights are packed in that order.
int64_t orderOfWeights(const Dataflow &flow, const Tiling &tiling);

/// The load of a product's constant B, or null.
const Action *weightsOf(const Dataflow &flow);

/// A test that is too slow for any tiling but the best so far.
using TilingFilter = llvm::function_ref<bool(const Tiling &)>;

/// Tries each way to spread the nest over rows and columns, and for each walks downhill through
/// the tile sizes. The result fits the cores, the memory tiles and their descriptors.
std::optional<Tiling> findTiling(const Dataflow &flow, int64_t scriptBytes,
                                 const std::optional<WeightTiling> &weights = {},
                                 TilingFilter accepts = nullptr);

/// Tries a quarter as many ways, which is enough to compare two forms of a nest.
std::optional<Tiling> findRoughTiling(const Dataflow &flow, int64_t scriptBytes = kUsualScriptBytes,
                                      const std::optional<WeightTiling> &weights = {});

} // namespace deploy::tile
