// The model that a bundle came from, as the check needs it: its reference, and its nodes.

#include "compiler/accuracy/Original.h"

#include "compiler/Compilation.h"
#include "compiler/Options.h"
#include "frontend/Model.h"
#include "frontend/Protos.h"
#include "runtime/check/ManifestOptions.h"
#include "runtime/check/TensorFiles.h"
#include "support/Error.h"
#include "support/Text.h"

namespace deploy {

static frontend::Model load(const ModelSource &source) try {
  return loadSource(source);
} catch (const InputError &error) {
  throw InputError("{}: {}", printable(source.path.string()), error.what());
}

static runtime::TensorMap readFrozenInputs(std::span<const std::filesystem::path> files,
                                           const bundle::Manifest &manifest) {
  std::vector<std::string> frozen = runtime::optionOf(manifest, "frozen");
  if (frozen.empty())
    return {};
  if (files.empty())
    throw InputError("the bundle holds {} as a constant, so its check needs the same --freeze",
                     quote(frozen.front()));
  std::vector<bundle::TensorInfo> inputs;
  for (const std::string &name : runtime::optionOf(manifest, "graph_inputs"))
    inputs.push_back({name});
  runtime::TensorMap values = runtime::matchTensors(runtime::readTensorFiles(files), inputs,
                                                    "input", runtime::Matching::Lenient);
  std::erase_if(values,
                [&](const auto &value) { return !llvm::is_contained(frozen, value.first); });
  return values;
}

runtime::Reference openReference(const ModelSource &source, const CompileOptions &compiledWith,
                                 const bundle::Manifest &manifest,
                                 runtime::ReferenceOptions options) {
  options.frozen = readFrozenInputs(compiledWith.freeze, manifest);
  options.frozen.merge(pinnedInputsOf(manifest));
  std::string binary;
  options.bytes = source.bytes;
  if (!source.bytes && source.path.extension() == ".onnxtxt")
    options.bytes = binary = frontend::withWeights(load(source)).SerializeAsString();
  return runtime::Reference(source.path, options);
}

Topology readTopology(const ModelSource &source) {
  frontend::Model model = load(source);
  Topology topology;
  for (const onnx::NodeProto &proto : model.proto.graph().node()) {
    Topology::Node &node =
        topology.nodes.emplace_back(proto.name(), proto.op_type(), frontend::capturedNames(proto));
    llvm::append_range(node.inputs, proto.input());
    llvm::append_range(node.outputs, proto.output());
    std::erase(node.inputs, "");
    std::erase(node.outputs, "");
  }
  for (const onnx::ValueInfoProto &output : model.proto.graph().output())
    topology.outputs.push_back(output.name());
  return topology;
}

} // namespace deploy
