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
  return isFloat(type) ? kFloat : 0;
}

std::string describe(Kinds kinds) {
  std::vector<std::string_view> names;
  for (auto [kind, name] :
       {std::pair(kFloat, "float"), {kByte, "int8, uint8"}, {kInt32, "int32"}, {kBool, "bool"}})
    if (kinds & kind)
      names.emplace_back(name);
  return joinWithCommas(names, std::identity());
}

static void requireHeldType(DataType type) {
  if (!kindOf(type))
    throw Unsupported(std::format("the NPU holds no {} tensors", typeName(type)));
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
  requireHeldType(value.elementType());
  if (value.isEmpty())
    throw Unsupported("the NPU holds no empty tensors");
  return builder.valueOf(value);
}

mlir::Value Lowering::floatInput(int index) {
  if (DataType type = source(index).elementType(); !isFloat(type))
    invalid(std::format("its input {} is {}, not a float", index, typeName(type)));
  return input(index);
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
    requireHeldType(value.elementType());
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
  requireHeldType(outputDataType(index));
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
  requireHeldType(type);
  if (!(kindOf(type) & kinds))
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
