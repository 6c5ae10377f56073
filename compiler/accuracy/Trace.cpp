// Traces a model's error through its layers.
//
// The model is compiled again with a probe on each value that the bundle stores between layers, and
// with a dispatch for each layer. A probe tells where its value lies, and changes neither fusion
// nor storage. After each dispatch the host reads the layer's result. For the errors alone it then
// writes the reference's value in its place, so that the next layers start from that.

#include "compiler/accuracy/Trace.h"

#include "compiler/accuracy/StoredValues.h"
#include "runtime/Executor.h"
#include "support/File.h"

#include "llvm/ADT/STLExtras.h"

namespace deploy {
namespace {

using bundle::Binding;
using bundle::NpuStep;
using runtime::ElementType;
using runtime::Tensor;
using runtime::TensorMap;

/// Below the estimate for any layer.
constexpr double kDispatchForEachLayerUs = 1e-9;

/// The results of the layers, in the order in which they appear.
using Results = std::vector<std::pair<std::string, Tensor>>;

/// Runs a variant of the traced build, a layer at a time.
class Stepper {
public:
  /// `producers` has the name of the node for each value to look at.
  Stepper(const bundle::Bundle &bundle, size_t variant, const runtime::Device &device,
          const std::map<std::string, std::string> &producers)
      : executor(bundle, device), variant(bundle.manifest().variants.at(variant)),
        producers(producers) {}

  /// Each result that has a replacement is read and then overwritten with it.
  Results run(const TensorMap &inputs, const TensorMap &replacements, const ProgressSpan &stage);
  /// Whether the last run ended with these bits.
  bool gave(const TensorMap &outputs) const;

private:
  void runOnNpu(const NpuStep &step, const TensorMap &replacements, const ProgressSpan &stage);
  std::vector<std::vector<Binding>> resultsByStream(const NpuStep &step) const;
  /// Whether the value was replaced.
  bool record(const std::string &name, const TensorMap &replacements);
  void execute(const bundle::Step &step) { executor.runStep(step, values, statistics); }

  runtime::Executor executor;
  const bundle::Variant &variant;
  const std::map<std::string, std::string> &producers;
  TensorMap values;
  Results results;
  runtime::RunStatistics statistics;
};

Results Stepper::run(const TensorMap &inputs, const TensorMap &replacements,
                     const ProgressSpan &stage) {
  executor.resetState();
  values = executor.initialValues(variant, inputs);
  double share = 1.0 / std::max<size_t>(variant.steps.size(), 1);
  for (auto [index, step] : llvm::enumerate(variant.steps)) {
    if (const auto *npu = std::get_if<NpuStep>(&step)) {
      runOnNpu(*npu, replacements, stage.part(index * share, (index + 1) * share));
      continue;
    }
    execute(step);
    for (const std::string &output : std::get<bundle::CpuStep>(step).outputs)
      if (producers.contains(output))
        record(output, replacements);
  }
  return std::exchange(results, {});
}

void Stepper::runOnNpu(const NpuStep &step, const TensorMap &replacements,
                       const ProgressSpan &stage) {
  execute(NpuStep{.inputs = step.inputs});
  std::vector<std::vector<Binding>> due = resultsByStream(step);
  for (auto [index, stream] : llvm::enumerate(step.streams)) {
    stage.report(double(index) / step.streams.size());
    execute(NpuStep{.streams = {stream}, .outputs = due[index]});
    for (const Binding &result : due[index])
      if (record(result.tensor.name, replacements))
        execute(NpuStep{.inputs = {result}});
  }
  NpuStep rest;
  llvm::copy_if(step.outputs, std::back_inserter(rest.outputs),
                [&](const Binding &output) { return !producers.contains(output.tensor.name); });
  execute(rest);
}

/// A value is complete after the last stream that names its node.
std::vector<std::vector<Binding>> Stepper::resultsByStream(const NpuStep &step) const {
  std::map<std::string, size_t> lastStreams;
  for (auto [index, stream] : llvm::enumerate(step.streams))
    for (const bundle::Layer &layer : stream.layers)
      for (const std::string &node : layer.nodes)
        lastStreams[node] = index;
  std::vector<std::vector<Binding>> due(step.streams.size());
  for (const Binding &output : step.outputs) {
    auto producer = producers.find(output.tensor.name);
    if (producer == producers.end() || due.empty())
      continue;
    size_t stream = lastStreams.try_emplace(producer->second, due.size() - 1).first->second;
    Binding &result = due[stream].emplace_back(output);
    // Between layers an f16 model's values are not f16, and may lie beyond its range.
    if (result.tensor.type == ElementType::Float16)
      result.tensor.type = ElementType::Float32;
  }
  return due;
}

bool Stepper::record(const std::string &name, const TensorMap &replacements) {
  Tensor &value = values.at(name);
  results.emplace_back(name, value);
  auto replacement = replacements.find(name);
  if (replacement == replacements.end() || replacement->second.shape() != value.shape())
    return false;
  value = replacement->second;
  return true;
}

bool Stepper::gave(const TensorMap &outputs) const {
  return llvm::all_of(outputs, [&](const auto &output) {
    auto value = values.find(output.first);
    return value != values.end() &&
           std::ranges::equal(value->second.convert(output.second.type()).bytes(),
                              output.second.bytes());
  });
}

/// In float32. The shapes are equal.
Tensor subtract(const Tensor &left, const Tensor &right) {
  const Tensor minuend = left.convert(ElementType::Float32);
  const Tensor subtrahend = right.convert(ElementType::Float32);
  Tensor difference(ElementType::Float32, left.shape());
  // Equal infinities differ by nothing.
  std::ranges::transform(minuend.values<float>(), subtrahend.values<float>(),
                         difference.values<float>().begin(),
                         [](float a, float b) { return a == b ? 0 : a - b; });
  return difference;
}

/// A float32 tensor of the same shape, with the median of the elements everywhere.
Tensor medianOf(const Tensor &tensor) {
  Tensor median = tensor.convert(ElementType::Float32).toHost();
  std::span values = median.values<float>();
  if (!values.empty()) {
    auto middle = values.begin() + values.size() / 2;
    std::ranges::nth_element(values, middle);
    std::ranges::fill(values, float(*middle));
  }
  return median;
}

/// An output of the model is judged as the check judges it. Any other value has another unit, and
/// if it has 8 bits it is a quantised number, whose zero the median stands for.
runtime::Comparison compareResult(const std::string &name, const Tensor &actual,
                                  const Tensor &expected, runtime::Tolerance tolerance,
                                  bool isOutput) {
  if (isOutput || actual.shape() != expected.shape())
    return compare(name, actual, expected, tolerance);
  tolerance.largestError.reset();
  if (expected.type() != ElementType::Int8 && expected.type() != ElementType::UInt8)
    return compare(name, actual, expected, tolerance);
  Tensor zero = medianOf(expected);
  return compare(name, subtract(actual, zero), subtract(expected, zero), tolerance);
}

runtime::LayerError describeLayer(const StoredValue &value, const bundle::Manifest &manifest) {
  const bundle::Placement &last = manifest.placement[value.nodes.back()];
  runtime::LayerError layer = {.name = last.name, .device = last.device};
  for (size_t node : value.nodes) {
    layer.nodes.push_back(manifest.placement[node].name);
    layer.ops.push_back(manifest.placement[node].op);
  }
  return layer;
}

} // namespace

Trace traceLayers(const TraceSubject &subject, const runtime::Device &device,
                  const runtime::Tolerance &tolerance, const ProgressSpan &stage) {
  const bundle::Variant &variant = subject.manifest.variants.at(subject.samples.variant);
  const TensorMap &inputs = subject.samples.samples.front().inputs;
  Topology graph = readTopology(subject.source);
  CompileOptions options = stage.part(0, 0.4).forCompile(subject.options);
  options.longestDispatchUs = kDispatchForEachLayerUs;
  runtime::ReferenceOptions exposing;
  std::map<std::string, std::string> producers;
  std::map<std::string, runtime::LayerError> layers;
  for (const StoredValue &value : findStoredValues(graph, subject.manifest, variant)) {
    layers[value.name] = describeLayer(value, subject.manifest);
    producers[value.name] = layers[value.name].name;
    exposing.exposed.push_back(value.name);
    if (value.isInner)
      options.probes.push_back(value.name);
  }

  TemporaryFolder folder;
  compile(subject.source, folder.path() / "traced.npu", options);
  bundle::Bundle traced(folder.path() / "traced.npu");
  const TensorMap expected =
      openReference(subject.source, subject.options, subject.manifest, exposing)
          .run(runtime::withInitialState(inputs, variant));
  auto judge = [&](const std::string &name, const Tensor &result) {
    return compareResult(name, result, expected.at(name), tolerance,
                         subject.outputs.contains(name));
  };

  Trace trace = {.errors = {.inputs = subject.samples.description}};
  if (subject.samples.samples.size() > 1)
    trace.errors.inputs = "the first of " + trace.errors.inputs;
  Stepper stepper(traced, subject.samples.variant, device, producers);
  for (const auto &[name, result] : stepper.run(inputs, expected, stage.part(0.4, 0.7))) {
    const Tensor &exact = expected.at(name);
    layers[name].alone = judge(name, result);
    if (exact.type() == ElementType::Float32 && exact.shape() == result.shape())
      trace.differences[name] = subtract(result, exact);
  }
  for (const auto &[name, result] : stepper.run(inputs, {}, stage.part(0.7, 1))) {
    layers[name].accumulated = judge(name, result);
    trace.errors.layers.push_back(layers[name]);
  }
  trace.errors.matchesBundle = stepper.gave(subject.outputs);
  return trace;
}

} // namespace deploy
