// The attributes that convolutions and pools share, with 1-D seen as 2-D of height 1.
#pragma once

#include "frontend/rules/Lowering.h"

namespace deploy::frontend {

constexpr std::string_view kNeedsPlanarWindow = "1 or 2 spatial axes";

/// A value for the height and one for the width.
using Pair = std::array<int64_t, 2>;

struct Window {
  Pair size{1, 1};
  Pair strides{1, 1};
  Pair dilations{1, 1};
  Pair padLow{0, 0};
  Pair padHigh{0, 0};

  /// From the first element that it reads to the last.
  int64_t span(int axis) const { return (size[axis] - 1) * dilations[axis] + 1; }
};

/// Reads `strides`, `dilations` and `pads`, for a window of `size` over the node's first input.
Window readWindow(const Lowering &n, llvm::ArrayRef<int64_t> size);

/// A list with one value for each spatial axis, each at least `least`; or `least` if it is empty.
Pair toPair(const Lowering &n, llvm::ArrayRef<int64_t> values, std::string_view name,
            int64_t least);

/// Sets the pads that `auto_pad` asks for, to slide over an NCHW tensor.
void applyAutoPad(const Lowering &n, Window &window, mlir::Value input);

/// Gives an NCW tensor a height of 1.
mlir::Value toPlanar(nn::Builder &builder, mlir::Value tensor);
/// Takes that height away again if the node's first input has none.
mlir::Value fromPlanar(Lowering &n, mlir::Value tensor);

mlir::Value padPlanar(nn::Builder &builder, mlir::Value tensor, Pair low, Pair high,
                      double number = 0);

} // namespace deploy::frontend
