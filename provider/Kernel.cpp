// What the host calls to run a group of nodes that the provider took.

#include "provider/Kernel.h"

#include "compiler/Options.h"
#include "compiler/sizes/AnySize.h"
#include "provider/Status.h"
#include "support/Text.h"

namespace deploy::provider {
namespace {

using runtime::RunResult;
using runtime::TensorMap;

bool areEqual(const runtime::Tensor &given, const frontend::Tensor &known) {
  return given.shape() == known.shape && toFrontend(given).bytes == known.bytes;
}

class AnySizeKernel : public Kernel {
public:
  AnySizeKernel(Ort::ConstNode fused, HostGraph graph, std::string name,
                ModelSessionOptions options, runtime::Device device)
      : Kernel(fused), graph(std::move(graph)), name(std::move(name)), options(std::move(options)),
        device(std::move(device)) {
    // What the host infers within a graph follows what the file claims, which is often wrong.
    onnx::GraphProto &proto = *this->graph.model.proto.mutable_graph();
    proto.clear_value_info();
    for (auto *values : {proto.mutable_input(), proto.mutable_output()})
      for (onnx::ValueInfoProto &value : *values)
        if (value.type().has_tensor_type())
          value.mutable_type()->mutable_tensor_type()->clear_shape();
  }

private:
  RunResult run(TensorMap inputs) override {
    std::set<std::string> replaced;
    for (const std::string &input : inputNames) {
      auto known = graph.model.initializers.find(input);
      if (known != graph.model.initializers.end() && !areEqual(inputs.at(input), known->second))
        replaced.insert(input);
      else if (known != graph.model.initializers.end() || graph.defaults.contains(input))
        inputs.erase(input);
    }
    return runnerFor(replaced).run(inputs);
  }

  /// The initializers that a run has `replaced` are inputs, and the others weights.
  AnySize &runnerFor(const std::set<std::string> &replaced) {
    std::unique_lock lock = turns.take();
    if (auto found = runners.find(replaced); found != runners.end())
      return found->second;
    frontend::Model model = graph.model;
    for (const std::string &initializer : replaced) {
      onnx::ValueInfoProto &input = *model.proto.mutable_graph()->add_input();
      input.set_name(initializer);
      input.mutable_type()->mutable_tensor_type()->set_elem_type(
          model.initializers.extract(initializer).mapped().type);
    }
    return runners.try_emplace(replaced, std::move(model), name, options, device).first->second;
  }

  HostGraph graph;
  std::string name;
  ModelSessionOptions options;
  runtime::Device device;
  Turns turns;
  std::map<std::set<std::string>, AnySize> runners;
};

class BundleKernel : public Kernel {
public:
  BundleKernel(Ort::ConstNode fused, const bundle::Bundle &bundle, const runtime::Device &device)
      : Kernel(fused), session(bundle, device), pinned(pinnedInputsOf(bundle.manifest())) {
    auto require = [](const auto &names, const std::string &name) {
      if (!llvm::is_contained(names, name))
        throw InputError("the bundle and its node differ in the value {}", quote(name));
    };
    for (const bundle::TensorInfo &input : session.inputs())
      require(inputNames, input.name);
    for (const std::string &output : outputNames)
      require(llvm::map_range(session.outputs(), [](const auto &own) { return own.name; }), output);
  }

private:
  RunResult run(TensorMap inputs) override {
    for (const auto &[name, value] : pinned)
      if (inputs.contains(name) && toFrontend(inputs.at(name)).bytes != toFrontend(value).bytes)
        throw InputError("the input {} differs from the value that it is pinned to", quote(name));
    TensorMap own;
    for (const bundle::TensorInfo &input : session.inputs())
      own.insert(inputs.extract(input.name));
    return session.run(own);
  }

  runtime::Session session;
  TensorMap pinned;
};

runtime::Tensor copyOf(Ort::ConstValue value, const std::string &name) {
  if (value && value.IsTensor()) {
    Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
    if (auto type = bundle::typeFromOnnx(info.GetElementType()))
      return {
          *type,
          info.GetShape(),
          {static_cast<const std::byte *>(value.GetTensorRawData()), value.GetTensorSizeInBytes()}};
  }
  throw InputError("{} is no tensor of numbers", quote(name));
}

} // namespace

Kernel::Kernel(Ort::ConstNode fused)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      inputNames(namesOf(fused.GetInputs())), outputNames(namesOf(fused.GetOutputs())) {
  for (Ort::ConstValueInfo output : fused.GetOutputs()) {
    Ort::ConstTypeInfo type = output.TypeInfo();
    if (type.GetONNXType() != ONNX_TYPE_TENSOR)
      throw InputError("{} is no tensor of numbers", quote(output.GetName()));
    outputTypes.push_back(bundle::typeFromOnnx(type.GetTensorTypeAndShapeInfo().GetElementType()));
  }
  CreateState = [](OrtNodeComputeInfo *self, OrtNodeComputeContext *, void **state) {
    return statusOf([&] { *state = self; });
  };
  Compute = [](OrtNodeComputeInfo *self, void *, OrtKernelContext *context) {
    return statusOf([&] { static_cast<Kernel *>(self)->compute(Ort::KernelContext(context)); });
  };
  ReleaseState = [](OrtNodeComputeInfo *, void *) {};
}

void Kernel::compute(Ort::KernelContext context) {
  TensorMap inputs;
  for (auto [index, name] : llvm::enumerate(inputNames))
    inputs[name] = copyOf(context.GetInput(index), name);
  RunResult result = run(std::move(inputs));
  for (auto [index, name, type] : llvm::enumerate(outputNames, outputTypes)) {
    if (!type)
      throw InputError("{} is no tensor of numbers", quote(name));
    runtime::Tensor output = result.outputs.at(name).convert(*type);
    if (Ort::UnownedValue room = context.GetOutput(index, output.shape()))
      std::ranges::copy(output.bytes(), static_cast<std::byte *>(room.GetTensorMutableRawData()));
  }
  const runtime::RunStatistics &cost = result.statistics;
  ORT_CXX_LOGF_NOEXCEPT(context.GetLogger(), ORT_LOGGING_LEVEL_VERBOSE,
                        "%d dispatches took %.1f us%s", cost.dispatches, cost.deviceUs,
                        cost.isEstimate ? " (an estimate)" : "");
}

std::unique_ptr<Kernel> Kernel::forAnySize(Ort::ConstNode fused, HostGraph graph,
                                           const std::string &name,
                                           const ModelSessionOptions &options,
                                           const runtime::Device &device) {
  return std::make_unique<AnySizeKernel>(fused, std::move(graph), name, options, device);
}

std::unique_ptr<Kernel> Kernel::forBundle(Ort::ConstNode fused, const bundle::Bundle &bundle,
                                          const runtime::Device &device) {
  return std::make_unique<BundleKernel>(fused, bundle, device);
}

} // namespace deploy::provider
