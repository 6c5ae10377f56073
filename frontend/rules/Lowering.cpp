// What an op rule works with: one node's inputs and attributes, and a builder for nn ops.

#include "frontend/rules/Lowering.h"

#include "frontend/FunctionBuilder.h"
#include "frontend/rules/Rule.h"

using onnx::TensorProto;

namespace deploy::frontend {

static int kindOf(DataType type) {
  if (type == TensorProto::INT8 || type == TensorProto::UINT8)
    return kByte;
  if (type == TensorProto::INT32)
    return kInt32;
  if (type == TensorProto::BOOL)
    return kBool;
  if (type == TensorProto::INT16 || type == TensorProto::UINT16)
    return kShort;
  return isFloat(type) ? kFloat : 0;
}

static int kindOf(const GraphValue &value) {
  if (value.elementType() != TensorProto::INT64)
    return kindOf(value.elementType());
  bool isSmall = value.constant
                     ? llvm::all_of(value.constant->integers(), std::in_range<int32_t, int64_t>)
                     : value.isSmall;
  return isSmall ? kIndex : 0;
}

std::string describe(Kinds kinds) {
  if (kinds == kAnyKind || kinds == kIndex)
    return kinds == kIndex ? "indices" : "any";
  std::vector<std::string_view> names;
  for (auto [kind, name] : {std::pair(kFloat, "float"),
                            {kByte, "int8, uint8"},
                            {kShort, "int16, uint16"},
                            {kInt32, "int32"},
                            {kBool, "bool"}})
    if (kinds & kind)
      names.emplace_back(name);
  return joinWithCommas(names, std::identity());
}

[[noreturn]] static void refuseType(DataType type) {
  throw Unsupported(std::format("the NPU holds no {} tensors", typeName(type)));
}

static void requireHeld(const GraphValue &value) {
  if (!kindOf(value))
    refuseType(value.elementType());
}

Lowering::Lowering(const Node &node, FunctionBuilder &function, mlir::Location loc)
    : nn::Builder(loc, &function.body(), function.body().end()), node(node), builder(function) {}

int64_t Lowering::opset() const { return node.opsets.contains("") ? node.opsets.at("") : 0; }

const GraphValue &Lowering::source(int index) const {
  if (!has(index))
    invalid(std::format("its input {} is missing", index));
  const GraphValue &value = *node.inputs[index];
  if (!value.type.has_tensor_type())
    throw Unsupported("the NPU holds only tensors");
  if (!value.shape())
    throw Unsupported("the shape of its input is known only at run time");
  return value;
}

mlir::Value Lowering::input(int index) {
  if (index == 0 && firstInput)
    return firstInput;
  const GraphValue &value = source(index);
  requireHeld(value);
  if (value.isEmpty())
    throw Unsupported("the NPU holds no empty tensors");
  return builder.valueOf(value);
}

mlir::Value Lowering::floatInput(int index) {
  if (DataType type = source(index).elementType(); !isFloat(type))
    invalid(std::format("its input {} is {}, not a float", index, typeName(type)));
  return input(index);
}

mlir::Value Lowering::positionInput(int index) {
  const GraphValue &value = source(index);
  bool isGiven = value.elementType() == TensorProto::INT64 && !value.constant && !value.isEmpty();
  Value positions = isGiven ? builder.valueOf(value) : input(index);
  if (nn::elementTypeOf(positions).isInteger(32))
    return positions;
  return map({positions}, [](nn::Scalar x) { return x.toInteger(); }, getI32Type());
}

mlir::Value Lowering::indexInput(int index, Sizes sizes) {
  if (isConstant(index)) {
    auto indices = llvm::to_vector_of<int32_t>(constantIndices(index, sizes));
    return constant(*source(index).shape(), indices);
  }
  builder.limitIndices(source(index), sizes);
  Value positions = positionInput(index);
  Value ends = constant(sizes.size() == 1 ? nn::Shape() : nn::Shape{std::ssize(sizes)},
                        llvm::to_vector_of<int32_t>(sizes));
  return map({positions, ends},
             [](nn::Scalar x, nn::Scalar end) { return select(less(x, 0), x + end, x); });
}

std::vector<int64_t> Lowering::constantIndices(int index, Sizes sizes) const {
  std::vector<int64_t> indices = constantInput(index).integers();
  for (auto [place, value] : llvm::enumerate(indices)) {
    int64_t size = sizes[place % sizes.size()];
    if (value < -size || value >= size)
      invalid(std::format("it has the index {} for an axis of size {}", value, size));
    value += value < 0 ? size : 0;
  }
  return indices;
}

llvm::SmallVector<mlir::Value> Lowering::inputs() {
  return llvm::map_to_vector(llvm::seq(inputCount()), [&](int index) { return input(index); });
}

const Tensor &Lowering::constantInput(int index) const {
  const GraphValue &value = source(index);
  if (!value.constant)
    throw Unsupported(std::format(
        "{} on the NPU needs a constant as input {}; this one's is known only at run time",
        node.op(), index));
  if (!value.constant->isNumeric())
    requireHeld(value);
  return *value.constant;
}

std::optional<double> Lowering::scalarInput(int index) const {
  const std::optional<Tensor> &constant = source(index).constant;
  if (constant && constant->size() == 1 && constant->isNumeric())
    return constant->number(0);
  return std::nullopt;
}

std::optional<Quantized> Lowering::quantizedInput(int index) {
  return builder.quantizedFormOf(input(index));
}

const GraphValue &Lowering::output(int index) const {
  if (!hasOutput(index))
    throw Unsupported(std::format("it leaves out its output {}", index));
  return *node.outputs[index];
}

nn::Shape Lowering::outputShape(int index) const {
  std::optional<Shape> shape = output(index).shape();
  if (!shape)
    throw Unsupported("the shape of its result is known only at run time");
  return {shape->begin(), shape->end()};
}

DataType Lowering::outputDataType(int index) const { return output(index).elementType(); }

mlir::Type Lowering::outputType(int index) const {
  // A rule would have to wrap a result that is narrower than the i32 which holds it.
  if (!(kindOf(outputDataType(index)) & (kNumber | kBool)))
    refuseType(outputDataType(index));
  return toElementType(outputDataType(index), *getContext());
}

int64_t Lowering::integer(std::string_view name, int64_t fallback) const {
  return attribute(name) ? attribute(name)->i() : fallback;
}

double Lowering::real(std::string_view name, double fallback) const {
  return attribute(name) ? attribute(name)->f() : fallback;
}

std::string Lowering::text(std::string_view name, std::string_view fallback) const {
  return attribute(name) ? attribute(name)->s() : std::string(fallback);
}

nn::Shape Lowering::integers(std::string_view name) const {
  return attribute(name) ? llvm::to_vector<6>(attribute(name)->ints()) : nn::Shape();
}

nn::Shape Lowering::integers(std::string_view name, int inputIndex) const {
  return has(inputIndex) ? llvm::to_vector<6>(constantInput(inputIndex).integers())
                         : integers(name);
}

int64_t Lowering::toAxis(int64_t axis, int64_t rank) const {
  if (axis < -rank || axis >= rank)
    invalid(std::format("it names axis {} of a tensor of rank {}", axis, rank));
  return axis < 0 ? axis + rank : axis;
}

nn::Shape Lowering::toAxes(Sizes axes, int64_t rank) const {
  nn::Shape result;
  for (int64_t axis : axes) {
    if (llvm::is_contained(result, toAxis(axis, rank)))
      throw Unsupported(std::format("it names axis {} twice", axis));
    result.push_back(toAxis(axis, rank));
  }
  return result;
}

mlir::Value Lowering::alongAxis(Value vector, int64_t axis, int64_t rank) {
  nn::Shape shape(rank, 1);
  if (int64_t size = nn::product(nn::shapeOf(vector)); size != 1)
    shape[toAxis(axis, rank)] = size;
  return reshape(vector, shape);
}

void Lowering::requireKindOfInput(Kinds kinds) const {
  if (inputCount() == 0)
    invalid("it has no input");
  DataType type = source(0).elementType();
  // The first input of ConstantOfShape is a shape, which never reaches the NPU.
  if (llvm::is_contained(node.rule->constants, 0))
    return;
  // Indices may come first.
  if (kinds == kIndex)
    return;
  requireHeld(source(0));
  if (!(kindOf(source(0)) & kinds))
    throw Unsupported(std::format("{} on the NPU takes {}; this one has {}", node.op(),
                                  describe(kinds), typeName(type)));
}

void Lowering::requireRank(Value tensor, int64_t least) const {
  if (nn::rankOf(tensor) < least)
    invalid(std::format("it needs a tensor of rank {} or more, but has rank {}", least,
                        nn::rankOf(tensor)));
}

void Lowering::refuse(const std::string &found) const {
  throw Unsupported(
      std::format("{} on the NPU needs {}; this one has {}", node.op(), node.rule->needs, found));
}

void Lowering::invalid(const std::string &why) const {
  throw InputError("{} is not valid: {}", node.describe(), why);
}

} // namespace deploy::frontend
