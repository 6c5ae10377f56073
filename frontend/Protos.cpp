// Small queries and edits of ONNX's protocol buffers.

#include "frontend/Protos.h"

#include "support/Text.h"

#include <onnx/defs/attr_proto_util.h>

#include <set>

namespace deploy::frontend {

const onnx::AttributeProto *findAttribute(const onnx::NodeProto &node, std::string_view name) {
  for (const onnx::AttributeProto &attribute : node.attribute())
    if (attribute.name() == name)
      return &attribute;
  return nullptr;
}

std::vector<const onnx::GraphProto *> subgraphsOf(const onnx::NodeProto &node) {
  std::vector<const onnx::GraphProto *> graphs;
  for (const onnx::AttributeProto &attribute : node.attribute()) {
    if (attribute.has_g())
      graphs.push_back(&attribute.g());
    for (const onnx::GraphProto &graph : attribute.graphs())
      graphs.push_back(&graph);
  }
  return graphs;
}

std::vector<onnx::GraphProto *> subgraphsOf(onnx::NodeProto &node) {
  std::vector<onnx::GraphProto *> graphs;
  for (const onnx::GraphProto *graph : subgraphsOf(std::as_const(node)))
    graphs.push_back(const_cast<onnx::GraphProto *>(graph));
  return graphs;
}

std::vector<std::string> capturedNames(const onnx::NodeProto &node) {
  std::set<std::string> captured;
  for (const onnx::GraphProto *graph : subgraphsOf(node)) {
    std::set<std::string> read;
    std::set<std::string> defined = {""};
    for (const onnx::ValueInfoProto &input : graph->input())
      defined.insert(input.name());
    for (const onnx::TensorProto &initializer : graph->initializer())
      defined.insert(initializer.name());
    for (const onnx::NodeProto &inner : graph->node()) {
      read.insert(inner.input().begin(), inner.input().end());
      for (std::string &name : capturedNames(inner))
        read.insert(std::move(name));
      defined.insert(inner.output().begin(), inner.output().end());
    }
    for (const onnx::ValueInfoProto &output : graph->output())
      read.insert(output.name());
    std::ranges::set_difference(read, defined, std::inserter(captured, captured.end()));
  }
  return {captured.begin(), captured.end()};
}

void renameValues(onnx::NodeProto &node, Renamer rename) {
  for (auto *names : {node.mutable_input(), node.mutable_output()})
    for (std::string &name : *names)
      if (!name.empty())
        name = rename(name);
  for (onnx::GraphProto *graph : subgraphsOf(node)) {
    for (auto *infos :
         {graph->mutable_input(), graph->mutable_output(), graph->mutable_value_info()})
      for (onnx::ValueInfoProto &info : *infos)
        info.set_name(rename(info.name()));
    for (onnx::TensorProto &initializer : *graph->mutable_initializer())
      initializer.set_name(rename(initializer.name()));
    for (onnx::NodeProto &inner : *graph->mutable_node())
      renameValues(inner, rename);
  }
}

onnx::NodeProto makeNode(const std::string &op, const std::vector<std::string> &inputs,
                         const std::string &output) {
  onnx::NodeProto node;
  node.set_op_type(op);
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.add_output(output);
  return node;
}

int64_t integerOf(const onnx::NodeProto &node, std::string_view attribute, int64_t fallback) {
  const onnx::AttributeProto *found = findAttribute(node, attribute);
  return found ? found->i() : fallback;
}

float realOf(const onnx::NodeProto &node, std::string_view attribute, float fallback) {
  const onnx::AttributeProto *found = findAttribute(node, attribute);
  return found ? found->f() : fallback;
}

void setInteger(onnx::NodeProto &node, const std::string &attribute, int64_t value) {
  *node.add_attribute() = onnx::MakeAttribute(attribute, value);
}

void setReal(onnx::NodeProto &node, const std::string &attribute, float value) {
  *node.add_attribute() = onnx::MakeAttribute(attribute, value);
}

std::string inputOf(const onnx::NodeProto &node, int index) {
  return index < node.input_size() ? node.input(index) : "";
}

std::string describe(const onnx::NodeProto &node) {
  return "node " + quote(node.name()) + " (" + printable(node.op_type()) + ")";
}

std::set<std::string> prune(onnx::GraphProto &graph) {
  std::set<std::string> read;
  for (const onnx::ValueInfoProto &output : graph.output())
    read.insert(output.name());
  google::protobuf::RepeatedPtrField<onnx::NodeProto> kept;
  for (onnx::NodeProto &node : llvm::reverse(*graph.mutable_node())) {
    if (llvm::none_of(node.output(), [&](const std::string &name) { return read.contains(name); }))
      continue;
    read.insert(node.input().begin(), node.input().end());
    for (std::string &name : capturedNames(node))
      read.insert(std::move(name));
    read.erase("");
    kept.Add(std::move(node));
  }
  std::reverse(kept.pointer_begin(), kept.pointer_end());
  graph.mutable_node()->Swap(&kept);
  return read;
}

onnx::NodeProto makeConstantNode(onnx::TensorProto value) {
  onnx::NodeProto node = makeNode("Constant", {}, value.name());
  onnx::AttributeProto &attribute = *node.add_attribute();
  attribute.set_name("value");
  attribute.set_type(onnx::AttributeProto::TENSOR);
  *attribute.mutable_t() = std::move(value);
  return node;
}

onnx::TypeProto makeTensorType(DataType type, llvm::ArrayRef<int64_t> shape) {
  onnx::TypeProto result;
  result.mutable_tensor_type()->set_elem_type(type);
  onnx::TensorShapeProto &sizes = *result.mutable_tensor_type()->mutable_shape();
  for (int64_t size : shape)
    sizes.add_dim()->set_dim_value(size);
  return result;
}

std::optional<Shape> staticShapeOf(const onnx::TypeProto &type) {
  if (!type.tensor_type().has_shape())
    return std::nullopt;
  Shape shape;
  for (const auto &size : type.tensor_type().shape().dim()) {
    if (!size.has_dim_value())
      return std::nullopt;
    shape.push_back(size.dim_value());
  }
  return shape;
}

onnx::TensorProto makeExternal(const Tensor &tensor, const std::string &name,
                               const std::string &file, size_t offset) {
  onnx::TensorProto proto = Tensor{tensor.type, tensor.shape}.toProto(name);
  proto.clear_raw_data();
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto &[key, value] : {std::pair("location", file),
                                   {"offset", std::to_string(offset)},
                                   {"length", std::to_string(tensor.bytes.size())}}) {
    onnx::StringStringEntryProto &field = *proto.add_external_data();
    field.set_key(key);
    field.set_value(value);
  }
  return proto;
}

} // namespace deploy::frontend
