// Runs a model on inputs of any size, and keeps the shapes that it has compiled.

#include "compiler/sizes/AnySize.h"

#include "compiler/Compilation.h"
#include "compiler/Summary.h"
#include "frontend/Analysis.h"
#include "frontend/Effort.h"
#include "frontend/split/LateSizes.h"
#include "frontend/split/Offload.h"
#include "runtime/Ranges.h"
#include "support/File.h"
#include "support/Text.h"

#include <chrono>

namespace deploy {

using runtime::RunResult;
using runtime::TensorMap;

/// What the kept shapes' constants may take beyond those of the largest of them.
constexpr uint64_t kSpareConstantBytes = 256 << 20;
constexpr size_t kLargeTableBytes = 1 << 20;

void logCpuNodes(std::span<const bundle::Placement> placement, const ModelSessionOptions &options,
                 bool isWarning) {
  for (const CpuNodes &group : options.log ? groupCpuNodes(placement) : std::vector<CpuNodes>())
    options.log(isWarning, std::format("on the CPU: {}, because {}", group.names, group.reason));
}

AnySize::AnySize(frontend::Model loaded, std::string name, ModelSessionOptions options,
                 runtime::Device device)
    : model(std::move(loaded)), name(std::move(name)), options(std::move(options)),
      device(std::move(device)) {
  std::optional<std::vector<bundle::TensorInfo>> declared = inputsOf(model);
  if (!declared)
    throw InputError("an input is no tensor of numbers");
  inputs = std::move(*declared);
  // As in ONNX Runtime, two sizes of one name need not be equal.
  for (onnx::ValueInfoProto &input : *model.proto.mutable_graph()->mutable_input())
    if (input.type().tensor_type().has_shape())
      for (auto &size :
           *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim())
        if (size.has_dim_param())
          size.Clear();
}

Instance AnySize::instanceOf(const TensorMap &given) const {
  Instance instance;
  for (const bundle::TensorInfo &input : inputs) {
    instance.shapes[input.name] = given.at(input.name).shape();
    if (deciding.contains(input.name))
      instance.pinned[input.name] = given.at(input.name).convert(input.type);
  }
  return instance;
}

/// Each shape's bundle would otherwise hold the tables again.
void AnySize::findLookUps() {
  auto isLarge = [](const auto &entry) { return entry.second.bytes.size() > kLargeTableBytes; };
  auto readsLargeTable = [&](const onnx::NodeProto &node) {
    return !frontend::isHeavy(node) && llvm::any_of(node.input(), [&](const std::string &input) {
      auto table = model.initializers.find(input);
      return table != model.initializers.end() && isLarge(*table);
    });
  };
  if (options.compile.npuOnly || llvm::none_of(model.proto.graph().node(), readsLargeTable))
    return;
  Compilation scratch(options.compile);
  frontend::Offload plan = planOffload(model, {options.compile.cpu}, scratch.context);
  frontend::Topology topology(model);
  std::set<size_t> first = plan.portions.front().nodes, rest;
  for (size_t node : llvm::seq(topology.size()))
    if (topology.isFixed[node])
      first.erase(node);
    else if (!first.contains(node))
      rest.insert(node);
  if (plan.portions.front().isOffloaded || rest.empty() ||
      llvm::none_of(first, [&](size_t node) { return readsLargeTable(topology[node]); }) ||
      !llvm::all_of(topology.inputsOf(rest),
                    [&](const std::string &value) { return frontend::canPass(value, plan.types); }))
    return;
  for (const std::set<size_t> *nodes : {&first, &rest})
    parts.push_back(std::make_unique<AnySize>(topology.extract(*nodes, plan.types, nodes == &rest),
                                              name, options, device));
  parts.front()->staysOnCpu = true;
}

void AnySize::findLateWork(const TensorMap &given) {
  Compilation scratch(options.compile);
  frontend::Topology topology(model);
  frontend::LateWork late;
  frontend::Types types;
  addTypes(types, model);
  // Each round pins further inputs, and may so reveal further work.
  for (size_t known = -1; known != deciding.size();) {
    known = deciding.size();
    Instance instance = instanceOf(given);
    frontend::Graph graph =
        analyse(model, {.byInput = instance.shapes},
                KnownInputs{.pinned = instance.pinned}.forImport({}).pins, scratch.context);
    addTypes(types, graph);
    late = frontend::findLateWork(topology, graph);
    if (late.areInputs)
      deciding.merge(late.deciding);
  }
  std::set<size_t> early;
  for (size_t node : llvm::seq(topology.size()))
    if (!late.nodes.contains(node) && !topology.isFixed[node])
      early.insert(node);
  if (late.areInputs || late.nodes.empty() || early.empty() ||
      !llvm::all_of(topology.inputsOf(late.nodes),
                    [&](const std::string &value) { return frontend::canPass(value, types); }))
    return;
  for (const std::set<size_t> *nodes : {&early, &late.nodes}) {
    bool isLast = nodes != &early;
    // The first part cannot know how far the second amplifies its errors.
    ModelSessionOptions own = options;
    if (!isLast && own.compile.precision == Precision::Default)
      own.compile.precision = Precision::High;
    parts.push_back(std::make_unique<AnySize>(topology.extract(*nodes, types, isLast),
                                              name + (isLast ? "-after" : "-before"), own, device));
    parts.back()->deciding = deciding;
  }
  parts.back()->deciding.merge(late.deciding);
}

RunResult AnySize::runParts(const TensorMap &given) {
  RunResult all;
  TensorMap values = given;
  for (const std::unique_ptr<AnySize> &part : parts) {
    TensorMap own;
    for (const bundle::TensorInfo &input : part->inputs)
      own[input.name] = values.at(input.name);
    RunResult result = part->run(own);
    all.statistics += result.statistics;
    values.merge(result.outputs);
  }
  for (const onnx::ValueInfoProto &output : model.proto.graph().output())
    all.outputs[output.name()] = values.at(output.name());
  return all;
}

RunResult AnySize::runOnCpu(const TensorMap &given) {
  auto start = std::chrono::steady_clock::now();
  if (!onCpu)
    onCpu.emplace(
        asBytes(frontend::withWeights(model).SerializeAsString()),
        runtime::OnnxSession::Options{.hasExactProducts = false, .dataFolder = "/dev/null"});
  RunResult result{onCpu->run(given)};
  result.statistics.wallUs = result.statistics.cpuUs =
      std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  return result;
}

void AnySize::dropOldShapes() {
  auto isOverBudget = [&] {
    uint64_t largest = 0;
    for (const Shape &shape : shapes)
      largest = std::max(largest, shape.manifest.buffer(bundle::BufferId::Constants).bytes);
    return shapes.size() > options.keptShapes ||
           residence->constantBytes() > largest + kSpareConstantBytes;
  };
  while (shapes.size() > 1 && isOverBudget())
    shapes.pop_back();
}

AnySize::Shape &AnySize::shapeFor(const Instance &instance, const TensorMap &given) {
  Shape shape{instance.describe()};
  if (auto kept = std::ranges::find(shapes, shape.instance, &Shape::instance);
      kept != shapes.end()) {
    shapes.splice(shapes.begin(), shapes, kept);
    return shapes.front();
  }
  auto fallBack = [&](const std::exception &error) {
    // If the inputs are at fault, this says so.
    runOnCpu(given);
    if (options.log)
      options.log(true, std::format("{} runs on the CPU for {}: {}", printable(name),
                                    shape.instance, error.what()));
  };
  try {
    bundle::Bundle bundle = compiler.compile(instance, given);
    shape.executor = std::make_unique<runtime::Executor>(bundle, residence);
    shape.manifest = bundle.manifest();
    if (shapes.empty())
      logCpuNodes(shape.manifest.placement, options);
  } catch (const InputError &error) {
    if (options.compile.npuOnly)
      throw;
    fallBack(error);
  } catch (const InternalError &error) {
    if (options.compile.npuOnly)
      throw;
    fallBack(error);
  }
  shapes.push_front(std::move(shape));
  dropOldShapes();
  return shapes.front();
}

RunResult AnySize::run(const TensorMap &given) {
  runtime::checkInputNames(inputs, given);
  std::unique_lock lock = turns.take();
  try {
    if (!isAnalysed && !staysOnCpu)
      findLookUps();
    if (!isAnalysed && !staysOnCpu && parts.empty())
      findLateWork(given);
    isAnalysed = true;
  } catch (const InputError &) {
    // The compile fails in the same way, and is the one to say so.
    parts.clear();
  }
  if (!parts.empty())
    return runParts(given);
  if (staysOnCpu)
    return runOnCpu(given);
  Shape &shape = shapeFor(instanceOf(given), given);
  if (!shape.executor)
    return runOnCpu(given);
  TensorMap own = given;
  std::erase_if(own, [&](const auto &input) { return deciding.contains(input.first); });
  try {
    return shape.executor->run(shape.manifest.variants.front(), own);
  } catch (const InputError &) {
    // The CPU takes some values that the NPU cannot, such as NaN or integers beyond 32 bits.
    if (options.compile.npuOnly)
      throw;
    return runOnCpu(given);
  }
}

} // namespace deploy
