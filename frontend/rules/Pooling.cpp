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

static Window readPoolWindow(const Lowering &n, Value input) {
  Window window = readWindow(n, n.integers("kernel_shape"));
  applyAutoPad(n, window, input);
  return window;
}

static Value pool(Lowering &n, Reduction kind, Value input, const Window &window, double border) {
  Value padded = padPlanar(n, input, window.padLow, paddingAfter(n, window, input), border);
  return n.pool(kind, padded, window.size, window.strides, window.dilations);
}

static Results lowerMaxPool(Lowering &n) {
  Value input = toPlanar(n, n.input(0));
  mlir::Type type = elementTypeOf(input);
  double lowest = type.isF32() ? -INFINITY : type.isUnsignedInteger() ? 0.0 : INT8_MIN;
  return {fromPlanar(n, pool(n, Reduction::Max, input, readPoolWindow(n, input), lowest))};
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
  Value input = toPlanar(n, n.input(0));
  Window window = readPoolWindow(n, input);
  Value sums = pool(n, Reduction::Sum, input, window, 0);
  auto [height, width] = Pair{shapeOf(sums)[2], shapeOf(sums)[3]};
  if (height < 1 || width < 1)
    n.invalid("its window is larger than its padded input");
  Value rows = n.constant({height, 1}, shares(n, window, 0, shapeOf(input)[2], height));
  Value columns = n.constant({1, width}, shares(n, window, 1, shapeOf(input)[3], width));
  return {fromPlanar(n, n.multiply(sums, n.multiply(rows, columns)))};
}

static Results lowerLpPool(Lowering &n) {
  Value input = toPlanar(n, n.input(0));
  auto order = static_cast<double>(n.integer("p", 2));
  auto raise = [&](Value tensor, double exponent) {
    return n.map({tensor}, [&](Scalar x) { return power(abs(x), exponent); });
  };
  Value sums = pool(n, Reduction::Sum, raise(input, order), readPoolWindow(n, input), 0);
  return {fromPlanar(n, raise(sums, 1 / order))};
}

std::vector<Rule> poolingRules() {
  return {
      {"MaxPool",
       static_cast<Kinds>(kFloat | kByte),
       lowerMaxPool,
       {},
       kNeedsPlanarWindow,
       /*selectsValues=*/true},
      {"AveragePool", kFloat, lowerAveragePool, {}, kNeedsPlanarWindow},
      {"LpPool", kFloat, lowerLpPool, {}, kNeedsPlanarWindow},
  };
}

} // namespace deploy::frontend
