// Rules for pooling over a sliding window.

#include "frontend/rules/Rule.h"
#include "frontend/rules/Window.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

/// With `ceil_mode` a last window may reach past the padding, if it starts before the padding does.
static Pair paddingAfter(const Lowering &n, const Window &window, Value input) {
  Pair high = window.padHigh;
  if (!n.integer("ceil_mode", 0))
    return high;
  for (int axis : {0, 1}) {
    int64_t inputEnd = window.padLow[axis] + shapeOf(input)[2 + axis];
    int64_t stride = window.strides[axis];
    int64_t lastStart =
        llvm::divideCeilSigned(inputEnd + high[axis] - window.span(axis), stride) * stride;
    if (lastStart >= inputEnd)
      lastStart -= stride;
    high[axis] = std::max<int64_t>(lastStart + window.span(axis) - inputEnd, 0);
  }
  return high;
}

/// Gives `slide(image, window)` of the input. Each pool over three axes is one over the planes, and
/// then one through the depth.
static Value overWindows(Lowering &n, Value input,
                         llvm::function_ref<Value(Value, const Window &)> slide) {
  auto along = [&](WindowAxes axes, Value image) {
    Window window = readWindow(n, n.integers("kernel_shape"), axes);
    applyAutoPad(n, window, image);
    return slide(image, window);
  };
  if (!hasDepth(n))
    return fromPlanar(n, along(WindowAxes::Plane, toPlanar(n, input)));
  Value planes = fromPlanar(n, along(WindowAxes::Plane, stackPlanes(n, input, {}, 1)));
  nn::Shape shape(shapeOf(planes));
  Value result = along(WindowAxes::Depth, throughDepth(n, planes));
  shape[2] = shapeOf(result)[2];
  return n.reshape(result, shape);
}

static Value pool(Lowering &n, Reduction kind, Value input, const Window &window, double border) {
  Value padded = padPlanar(n, input, window.padLow, paddingAfter(n, window, input), border);
  Value result = n.pool(kind, padded, window.size, window.strides, window.dilations);
  if (llvm::is_contained(shapeOf(result), 0))
    n.invalid("its window is larger than its padded input");
  return result;
}

static Results lowerMaxPool(Lowering &n) {
  mlir::Type type = elementTypeOf(n.input(0));
  double lowest = type.isF32() ? -INFINITY : type.isUnsignedInteger() ? 0.0 : INT8_MIN;
  return {overWindows(n, n.input(0), [&](Value image, const Window &window) {
    return pool(n, Reduction::Max, image, window, lowest);
  })};
}

/// For each of `count` windows along an axis, the reciprocal of how many elements it averages.
static std::vector<float> shares(const Lowering &n, const Window &window, int axis, int64_t size,
                                 int64_t count) {
  bool countsPadding = n.integer("count_include_pad", 0) != 0;
  int64_t begin = countsPadding ? 0 : window.padLow[axis];
  int64_t end = window.padLow[axis] + size + (countsPadding ? window.padHigh[axis] : 0);
  std::vector<float> result;
  result.reserve(count);
  for (int64_t index = 0; index < count; ++index) {
    auto tapsBefore = [&](int64_t position) {
      int64_t taps =
          llvm::divideCeilSigned(position - index * window.strides[axis], window.dilations[axis]);
      return std::clamp<int64_t>(taps, 0, window.size[axis]);
    };
    result.push_back(1.0F /
                     static_cast<float>(std::max<int64_t>(tapsBefore(end) - tapsBefore(begin), 1)));
  }
  return result;
}

static Results lowerAveragePool(Lowering &n) {
  return {overWindows(n, n.input(0), [&](Value image, const Window &window) {
    Value sums = pool(n, Reduction::Sum, image, window, 0);
    auto [height, width] = Pair{shapeOf(sums)[2], shapeOf(sums)[3]};
    Value rows = n.constant({height, 1}, shares(n, window, 0, shapeOf(image)[2], height));
    Value columns = n.constant({1, width}, shares(n, window, 1, shapeOf(image)[3], width));
    return n.multiply(sums, n.multiply(rows, columns));
  })};
}

static Results lowerLpPool(Lowering &n) {
  auto order = static_cast<double>(n.integer("p", 2));
  auto raise = [&](Value tensor, double exponent) {
    return n.map({tensor}, [&](Scalar x) { return power(abs(x), exponent); });
  };
  Value sums = overWindows(n, raise(n.input(0), order), [&](Value image, const Window &window) {
    return pool(n, Reduction::Sum, image, window, 0);
  });
  return {raise(sums, 1 / order)};
}

std::vector<Rule> poolingRules() {
  return {
      {"MaxPool",
       static_cast<Kinds>(kFloat | kByte),
       lowerMaxPool,
       {},
       kNeedsWindow,
       /*selectsValues=*/true},
      {"AveragePool", kFloat, lowerAveragePool, {}, kNeedsWindow},
      {"LpPool", kFloat, lowerLpPool, {}, kNeedsWindow},
  };
}

} // namespace deploy::frontend
