// The attributes that convolutions and pools share. 1-D is seen as 2-D of height 1, and 3-D as a
// window over the planes and one through their depth.
#pragma once

#include "frontend/rules/Lowering.h"

namespace deploy::frontend {

constexpr std::string_view kNeedsWindow = "1 to 3 spatial axes";

/// A value for the height and one for the width. A window through the depth has that as its height.
using Pair = std::array<int64_t, 2>;

enum class WindowAxes : uint8_t { Plane, Depth };

struct Window {
  WindowAxes axes = WindowAxes::Plane;
  Pair size{1, 1};
  Pair strides{1, 1};
  Pair dilations{1, 1};
  Pair padLow{0, 0};
  Pair padHigh{0, 0};

  /// From the first element that it reads to the last.
  int64_t span(int axis) const { return (size[axis] - 1) * dilations[axis] + 1; }
};

/// Whether the node's first input has three spatial axes.
bool hasDepth(const Lowering &n);

/// Reads `strides`, `dilations` and `pads`, for a window of `size` over the node's first input.
Window readWindow(const Lowering &n, llvm::ArrayRef<int64_t> size,
                  WindowAxes axes = WindowAxes::Plane);

/// A list with one value for each spatial axis, each at least `least`; or `least` if it is empty.
Pair toPair(const Lowering &n, llvm::ArrayRef<int64_t> values, std::string_view name, int64_t least,
            WindowAxes axes);

/// Sets the pads that `auto_pad` asks for, to slide over an NCHW tensor.
void applyAutoPad(const Lowering &n, Window &window, mlir::Value input);

/// Gives an NCW tensor a height of 1.
mlir::Value toPlanar(nn::Builder &builder, mlir::Value tensor);

/// Gives a result the spatial axes of the node's first input. With a depth, the result has an image
/// for each plane.
mlir::Value fromPlanar(Lowering &n, mlir::Value tensor);

/// Sees an NCDHW tensor as NCHW, with the depth as its height.
mlir::Value throughDepth(nn::Builder &builder, mlir::Value tensor);

/// An image for each place of a window through the depth of an NCDHW tensor, which is padded
/// already. Each group of its channels has those of each of the window's planes in turn.
mlir::Value stackPlanes(nn::Builder &builder, mlir::Value tensor, const Window &window,
                        int64_t groups);

mlir::Value padPlanar(nn::Builder &builder, mlir::Value tensor, Pair low, Pair high,
                      double number = 0);

} // namespace deploy::frontend
