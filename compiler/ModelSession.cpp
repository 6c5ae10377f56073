// A model that runs on inputs of any size.

#include "compiler/ModelSession.h"

#include "compiler/Compilation.h"
#include "compiler/Options.h"
#include "compiler/sizes/AnySize.h"
#include "frontend/Inputs.h"
#include "support/Text.h"

namespace deploy {

using Values = google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>;

static std::vector<bundle::TensorInfo> declarationsOf(const Values &values) {
  std::vector<bundle::TensorInfo> infos;
  for (const onnx::ValueInfoProto &value : values) {
    auto type = value.has_type() ? bundle::typeFromOnnx(value.type().tensor_type().elem_type())
                                 : bundle::ElementType::Float32;
    if (!type)
      throw InputError("{} is no tensor of numbers, and a session passes only those",
                       quote(value.name()));
    bundle::TensorInfo &info = infos.emplace_back(value.name(), *type);
    for (const auto &size : value.type().tensor_type().shape().dim())
      info.shape.push_back(size.has_dim_value() ? std::max<int64_t>(-1, size.dim_value()) : -1);
  }
  return infos;
}

/// With its pinned inputs as weights.
static frontend::Model load(const ModelSource &source, const CompileOptions &options) {
  if (fixesSizes(options) || !options.state.empty() || options.context)
    throw InputError("sizes, samples, state and a context are for a bundle; a session that is "
                     "given a model takes any size");
  frontend::Model model = loadSource(source);
  if (frontend::isGrowingDecoder(model.proto.graph()))
    throw InputError("this is a decoder whose key-value cache grows, and each token would be a new "
                     "shape; compile it with --context, for a Generator");
  std::vector<bundle::Placement> nodes;
  for (const onnx::NodeProto &node : model.proto.graph().node())
    nodes.push_back({node.name(), node.op_type()});
  for (const std::string &choice : options.cpu)
    frontend::selectNodes(nodes, "--cpu", choice);
  for (const std::string &choice : options.precise)
    frontend::selectNodes(nodes, "--precision", choice);
  Values &inputs = *model.proto.mutable_graph()->mutable_input();
  for (const auto &[name, tensor] : KnownInputs::read(model, options).pinned) {
    model.initializers[name] = toFrontend(tensor);
    inputs.erase(llvm::find_if(inputs, [&](const auto &input) { return input.name() == name; }));
  }
  return model;
}

struct __attribute__((visibility("hidden"))) ModelSession::Impl {
  Impl(frontend::Model model, const std::string &name, const ModelSessionOptions &options,
       const runtime::Device &device)
      : inputs(declarationsOf(model.proto.graph().input())),
        outputs(declarationsOf(model.proto.graph().output())), metadata(metadataOf(model)),
        runner(std::move(model), name, options, device) {}

  std::vector<bundle::TensorInfo> inputs, outputs;
  bundle::ModelMetadata metadata;
  AnySize runner;
};

ModelSession::ModelSession(const ModelSource &source, const ModelSessionOptions &options,
                           const runtime::Device &device) try
    : impl(std::make_unique<Impl>(load(source, options.compile), source.path.stem().string(),
                                  options, device)) {
} catch (const InputError &error) {
  throw InputError("{}: {}", printable(source.path.string()), error.what());
}

ModelSession::ModelSession(ModelSession &&) noexcept = default;
ModelSession &ModelSession::operator=(ModelSession &&) noexcept = default;
ModelSession::~ModelSession() = default;

const std::vector<bundle::TensorInfo> &ModelSession::inputs() const { return impl->inputs; }
const std::vector<bundle::TensorInfo> &ModelSession::outputs() const { return impl->outputs; }

const bundle::ModelMetadata &ModelSession::metadata() const { return impl->metadata; }

runtime::RunResult ModelSession::run(const runtime::TensorMap &inputs) {
  return impl->runner.run(inputs);
}

} // namespace deploy
