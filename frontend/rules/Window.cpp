// The attributes that convolutions and pools share, with 1-D seen as 2-D of height 1.

#include "frontend/rules/Window.h"

#include "frontend/Limits.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

static int64_t spatialRank(const Lowering &n) {
  return std::ssize(n.source(0).shape().value()) - 2;
}

Pair toPair(const Lowering &n, llvm::ArrayRef<int64_t> values, std::string_view name,
            int64_t least) {
  Pair pair{least, least};
  if (values.empty())
    return pair;
  if (std::ssize(values) != spatialRank(n) || llvm::any_of(values, [&](int64_t value) {
        return value < least || value > kMaxTensorElements;
      }))
    n.invalid(std::format("it has the {} {} for {} spatial axes", name, toString(values),
                          spatialRank(n)));
  std::ranges::copy_backward(values, pair.end());
  return pair;
}

Window readWindow(const Lowering &n, llvm::ArrayRef<int64_t> size) {
  if (spatialRank(n) != 1 && spatialRank(n) != 2)
    n.refuse(std::to_string(spatialRank(n)));
  nn::Shape pads = n.integers("pads");
  return {toPair(n, size, "kernel", 1), toPair(n, n.integers("strides"), "strides", 1),
          toPair(n, n.integers("dilations"), "dilations", 1),
          toPair(n, llvm::ArrayRef(pads).take_front(pads.size() / 2), "leading pads", 0),
          toPair(n, llvm::ArrayRef(pads).drop_front(pads.size() / 2), "trailing pads", 0)};
}

void applyAutoPad(const Lowering &n, Window &window, Value input) {
  std::string mode = n.text("auto_pad", "NOTSET");
  if (mode == "NOTSET" || mode.empty())
    return;
  if (mode != "VALID" && mode != "SAME_UPPER" && mode != "SAME_LOWER")
    n.invalid("it has the auto_pad " + quote(mode));
  for (int axis : {0, 1}) {
    int64_t size = shapeOf(input)[2 + axis];
    int64_t lastStart = (size - 1) / window.strides[axis] * window.strides[axis];
    int64_t total =
        mode == "VALID" ? 0 : std::max<int64_t>(lastStart + window.span(axis) - size, 0);
    window.padLow[axis] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    window.padHigh[axis] = total - window.padLow[axis];
  }
}

Value toPlanar(Builder &builder, Value tensor) {
  llvm::ArrayRef<int64_t> shape = shapeOf(tensor);
  return shape.size() == 3 ? builder.reshape(tensor, {shape[0], shape[1], 1, shape[2]}) : tensor;
}

Value fromPlanar(Lowering &n, Value tensor) {
  llvm::ArrayRef<int64_t> shape = shapeOf(tensor);
  return spatialRank(n) == 1 ? n.reshape(tensor, {shape[0], shape[1], shape[3]}) : tensor;
}

Value padPlanar(Builder &builder, Value tensor, Pair low, Pair high, double number) {
  return builder.pad(tensor, {0, 0, low[0], low[1]}, {0, 0, high[0], high[1]}, number);
}

} // namespace deploy::frontend
