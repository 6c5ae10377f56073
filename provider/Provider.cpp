// The provider of one session of the host's.

#include "provider/Provider.h"

#include "compiler/sizes/AnySize.h"
#include "provider/Capability.h"
#include "provider/ContextNode.h"
#include "provider/Status.h"
#include "support/Text.h"

namespace deploy::provider {

Provider::Provider(Settings given, const Ort::Logger &logger)
    : OrtEp{.ort_version_supported = ORT_API_VERSION}, settings(std::move(given)) {
  settings.session.log = [logger](bool isWarning, const std::string &message) {
    log(logger, isWarning, message);
  };
  if (!settings.device.empty())
    device = runtime::Device::open(settings.device, {.costs = settings.session.compile.costs});
  log(logger, false,
      device ? "the device is " + device->name()
             : "the emulator was not asked for, so all nodes are left to the CPU");

  GetName = [](const OrtEp *) noexcept { return kProviderName; };
  GetCapability = [](OrtEp *self, const OrtGraph *graph, OrtEpGraphSupportInfo *claims) noexcept {
    return statusOf([&] { static_cast<Provider *>(self)->claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp *self, const OrtGraph **graphs, const OrtNode **fused, size_t count,
               OrtNodeComputeInfo **infos, OrtNode **contextNodes) noexcept {
    return statusOf([&] {
      std::vector<std::unique_ptr<Kernel>> kernels;
      std::vector<Ort::Node> contexts(count);
      for (size_t index : llvm::seq(count))
        kernels.push_back(static_cast<Provider *>(self)->compile(
            Ort::ConstGraph(graphs[index]), Ort::ConstNode(fused[index]), contexts[index]));
      for (size_t index : llvm::seq(count)) {
        infos[index] = kernels[index].release();
        if (contexts[index])
          contextNodes[index] = contexts[index].release();
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp *, OrtNodeComputeInfo **infos, size_t count) noexcept {
    for (OrtNodeComputeInfo *info : std::span(infos, count))
      delete static_cast<Kernel *>(info);
  };
  GetCompiledModelCompatibilityInfo = [](OrtEp *, const OrtGraph *) noexcept {
    return compatibilityInfo();
  };
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo *claims) {
  if (!device || graph.GetNodes().empty())
    return;
  std::vector<std::vector<Ort::ConstNode>> groups;
  refusal = nullptr;
  try {
    groups = chooseGroups(graph, settings, hasCompiled);
  } catch (const std::exception &error) {
    if (!settings.session.compile.npuOnly && !settings.fixesSizes())
      return settings.session.log(true,
                                  std::format("all nodes are left to the CPU: {}", error.what()));
    refusal = std::current_exception();
    groups = {graph.GetNodes()};
  }
  const OrtNodeFusionOptions options{ORT_API_VERSION, /*drop_constant_initializers=*/true};
  for (const std::vector<Ort::ConstNode> &group : groups) {
    std::vector<const OrtNode *> nodes(group.begin(), group.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(),
                                                                        nodes.size(), &options));
  }
}

std::unique_ptr<Kernel> Provider::compile(Ort::ConstGraph graph, Ort::ConstNode fused,
                                          Ort::Node &context) {
  if (refusal)
    std::rethrow_exception(refusal);
  hasCompiled = true;
  const runtime::Device &chosen = device.value(); // NOLINT(*-optional-access): it took these nodes.
  const std::filesystem::path path = graph.GetModelPath();
  if (Ort::ConstNode first = graph.GetNodes().front(); isContextNode(first))
    return Kernel::forBundle(
        fused, readContextNode(first, path.empty() ? settings.context.path : path), chosen);

  const std::string name = nameOf(graph);
  if (!settings.fixesSizes())
    return Kernel::forAnySize(fused, HostGraph::read(graph, HostGraph::Weights::Copied), name,
                              settings.session, chosen);

  frontend::Model model = HostGraph::read(graph, HostGraph::Weights::Borrowed).model;
  for (const onnx::ValueInfoProto &input : model.proto.graph().input())
    if (!llvm::is_contained(namesOf(fused.GetInputs()), input.name()))
      throw InputError(
          "only a subgraph reads {}, which ONNX Runtime before 1.27 does not pass; give "
          "no sizes, or use deploy-compile",
          quote(input.name()));
  bundle::Bundle bundle = ShapeCompiler(model, name, settings.session).compileFixed();
  logCpuNodes(bundle.manifest().placement, settings.session, /*isWarning=*/true);
  if (settings.context.isWritten)
    context = writeContextNode(fused, bundle, settings.context, path);
  return Kernel::forBundle(fused, bundle, chosen);
}

} // namespace deploy::provider
