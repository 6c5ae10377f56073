// Rearranges a convolution's constant weights to suit the multiplier.
#pragma once

#include "midend/layers/View.h"

namespace deploy::array {

/// Weights are [filter][channel][window row][window column].
struct Filters {
  View weights;
  int64_t groups = 1;
};

/// Makes a window's row and its channels join into one dimension. Narrow groups are merged, with
/// zeros for each other's channels: alone they would fill little of a block, and of a run in DRAM.
/// Weights that are no constant stay as they are.
Filters arrangeFilters(mlir::OpBuilder &builder, Filters filters, ArrayRef<int64_t> order);

} // namespace deploy::array
