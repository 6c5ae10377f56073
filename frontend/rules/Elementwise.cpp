// Rules for ops that compute each element from the same element of their inputs.

#include "frontend/rules/Rule.h"

using mlir::Value;
using onnx::TensorProto;

namespace deploy::frontend {

using namespace nn;
namespace arith = mlir::arith;
namespace math = mlir::math;
using Lower = decltype(Rule::lower);

static Lower unary(Scalar (*body)(Scalar)) {
  return [=](Lowering &n) -> Results { return {n.map({n.input(0)}, body)}; };
}

/// For a body that reads attributes.
static Lower unary(Scalar (*body)(const Lowering &, Scalar)) {
  return [=](Lowering &n) -> Results {
    return {n.map({n.input(0)}, [&](Scalar x) { return body(n, x); })};
  };
}

template <typename Op>
static Lower unary() {
  return unary([](Scalar x) { return x.apply<Op>(); });
}

/// Combines any number of inputs, from the left.
static Lower binary(Scalar (*body)(Scalar, Scalar)) {
  return [=](Lowering &n) -> Results {
    llvm::SmallVector<Value> inputs = n.inputs();
    Value result = inputs.front();
    for (Value next : llvm::drop_begin(inputs))
      result = n.map({result, next}, body, n.outputType());
    return {result};
  };
}

template <typename Op>
static Lower binary() {
  return binary([](Scalar a, Scalar b) { return a.apply<Op>(b); });
}

static Scalar sum(Scalar a, Scalar b) { return a + b; }
static Scalar reciprocal(Scalar x) { return 1 / x; }

static Results lowerMean(Lowering &n) {
  return {n.scale(binary(sum)(n).front(), 1.0 / n.inputCount())};
}

static Results lowerDiv(Lowering &n) {
  Value dividend = n.input(0);
  Value divisor = n.input(1);
  // A divisor that broadcasts, or that is known now, is inverted once for each of its elements.
  if (elementTypeOf(divisor).isF32() && !n.scalarInput(1) &&
      (n.source(1).constant || product(shapeOf(divisor)) < product(n.outputShape())))
    return {n.multiply(dividend, n.map({divisor}, reciprocal))};
  return {n.map({dividend, divisor}, [](Scalar a, Scalar b) { return a / b; })};
}

static Results lowerPow(Lowering &n) {
  Value base = n.input(0);
  if (std::optional<double> exponent = n.scalarInput(1))
    return {
        n.reshape(n.map({base}, [&](Scalar x) { return power(x, *exponent); }), n.outputShape())};
  return {n.map(
      {base, n.input(1)}, [](Scalar x, Scalar y) { return x.apply<math::PowFOp>(y.toFloat()); },
      n.outputType())};
}

static Results lowerClip(Lowering &n) {
  llvm::SmallVector<Value> inputs = {n.input(0)};
  for (auto [index, name] : {std::pair(1, "min"), {2, "max"}}) {
    if (n.attribute(name))
      inputs.push_back(n.splat({}, n.getF32Type(), n.real(name, 0)));
    else if (n.has(index))
      inputs.push_back(n.reshape(n.input(index), {}));
  }
  bool hasLow = n.has(1) || n.attribute("min");
  bool hasHigh = n.has(2) || n.attribute("max");
  return {n.mapAll(inputs, [&](llvm::ArrayRef<Scalar> x) {
    Scalar result = hasLow ? max(x[0], x[1]) : x[0];
    return hasHigh ? min(result, x.back()) : result;
  })};
}

static Results lowerCast(Lowering &n) {
  bool toBool = n.outputDataType() == TensorProto::BOOL;
  mlir::Type type = n.outputType();
  auto convert = [&](Scalar x) {
    return toBool ? notEqual(x, 0) : type.isF32() ? x.toFloat() : x.toInteger();
  };
  // A Cast between float types rounds nothing: the midend chooses each tensor's storage.
  Value input = n.input(0);
  return {elementTypeOf(input) == type && !toBool ? input : n.map({input}, convert, type)};
}

static Results lowerWhere(Lowering &n) {
  return {n.map({n.input(0), n.input(1), n.input(2)}, [](Scalar condition, Scalar a, Scalar b) {
    return select(notEqual(condition, 0), a, b);
  })};
}

static Results lowerIsNan(Lowering &n) {
  return {n.map({n.input(0)}, [](Scalar x) { return notEqual(x, x); }, n.outputType())};
}

static Results lowerIsInf(Lowering &n) {
  auto body = [&](Scalar x) {
    // Nothing equals NaN.
    Scalar isPositive = equal(x, n.integer("detect_positive", 1) ? INFINITY : NAN);
    return isPositive.apply<arith::OrIOp>(
        equal(x, n.integer("detect_negative", 1) ? -INFINITY : NAN));
  };
  return {n.map({n.input(0)}, body, n.outputType())};
}

static Results lowerDropout(Lowering &n) {
  if (n.has(2) && n.scalarInput(2) != 0.0 && !(n.has(1) && n.scalarInput(1) == 0.0))
    n.refuse("training_mode");
  Value input = n.input(0);
  if (!n.hasOutput(1))
    return {input};
  return {input, n.splat(shapeOf(input), n.outputType(n.opset() < 10 ? 0 : 1), 1)};
}

static Scalar sign(Scalar x) { return select(less(0, x), 1, select(less(x, 0), -1, x)); }

static Scalar expm1(Scalar x) { return x.apply<math::ExpM1Op>(); }
static Scalar log1p(Scalar x) { return x.apply<math::Log1pOp>(); }

/// log(1 + exp(x)), in a form that does not overflow.
static Scalar softplus(Scalar x) { return log1p(exp(-abs(x))) + max(x, 0); }

static Scalar elu(Scalar x, double alpha) { return select(less(0, x), x, expm1(x) * alpha); }
static Scalar leakyRelu(Scalar x, Operand slope) { return select(less(x, 0), x * slope, x); }
static Scalar hardSigmoid(Scalar x, double alpha, double beta) {
  return clamp(x * alpha + beta, 0, 1);
}
static Scalar swish(Scalar x, double alpha) { return x * sigmoid(x * alpha); }

static Scalar selu(const Lowering &n, Scalar x) {
  return elu(x, n.real("alpha", 1.6732632423543772)) * n.real("gamma", 1.0507009873554805);
}

static Scalar celu(const Lowering &n, Scalar x) {
  double alpha = n.real("alpha", 1);
  return select(less(0, x), x, expm1(x / alpha) * alpha);
}

static Scalar shrink(const Lowering &n, Scalar x) {
  double bias = n.real("bias", 0);
  double bound = n.real("lambd", 0.5);
  return select(less(x, -bound), x + bias, select(less(bound, x), x - bias, 0));
}

static Lower withBias(Scalar (*activation)(Scalar)) {
  return [=](Lowering &n) -> Results {
    return {n.map({n.has(1) ? n.add(n.input(0), n.floatInput(1)) : n.input(0)}, activation)};
  };
}

std::vector<Rule> elementwiseRules() {
  using S = Scalar;
  using N = const Lowering &;
  return {
      {"Add", kNumber, binary(sum)},
      {"Sum", kFloat, binary(sum)},
      {"Mean", kFloat, lowerMean},
      {"Sub", kNumber, binary([](S a, S b) { return a - b; })},
      {"Mul", kNumber, binary([](S a, S b) { return a * b; })},
      {"Div", kFloat, lowerDiv},
      {"Pow", kFloat, lowerPow},
      {"Max", kNumber, binary([](S a, S b) { return max(a, b); })},
      {"Min", kNumber, binary([](S a, S b) { return min(a, b); })},
      {"Clip", kNumber, lowerClip},
      {"Neg", kNumber, unary([](S x) { return -x; })},
      {"Abs", kNumber, unary(nn::abs)},
      {"Sign", kNumber, unary(sign)},
      {"Floor", kFloat, unary<math::FloorOp>()},
      {"Ceil", kFloat, unary<math::CeilOp>()},
      {"Round", kFloat, unary(roundEven)},

      {"Reciprocal", kFloat, unary(reciprocal)},
      {"Sqrt", kFloat, unary(nn::sqrt)},
      {"Exp", kFloat, unary(nn::exp)},
      {"Log", kFloat, unary(nn::log)},
      {"Erf", kFloat, unary(nn::erf)},
      {"Sin", kFloat, unary<math::SinOp>()},
      {"Cos", kFloat, unary<math::CosOp>()},
      {"Tan", kFloat, unary([](S x) { return x.apply<math::SinOp>() / x.apply<math::CosOp>(); })},
      {"Sinh", kFloat, unary([](S x) { return (expm1(x) - expm1(-x)) * 0.5; })},
      {"Cosh", kFloat, unary([](S x) { return (exp(x) + exp(-x)) * 0.5; })},
      {"Tanh", kFloat, unary(nn::tanh)},

      {"Relu", kNumber, unary([](S x) { return max(x, 0); })},
      {"LeakyRelu", kFloat, unary([](N n, S x) { return leakyRelu(x, n.real("alpha", 0.01)); })},
      {"PRelu", kNumber, binary([](S x, S slope) { return leakyRelu(x, slope); })},
      {"ThresholdedRelu", kFloat,
       unary([](N n, S x) { return select(less(n.real("alpha", 1), x), x, 0); })},
      {"Elu", kFloat, unary([](N n, S x) { return elu(x, n.real("alpha", 1)); })},
      {"Selu", kFloat, unary(selu)},
      {"Celu", kFloat, unary(celu)},
      {"Shrink", kFloat, unary(shrink)},
      {"Sigmoid", kFloat, unary(sigmoid)},
      {"HardSigmoid", kFloat,
       unary([](N n, S x) { return hardSigmoid(x, n.real("alpha", 0.2), n.real("beta", 0.5)); })},
      {"HardSwish", kFloat, unary([](S x) { return x * hardSigmoid(x, 1.0 / 6, 0.5); })},
      {"Swish", kFloat, unary([](N n, S x) { return swish(x, n.real("alpha", 1)); })},
      {"Softplus", kFloat, unary(softplus)},
      {"Softsign", kFloat, unary([](S x) { return x / (abs(x) + 1); })},
      {"Mish", kFloat, unary([](S x) { return x * tanh(softplus(x)); })},
      {"Gelu", kFloat, unary([](N n, S x) {
         return n.text("approximate", "") == "tanh" ? geluByTanh(x) : gelu(x);
       })},
      {"com.microsoft.Gelu", kFloat, unary(gelu)},
      {"com.microsoft.BiasGelu", kFloat, withBias(gelu)},
      {"com.microsoft.FastGelu", kFloat, withBias(geluByTanh)},
      {"com.microsoft.QuickGelu", kFloat,
       unary([](N n, S x) { return swish(x, n.real("alpha", 1.702)); })},

      {"Equal", kAnyKind, binary([](S a, S b) { return equal(a, b); })},
      {"Less", kNumber, binary([](S a, S b) { return less(a, b); })},
      {"LessOrEqual", kNumber, binary([](S a, S b) { return lessOrEqual(a, b); })},
      {"Greater", kNumber, binary([](S a, S b) { return less(b, a); })},
      {"GreaterOrEqual", kNumber, binary([](S a, S b) { return lessOrEqual(b, a); })},
      {"IsNaN", kFloat, lowerIsNan},
      {"IsInf", kFloat, lowerIsInf},
      {"Not", kBool, unary([](S x) { return 1 - x; })},
      {"And", kBool, binary<arith::AndIOp>()},
      {"Or", kBool, binary<arith::OrIOp>()},
      {"Xor", kBool, binary<arith::XOrIOp>()},
      {"BitwiseNot", kInteger, unary([](S x) { return -1 - x; })},
      {"BitwiseAnd", kInteger, binary<arith::AndIOp>()},
      {"BitwiseOr", kInteger, binary<arith::OrIOp>()},
      {"BitwiseXor", kInteger, binary<arith::XOrIOp>()},
      {"Where", kBool, lowerWhere},

      {"Cast", kAnyKind, lowerCast},

      {"Dropout", kFloat, lowerDropout, {}, "inference mode, or a ratio of 0"},
  };
}

} // namespace deploy::frontend
