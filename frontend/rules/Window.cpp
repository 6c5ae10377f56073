// The attributes that convolutions and pools share.

#include "frontend/rules/Window.h"

#include "frontend/Limits.h"
#include "frontend/rules/Gather.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

static int64_t spatialRank(const Lowering &n) {
  return std::ssize(n.source(0).shape().value()) - 2;
}

bool hasDepth(const Lowering &n) { return spatialRank(n) == 3; }

Pair toPair(const Lowering &n, llvm::ArrayRef<int64_t> values, std::string_view name, int64_t least,
            WindowAxes axes) {
  Pair pair{least, least};
  if (values.empty())
    return pair;
  if (std::ssize(values) != spatialRank(n) || llvm::any_of(values, [&](int64_t value) {
        return value < least || value > kMaxTensorElements;
      }))
    n.invalid(std::format("it has the {} {} for {} spatial axes", name, toString(values),
                          spatialRank(n)));
  if (axes == WindowAxes::Depth)
    return {values.front(), least};
  std::ranges::copy_backward(values.take_back(pair.size()), pair.end());
  return pair;
}

Window readWindow(const Lowering &n, llvm::ArrayRef<int64_t> size, WindowAxes axes) {
  if (spatialRank(n) < 1 || spatialRank(n) > 3)
    n.refuse(std::to_string(spatialRank(n)));
  nn::Shape pads = n.integers("pads");
  return {axes,
          toPair(n, size, "kernel", 1, axes),
          toPair(n, n.integers("strides"), "strides", 1, axes),
          toPair(n, n.integers("dilations"), "dilations", 1, axes),
          toPair(n, llvm::ArrayRef(pads).take_front(pads.size() / 2), "leading pads", 0, axes),
          toPair(n, llvm::ArrayRef(pads).drop_front(pads.size() / 2), "trailing pads", 0, axes)};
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
  if (!hasDepth(n))
    return spatialRank(n) == 1 ? n.reshape(tensor, {shape[0], shape[1], shape[3]}) : tensor;
  int64_t batch = n.source(0).shape()->front();
  return n.transpose(n.reshape(tensor, {batch, shape[0] / batch, shape[1], shape[2], shape[3]}),
                     {0, 2, 1, 3, 4});
}

Value throughDepth(Builder &builder, Value tensor) {
  llvm::ArrayRef<int64_t> shape = shapeOf(tensor);
  return builder.reshape(tensor, {shape[0], shape[1], shape[2], shape[3] * shape[4]});
}

Value stackPlanes(Builder &builder, Value tensor, const Window &window, int64_t groups) {
  llvm::ArrayRef<int64_t> shape = shapeOf(tensor);
  int64_t count = countWindows(shape[2], window.size[0], window.strides[0], window.dilations[0]);
  if (count < 1 || std::cmp_greater(window.size[0], kMaxGatherSlices))
    throw Unsupported("its window is too deep");
  Value planes =
      builder.reshape(builder.transpose(tensor, {0, 2, 1, 3, 4}),
                      {shape[0], shape[2], groups, shape[1] / groups, shape[3], shape[4]});
  auto taps = llvm::map_to_vector(llvm::seq(window.size[0]), [&](int64_t tap) {
    return builder.slice(planes, 1, tap * window.dilations[0], count, window.strides[0]);
  });
  return builder.reshape(builder.concat(taps, 3),
                         {shape[0] * count, shape[1] * window.size[0], shape[3], shape[4]});
}

Value padPlanar(Builder &builder, Value tensor, Pair low, Pair high, double number) {
  return builder.pad(tensor, {0, 0, low[0], low[1]}, {0, 0, high[0], high[1]}, number);
}

} // namespace deploy::frontend
