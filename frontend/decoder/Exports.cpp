// The files of an exported decoder, and how they belong together.

#include "frontend/decoder/Exports.h"

#include "frontend/BlockedWeights.h"
#include "frontend/Protos.h"
#include "support/Error.h"

namespace deploy::frontend {

bool takeBranch(Model &model, bool hasPast) {
  onnx::GraphProto &graph = *model.proto.mutable_graph();
  auto choice = llvm::find_if(*graph.mutable_node(), [](const onnx::NodeProto &node) {
    return node.op_type() == "If" && inputOf(node, 0) == kBranchInput;
  });
  if (choice == graph.node().end())
    return false;
  const onnx::AttributeProto *attribute =
      findAttribute(*choice, hasPast ? "then_branch" : "else_branch");
  if (!attribute || attribute->g().output_size() != choice->output_size())
    throw InputError("{} is not valid: a branch is missing, or has other outputs",
                     describe(*choice));

  onnx::GraphProto branch = attribute->g();
  for (onnx::TensorProto &initializer : *branch.mutable_initializer()) {
    std::string name = initializer.name();
    model.initializers[name] = Tensor::take(initializer);
  }
  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes(graph.mutable_node()->begin(), choice);
  for (onnx::NodeProto &node : *branch.mutable_node())
    nodes.Add(std::move(node));
  for (auto [result, output] : llvm::zip_equal(branch.output(), choice->output()))
    if (result.name() != output)
      *nodes.Add() = makeNode("Identity", {result.name()}, output);
  nodes.Add(std::next(choice), graph.mutable_node()->end());
  for (auto [index, node] : llvm::enumerate(nodes))
    if (node.name().empty())
      node.set_name(std::format("{}_{}", node.op_type(), index));
  graph.mutable_node()->Swap(&nodes);
  auto &inputs = *graph.mutable_input();
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(),
                              [](const auto &input) { return input.name() == kBranchInput; }),
               inputs.end());
  codeBlockedWeights(model);
  return true;
}

std::optional<std::filesystem::path> pathOfPart(const std::filesystem::path &decoder,
                                                std::string_view part) {
  std::string name = decoder.filename();
  for (std::string_view own : {"decoder_model_merged", "decoder_with_past_model", "decoder_model"})
    if (size_t at = name.find(own); at != std::string::npos)
      return decoder.parent_path() / name.replace(at, own.size(), part);
  return std::nullopt;
}

} // namespace deploy::frontend
