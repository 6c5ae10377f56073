// Rules that turn floats into integers and back, and ONNX Runtime's quantised elementwise ops.

#include "frontend/FunctionBuilder.h"
#include "frontend/rules/Rule.h"
#include "midend/nn/Constants.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

static std::optional<double> uniformValue(Value tensor) {
  std::optional<ConstantData> data = ConstantData::of(tensor);
  return data && data->isSplat() ? std::optional(data->number(0)) : std::nullopt;
}

bool Quantized::isUniformAlong(int64_t axis) const {
  return (!scale || shapeOf(scale)[axis] == 1) && (!zeroPoint || shapeOf(zeroPoint)[axis] == 1);
}

std::optional<double> Quantized::uniformZeroPoint() const {
  return zeroPoint ? uniformValue(zeroPoint) : 0.0;
}

bool Quantized::hasOnePositiveScale() const {
  return scale && uniformValue(scale) > 0.0 && uniformZeroPoint();
}

Quantized Quantized::withData(Builder &builder, Value other) const {
  return transform([&](Value part) {
    return part == data ? other
                        : builder.splat(nn::Shape(rankOf(other), 1), elementTypeOf(part),
                                        uniformValue(part).value());
  });
}

Quantized Quantized::transform(llvm::function_ref<Value(Value)> change) const {
  return {change(data), scale ? change(scale) : Value(), zeroPoint ? change(zeroPoint) : Value()};
}

/// A scale or a zero point in the rank of its tensor; null if there is none.
static Value readParameter(Lowering &n, int index, int64_t axis, int64_t rank) {
  if (!n.has(index))
    return {};
  Value parameter = n.input(index);
  if (std::optional<double> number = uniformValue(parameter))
    return n.splat(nn::Shape(rank, 1), elementTypeOf(parameter), *number);
  if (rankOf(parameter) > rank && product(shapeOf(parameter)) != 1)
    n.invalid(
        std::format("its input {} has a higher rank than the tensor that it quantises", index));
  return rankOf(parameter) <= 1 || rankOf(parameter) > rank ? n.alongAxis(parameter, axis, rank)
                                                            : n.withRank(parameter, rank);
}

static Quantized readParameters(Lowering &n, Value data, int scale, int zeroPoint, int64_t axis) {
  if (int64_t block = n.integer("block_size", 0))
    n.refuse(std::format("blocks of {}", block));
  if (scale >= 0)
    n.floatInput(scale);
  Quantized result{data, readParameter(n, scale, axis, rankOf(data)),
                   readParameter(n, zeroPoint, axis, rankOf(data))};
  if (result.zeroPoint && elementTypeOf(result.zeroPoint).isF32())
    n.invalid("its zero point is a float");
  if (result.uniformZeroPoint() == 0.0)
    result.zeroPoint = {};
  return result;
}

Quantized readQuantized(Lowering &n, QuantizedInputs inputs, int64_t axis) {
  Value data = n.input(inputs.data);
  if (elementTypeOf(data).isF32())
    n.invalid(std::format("its input {} is a float, not a quantised tensor", inputs.data));
  return readParameters(n, data, inputs.scale, inputs.zeroPoint, axis);
}

Value dequantize(Lowering &n, const Quantized &tensor) {
  Value result =
      tensor.zeroPoint
          ? n.map({tensor.data, tensor.zeroPoint, tensor.scale},
                  [](Scalar x, Scalar zero, Scalar scale) { return (x - zero).toFloat() * scale; })
          : n.map({tensor.data, tensor.scale},
                  [](Scalar x, Scalar scale) { return x.toFloat() * scale; });
  if (elementTypeOf(tensor.data).isInteger(8))
    n.function().setQuantizedForm(result, tensor);
  return result;
}

Value quantize(Lowering &n, Value input, int scale, int64_t axis) {
  using onnx::TensorProto;
  DataType stored = n.has(scale + 1) ? n.source(scale + 1).elementType()
                    : n.outputDataType() != TensorProto::UNDEFINED ? n.outputDataType()
                    : isFloat(n.source(0).elementType())           ? DataType(TensorProto::UINT8)
                                                                   : n.source(0).elementType();
  bool isSigned = stored == TensorProto::INT8 || stored == TensorProto::INT16;
  if (!isSigned && stored != TensorProto::UINT8 && stored != TensorProto::UINT16)
    throw Unsupported("the NPU quantises only to integers of 8 and 16 bits");
  mlir::Type type = toElementType(stored, *n.getContext());
  Quantized target = readParameters(n, input, scale, scale + 1, axis);
  if (std::optional<Quantized> source = n.function().quantizedFormOf(input))
    if (source->hasOnePositiveScale() && elementTypeOf(source->data) == type &&
        uniformValue(source->scale) == uniformValue(target.scale) &&
        source->uniformZeroPoint() == target.uniformZeroPoint())
      return source->data;

  Value zeroPoint = target.zeroPoint ? target.zeroPoint : n.splat({}, type, 0);
  auto lowest = double(isSigned ? llvm::minIntN(*bitWidth(stored)) : 0);
  return n.map({input, target.scale, zeroPoint}, [&](Scalar x, Scalar step, Scalar zero) {
    Scalar steps = roundEven(x / step);
    if (target.zeroPoint)
      steps = steps + zero.toFloat();
    return clamp(steps, lowest, lowest + double(llvm::maxUIntN(*bitWidth(stored)))).toInteger();
  });
}

static Results lowerQuantize(Lowering &n) {
  return {quantize(n, n.input(0), 1, n.integer("axis", 1))};
}

/// Whether a product or a norm leads to a value, whose last bits are then not ONNX Runtime's.
static bool isApproximate(Value value) {
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    mlir::Operation *op = sources[next].getDefiningOp();
    auto reduce = llvm::dyn_cast_if_present<ReduceOp>(op);
    if (reduce ? reduce.getKind() == Reduction::Sum
               : llvm::isa_and_present<ConvOp, MatmulOp, AttentionOp, LayerNormOp>(op))
      return true;
    if (op)
      sources.insert_range(op->getOperands());
  }
  return false;
}

/// Each of the three steps is one layer, with one result: the extremes of the rows, as maxima of x
/// and of -x; the scale, its reciprocal and the zero point; and the bytes.
static Results lowerDynamicQuantize(Lowering &n) {
  Value input = n.floatInput(0);
  nn::Shape shape(shapeOf(input));
  // Rows that end where the tensor's do can stay where they are.
  int64_t inner = shape.empty() ? 1 : shape.back(), rows = product(shape) / inner;
  Value matrix = n.reshape(input, {1, rows, inner});
  Value signedInput = n.map({matrix, n.constant({2, 1, 1}, llvm::ArrayRef<float>{1, -1})},
                            [](Scalar x, Scalar sign) { return select(less(sign, 0), -x, x); });
  Value extremes = n.reduce(Reduction::Max, signedInput, 2);
  auto furthest = [&](int64_t side) {
    return n.reduce(Reduction::Max, n.broadcast(n.slice(extremes, 0, side, 1), {3, rows, 1}), 1);
  };
  Value numbers = n.map(
      {furthest(0), furthest(1), n.constant({3, 1, 1}, llvm::ArrayRef<float>{-1, 0, 1})},
      [](Scalar above, Scalar below, Scalar which) {
        Scalar down = max(below, 0), range = max(above, 0) + down;
        // ONNX Runtime gives a tensor of zeros the scale 1.
        Scalar scale = select(equal(range, 0), 1, range / UINT8_MAX);
        Scalar quotient = select(equal(which, 0), 1, down) / scale;
        return select(less(which, 0), scale, select(less(0, which), roundEven(quotient), quotient));
      });
  auto number = [&](int64_t index) { return n.reshape(n.slice(numbers, 0, index, 1), {}); };
  // Only exact values have ties that must fall the right way, which takes a quotient.
  bool divides = !isApproximate(input);
  mlir::Type byte = n.outputType(0);
  Value bytes = n.map(
      {input, number(divides ? 0 : 1), number(2)},
      [&](Scalar x, Scalar step, Scalar zero) {
        Scalar steps = divides ? roundEven(x / step) + zero
                               : x.append<mlir::math::RoundEvenOp>((x * step + zero).value(),
                                                                   mlir::arith::FastMathFlags::afn);
        return clamp(steps, 0, UINT8_MAX).toInteger();
      },
      byte);
  return {bytes, number(0), n.map({number(2)}, [](Scalar zero) { return zero.toInteger(); }, byte)};
}

static Value dequantizeInput(Lowering &n, int index, int64_t axis = 1) {
  return dequantize(n, readQuantized(n, {index, index + 1, index + 2}, axis));
}

static Results lowerDequantize(Lowering &n) {
  return {dequantizeInput(n, 0, n.integer("axis", 1))};
}

static decltype(Rule::lower) quantizedBinary(Value (Builder::*combine)(Value, Value)) {
  return [=](Lowering &n) -> Results {
    Value lhs = dequantizeInput(n, 0);
    return {quantize(n, (n.*combine)(lhs, dequantizeInput(n, 3)), 6)};
  };
}

static Results lowerQuantizedSigmoid(Lowering &n) {
  return {quantize(n, n.map({dequantizeInput(n, 0)}, sigmoid), 3)};
}

static Results lowerQuantizedGlobalAveragePool(Lowering &n) {
  Value input = dequantizeInput(n, 0);
  n.requireRank(input, 3);
  int64_t last = n.integer("channels_last", 0) ? 1 : 0;
  return {quantize(n, n.mean(input, axesBetween(2 - last, rankOf(input) - last)), 3)};
}

std::vector<Rule> quantizationRules() {
  constexpr std::string_view kNeeds = "one scale for the tensor, or one for each index of an axis";
  constexpr auto kStored = static_cast<Kinds>(kInteger | kShort);
  return {
      {"QuantizeLinear", kFloat, lowerQuantize, {}, kNeeds},
      {"DequantizeLinear", kStored, lowerDequantize, {}, kNeeds},
      {"DynamicQuantizeLinear", kFloat, lowerDynamicQuantize},
      {"com.microsoft.QuantizeLinear", kFloat, lowerQuantize, {}, kNeeds},
      {"com.microsoft.DequantizeLinear", kStored, lowerDequantize, {}, kNeeds},
      {"com.microsoft.QLinearAdd", kByte, quantizedBinary(&Builder::add)},
      {"com.microsoft.QLinearMul", kByte, quantizedBinary(&Builder::multiply)},
      {"com.microsoft.QLinearSigmoid", kByte, lowerQuantizedSigmoid},
      {"com.microsoft.QLinearGlobalAveragePool", kByte, lowerQuantizedGlobalAveragePool},
  };
}

} // namespace deploy::frontend
