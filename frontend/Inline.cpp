// Replaces a call by the function's nodes, and an If by the nodes of one branch.
//
// libonnx's inliner takes a whole model at once. Here one node is expanded at a time, because the
// standard's functions depend on the types of their inputs, and a branch on folded constants.

#include "frontend/Inline.h"

#include "support/Error.h"

namespace deploy::frontend {

/// Replaces each reference to one of the function's attributes by the caller's value, else by the
/// default, else by nothing.
static void bindAttributes(onnx::NodeProto &node, const onnx::NodeProto &call,
                           const onnx::FunctionProto &function) {
  for (onnx::GraphProto *graph : subgraphsOf(node))
    for (onnx::NodeProto &inner : *graph->mutable_node())
      bindAttributes(inner, call, function);
  google::protobuf::RepeatedPtrField<onnx::AttributeProto> bound;
  for (const onnx::AttributeProto &attribute : node.attribute()) {
    const std::string &reference = attribute.ref_attr_name();
    const onnx::AttributeProto *value =
        reference.empty() ? &attribute : findAttribute(call, reference);
    for (const onnx::AttributeProto &fallback : function.attribute_proto())
      if (!value && fallback.name() == reference)
        value = &fallback;
    if (value)
      (*bound.Add() = *value).set_name(attribute.name());
  }
  node.mutable_attribute()->Swap(&bound);
}

std::string freshName(const Node &parent, const std::string &name) {
  return std::format("#{}/{}", parent.index, name);
}

Expansion expandCall(const Node &call, const onnx::FunctionProto &function) {
  if (call.proto.input_size() > function.input_size() ||
      call.proto.output_size() > function.output_size())
    throw InputError("{} has more inputs or outputs than its function", call.describe());
  std::map<std::string, std::string> actual;
  for (auto [index, formal] : llvm::enumerate(function.input()))
    actual[formal] = std::cmp_less(index, call.proto.input_size())
                         ? call.proto.input()[static_cast<int>(index)]
                         : "";
  // An output that is an input, or another output, needs a copy.
  std::vector<onnx::NodeProto> copies;
  for (auto [formal, output] : llvm::zip(function.output(), call.proto.output()))
    if (!output.empty() && !actual.emplace(formal, output).second)
      copies.push_back(makeNode("Identity", {actual[formal]}, output));

  Expansion expansion{{function.node().begin(), function.node().end()},
                      opsetsOf(function.opset_import())};
  for (onnx::NodeProto &node : expansion.nodes) {
    renameValues(node, [&](const std::string &name) {
      return actual.contains(name) ? actual[name] : freshName(call, name);
    });
    bindAttributes(node, call.proto, function);
  }
  llvm::append_range(expansion.nodes, copies);
  expansion.opsets.insert(call.opsets.begin(), call.opsets.end());
  return expansion;
}

Expansion expandBranch(const Node &ifNode, const onnx::GraphProto &branch) {
  if (branch.output_size() != ifNode.proto.output_size())
    throw InputError("{} has {} outputs, but its branch has {}", ifNode.describe(),
                     ifNode.proto.output_size(), branch.output_size());
  Expansion expansion{.opsets = ifNode.opsets};
  for (const onnx::TensorProto &initializer : branch.initializer())
    expansion.nodes.push_back(makeConstantNode(initializer));
  llvm::append_range(expansion.nodes, branch.node());

  std::set<std::string> local;
  for (const onnx::NodeProto &node : expansion.nodes)
    local.insert(node.output().begin(), node.output().end());
  auto rename = [&](const std::string &name) {
    return local.contains(name) ? freshName(ifNode, name) : name;
  };
  for (onnx::NodeProto &node : expansion.nodes)
    renameValues(node, rename);
  for (auto [result, output] : llvm::zip_equal(branch.output(), ifNode.proto.output()))
    if (!output.empty())
      expansion.nodes.push_back(makeNode("Identity", {rename(result.name())}, output));
  return expansion;
}

} // namespace deploy::frontend
