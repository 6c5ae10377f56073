// What a rewrite works with: one node's inputs and attributes, and a list of nodes to add to.

#include "frontend/rewrites/Writer.h"

#include "bundle/ElementType.h"
#include "frontend/Limits.h"
#include "support/Error.h"

#include <onnx/defs/attr_proto_util.h>

namespace deploy::frontend {

using Name = Writer::Name;

bool Writer::has(int index) const {
  return index < node.proto.input_size() && node.inputs[index] && !node.inputs[index]->isEmpty();
}

const GraphValue &Writer::source(int index) const {
  if (index >= node.proto.input_size() || !node.inputs[index])
    invalid(std::format("its input {} is missing", index));
  return *node.inputs[index];
}

Shape Writer::shape(int index, Sizes ranks) const {
  std::optional<Shape> shape = source(index).shape();
  if (!shape)
    throw Unsupported("the shape of its input is known only at run time");
  if (source(index).isEmpty())
    throw Unsupported("the NPU holds no empty tensors");
  if (!ranks.empty() && !llvm::is_contained(ranks, std::ssize(*shape)))
    invalid(std::format("its input {} has the shape {}", index, bundle::formatShape(*shape)));
  return *shape;
}

Name Writer::add(const std::string &op, const std::vector<Name> &inputs) {
  onnx::NodeProto &added = expansion.nodes.emplace_back(makeNode(op, inputs, ""));
  while (!added.input().empty() && added.input().rbegin()->empty())
    added.mutable_input()->RemoveLast();
  added.clear_output();
  return addOutput();
}

Name Writer::add(const std::string &op, const std::vector<Name> &inputs,
                 const std::string &attribute, int64_t value) {
  Name result = add(op, inputs);
  setInteger(last(), attribute, value);
  return result;
}

Name Writer::addAlong(const std::string &op, const Name &value, int64_t axis) {
  constexpr int64_t kFirstWithAxesAsInput = 13;
  if (node.opsets.at("") >= kFirstWithAxesAsInput)
    return add(op, {value, integers({1}, axis)});
  Name result = add(op, {value});
  *last().add_attribute() = onnx::MakeAttribute("axes", Shape{axis});
  return result;
}

Name Writer::addOutput() { return *last().add_output() = freshName(node, std::to_string(names++)); }

void Writer::copyAttributes(std::initializer_list<std::string_view> wanted) {
  for (const onnx::AttributeProto &attribute : node.proto.attribute())
    if (llvm::is_contained(wanted, attribute.name()))
      *last().add_attribute() = attribute;
}

Name Writer::constant(const Tensor &tensor) {
  Name result = add("Constant", {});
  last() = makeConstantNode(tensor.toProto(result));
  return result;
}

Name Writer::number(float value, DataType type) {
  Name single = constant(Tensor::fromFloats({}, value));
  return type == onnx::TensorProto::FLOAT ? single : cast(single, type);
}

Name Writer::reshape(const Name &value, Sizes shape) {
  return add("Reshape", {value, integers({std::ssize(shape)}, shape)});
}

Name Writer::transpose(const Name &value, Sizes permutation) {
  Name result = add("Transpose", {value});
  *last().add_attribute() = onnx::MakeAttribute("perm", permutation.vec());
  return result;
}

Name Writer::slice(const Name &value, int64_t axis, int64_t first, int64_t count, int64_t step) {
  if (count < 1 || count > kMaxTensorElements)
    invalid("its sizes do not suit each other");
  auto indices =
      llvm::map_to_vector(llvm::seq(count), [&](int64_t index) { return first + index * step; });
  return add("Gather", {value, integers({count}, indices)}, "axis", axis);
}

void Writer::setOutput(int index, const Name &value) {
  if (hasOutput(index))
    expansion.nodes.push_back(makeNode("Identity", {value}, node.proto.output(index)));
}

void Writer::refuse(std::string_view what) const {
  throw Unsupported(std::format("the NPU has no {} with {}", node.op(), what));
}

void Writer::invalid(std::string_view why) const {
  throw InputError("{} is not valid: {}", node.describe(), why);
}

} // namespace deploy::frontend
