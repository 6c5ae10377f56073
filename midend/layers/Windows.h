// Finds the sliding windows of a convolution or a pool, which the cores can form from a patch.
//
// A layer's strides show a window as two dimensions that step along the same line of a tensor: one
// from result to result, and a reduced one, the tap. A tile that is fetched as a patch has each
// pixel once. One that is fetched as its points are has it once for each tap.
#pragma once

#include "midend/layers/Roles.h"

namespace deploy::array {

/// The windows of a layer whose maps reduce them: a pool, or a depthwise convolution.
struct RowWindows {
  /// Nothing unless each reduced dimension is the tap of a window of one load.
  static std::optional<RowWindows> of(LayerOp layer, const Roles &roles);

  LoadOp pixels;
  /// The two dimensions of the image, and their windows. The first may lack either.
  std::array<int64_t, 2> dims = {-1, -1};
  std::array<Window, 2> windows;
};

/// The window of a product's operand A along the rows of its image, which is the first dimension of
/// m. Along a row, a window is already one run with its channels.
std::optional<Window> productWindowOf(LayerOp layer, const Roles &roles);

} // namespace deploy::array
