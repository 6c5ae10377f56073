// Rules for softmax and the normalisation layers.

#include "frontend/rules/Reduction.h"
#include "frontend/rules/Rule.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

constexpr double kDefaultEpsilon = 1e-5;

/// Before opset 13, softmax takes all axes from `axis` on as one, and `axis` defaults to 1.
static decltype(Rule::lower) overSoftmaxAxis(Value (*normalize)(Builder &, Value, int64_t)) {
  return [=](Lowering &n) -> Results {
    Value input = n.input(0);
    bool flattens = n.opset() < 13;
    int64_t axis = n.toAxis(n.integer("axis", flattens ? 1 : -1), rankOf(input));
    nn::Shape shape(shapeOf(input));
    if (flattens) {
      shape.resize(axis);
      shape.push_back(product(shapeOf(input).drop_front(axis)));
    }
    return {n.reshape(normalize(n, n.reshape(input, shape), axis), shapeOf(input))};
  };
}

static Value softmax(Builder &b, Value x, int64_t axis) {
  return b.create<SoftmaxOp>(x.getType(), x, axis);
}

static Value logSoftmax(Builder &b, Value x, int64_t axis) {
  Value shifted = b.subtract(x, b.reduce(Reduction::Max, x, axis));
  Value total = b.reduce(Reduction::Sum, b.map({shifted}, nn::exp), axis);
  return b.subtract(shifted, b.map({total}, nn::log));
}

static Value normalize(Builder &b, Value x, int64_t axis, double epsilon) {
  return b.create<LayerNormOp>(x.getType(), x, axis, llvm::APFloat(static_cast<float>(epsilon)));
}

/// `bias` may be null.
static Value scaleAndShift(Builder &b, Value x, Value scale, Value bias) {
  if (!bias)
    return b.multiply(x, scale);
  return b.map({x, scale, bias},
               [](Scalar a, Scalar factor, Scalar shift) { return a * factor + shift; });
}

static Value optionalInput(Lowering &n, int index) {
  return n.has(index) ? n.floatInput(index) : Value();
}

/// 1 / sqrt(mean(x^2) + epsilon), over `axis` and all axes after it.
static Value inverseRootMeanSquare(Builder &b, Value x, int64_t axis, double epsilon) {
  auto count = static_cast<double>(product(shapeOf(x).drop_front(axis)));
  Value squares = b.reduce(Reduction::Sum, b.multiply(x, x), axesBetween(axis, rankOf(x)));
  return b.map({squares}, [&](Scalar sum) { return rsqrt(sum * (1 / count) + epsilon); });
}

static Results lowerLayerNorm(Lowering &n) {
  Value input = n.input(0);
  int64_t axis = n.toAxis(n.integer("axis", -1), rankOf(input));
  double epsilon = n.real("epsilon", kDefaultEpsilon);
  Value normalized = normalize(n, input, axis, epsilon);
  Value scale = n.input(1);
  Value result = scaleAndShift(n, normalized, scale, optionalInput(n, 2));
  if (n.outputCount() == 1)
    return {result};
  Value mean = n.mean(input, axesBetween(axis, rankOf(input)));
  return {result, mean, inverseRootMeanSquare(n, n.subtract(input, mean), axis, epsilon)};
}

static Value rmsNorm(Lowering &n, Value input, int64_t axis, double epsilon, int scaleIndex) {
  Value normalized =
      n.multiply(input, inverseRootMeanSquare(n, input, n.toAxis(axis, rankOf(input)), epsilon));
  return n.multiply(normalized, n.floatInput(scaleIndex));
}

static Results lowerRmsNorm(Lowering &n) {
  return {rmsNorm(n, n.input(0), n.integer("axis", -1), n.real("epsilon", kDefaultEpsilon), 1)};
}

/// Deeploy's own op, in ONNX's domain.
static Results lowerDeeployRmsNorm(Lowering &n) {
  return {rmsNorm(n, n.input(0), -1, n.real("eps", n.real("epsilon", 1e-6)), 1)};
}

/// What a skip normalisation normalises.
static Value skipSum(Lowering &n, int bias) {
  if (n.hasOutput(1) || n.hasOutput(2))
    n.refuse("them");
  Value input = n.input(0);
  Value sum = n.add(input, n.floatInput(1));
  return n.has(bias) ? n.add(sum, n.floatInput(bias)) : sum;
}

static Results lowerSkipRmsNorm(Lowering &n) {
  Value sum = skipSum(n, 3);
  return {rmsNorm(n, sum, -1, n.real("epsilon", 1e-12), 2), {}, {}, sum};
}

static Results lowerSkipLayerNorm(Lowering &n) {
  Value sum = skipSum(n, 4);
  Value normalized = normalize(n, sum, rankOf(sum) - 1, n.real("epsilon", 1e-12));
  Value scale = n.floatInput(2);
  return {scaleAndShift(n, normalized, scale, optionalInput(n, 3)), {}, {}, sum};
}

static Value perChannel(Lowering &n, int index, int64_t rank) {
  return n.alongAxis(n.floatInput(index), 1, rank);
}

static Results lowerBatchNorm(Lowering &n) {
  if (n.integer("training_mode", 0) || !n.integer("spatial", 1))
    n.refuse(n.integer("training_mode", 0) ? "training_mode" : "spatial = 0");
  Value input = n.input(0);
  auto [scale, bias, mean, variance] =
      std::array{perChannel(n, 1, rankOf(input)), perChannel(n, 2, rankOf(input)),
                 perChannel(n, 3, rankOf(input)), perChannel(n, 4, rankOf(input))};
  Value factor = n.map({scale, variance}, [&](Scalar gamma, Scalar v) {
    return gamma * rsqrt(v + n.real("epsilon", kDefaultEpsilon));
  });
  // With statistics known only at run time, the shift would be rounded to bf16 before it cancels.
  if (!n.source(3).constant)
    return {scaleAndShift(n, n.subtract(input, mean), factor, bias)};
  return {scaleAndShift(n, input, factor, n.subtract(bias, n.multiply(mean, factor)))};
}

static Results lowerInstanceNorm(Lowering &n) {
  Value input = n.input(0);
  n.requireRank(input, 3);
  Value scale = perChannel(n, 1, rankOf(input));
  Value bias = perChannel(n, 2, rankOf(input));
  return {
      scaleAndShift(n, normalize(n, input, 2, n.real("epsilon", kDefaultEpsilon)), scale, bias)};
}

static Results lowerGroupNorm(Lowering &n) {
  Value input = n.input(0);
  n.requireRank(input, 2);
  llvm::ArrayRef<int64_t> shape = shapeOf(input);
  int64_t groups = n.integer("num_groups", 1);
  if (groups < 1 || shape[1] % groups != 0)
    n.invalid(std::format("{} groups do not divide {} channels", groups, shape[1]));
  Value grouped = n.reshape(input, {shape[0], groups, product(shape.drop_front()) / groups});
  Value result = normalize(n, grouped, 2, n.real("epsilon", kDefaultEpsilon));
  // Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
  if (product(shapeOf(n.input(1))) != groups)
    result = n.reshape(result, shape);
  Value scale = perChannel(n, 1, rankOf(result));
  return {n.reshape(scaleAndShift(n, result, scale, perChannel(n, 2, rankOf(result))), shape)};
}

/// The squares are summed over a window that slides along the channels.
static Results lowerLocalResponseNorm(Lowering &n) {
  Value input = n.input(0);
  n.requireRank(input, 2);
  llvm::ArrayRef<int64_t> shape = shapeOf(input);
  int64_t size = n.integer("size", 1);
  if (size < 1 || size > INT32_MAX)
    n.invalid(std::format("its size is {}", size));
  Value squares =
      n.reshape(n.multiply(input, input), {shape[0], 1, shape[1], product(shape.drop_front(2))});
  Value padded = n.pad(squares, {0, 0, (size - 1) / 2, 0}, {0, 0, size / 2, 0});
  Value sums = n.reshape(n.pool(Reduction::Sum, padded, {size, 1}, {1, 1}, {1, 1}), shape);
  return {n.map({input, sums}, [&](Scalar x, Scalar sum) {
    Scalar base = sum * (n.real("alpha", 1e-4) / static_cast<double>(size)) + n.real("bias", 1);
    return x * exp(log(base) * -n.real("beta", 0.75));
  })};
}

std::vector<Rule> normalizationRules() {
  return {
      {"Softmax", kFloat, overSoftmaxAxis(softmax)},
      {"LogSoftmax", kFloat, overSoftmaxAxis(logSoftmax)},
      {"Hardmax", kFloat, overSoftmaxAxis(markLargest)},
      {"LayerNormalization", kFloat, lowerLayerNorm},
      {"RMSNormalization", kFloat, lowerRmsNorm},
      {"SimplifiedLayerNormalization", kFloat, lowerRmsNorm},
      {"RMSNorm", kFloat, lowerDeeployRmsNorm},
      {"com.microsoft.SkipLayerNormalization",
       kFloat,
       lowerSkipLayerNorm,
       {},
       "no outputs for the mean and the variance"},
      {"com.microsoft.SkipSimplifiedLayerNormalization",
       kFloat,
       lowerSkipRmsNorm,
       {},
       "no outputs for the mean and the variance"},
      {"BatchNormalization",
       kFloat,
       lowerBatchNorm,
       {},
       "inference mode and statistics for each channel"},
      {"InstanceNormalization", kFloat, lowerInstanceNorm},
      {"GroupNormalization", kFloat, lowerGroupNorm},
      {"LRN", kFloat, lowerLocalResponseNorm},
  };
}

} // namespace deploy::frontend
