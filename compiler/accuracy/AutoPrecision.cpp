// Chooses the layers to compute with high precision.
//
// Trying a choice costs a compile and a run, so the layers are first ranked without any: ONNX
// Runtime runs the model with one layer's error added to that layer's result, and shows what it
// does to the outputs. Bisection then finds how many of the most harmful must be raised. Last, some
// of those are lowered again one by one, since a raised layer also widens its neighbours' tensors.
// Fewer raised layers are not always faster: the kernels of both precisions may not fit into one
// core program. So the fastest of the choices that pass is taken.

#include "compiler/accuracy/Accuracy.h"
#include "compiler/accuracy/Noise.h"
#include "compiler/accuracy/Original.h"
#include "compiler/accuracy/Trace.h"
#include "support/File.h"
#include "support/Text.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

#include <bit>
#include <ostream>

namespace deploy {
namespace {

using runtime::Comparison;
using runtime::LayerError;

/// The layers to raise, by their index.
using Layers = std::vector<size_t>;

constexpr size_t kMaxLowerings = 8;
constexpr size_t kMaxListedLayers = 8;
/// Times nearer than this share are equal, so that a device's jitter does not sway the choice.
constexpr double kEqualTimeShare = 0.02;

/// How one choice of layers did.
struct Trial {
  bundle::Manifest manifest;
  /// For each set of samples: the outputs for its first sample, and the errors for all.
  std::vector<runtime::TensorMap> outputs;
  runtime::CheckResult check;

  const runtime::RunStatistics &statistics() const { return check.runs.front().statistics; }
};

double severityOf(std::span<const Comparison> comparisons) {
  double severity = 0;
  for (const Comparison &comparison : comparisons)
    severity = std::max(severity, comparison.severity);
  return severity;
}

class Search {
public:
  Search(const ModelSource &source, const CompileOptions &options,
         const runtime::CheckOptions &checking)
      : source(source), options(options), checking(checking), device(checking.chosenDevice()),
        job(options) {}

  PrecisionChoice run();

private:
  Trial attempt(const Layers &raised, const ProgressSpan &stage);
  /// Each choice has fewer layers than the last that passed.
  bool suffices(const Layers &raised);
  Layers rankLayers(const Trial &unraised);
  std::vector<double> measureHarm(const Trace &trace, const runtime::SampleSet &set,
                                  const bundle::Manifest &manifest,
                                  const ProgressSpan &stage) const;
  bool addUntracedNodes(const bundle::Manifest &manifest);
  void narrowDown(const Layers &ranking);
  std::vector<std::string> nodesOf(Layers raised) const;

  const ModelSource &source;
  const CompileOptions &options;
  const runtime::CheckOptions &checking;
  runtime::Device device;
  ProgressSpan job;
  TemporaryFolder folder;
  std::vector<runtime::SampleSet> sets;
  std::vector<LayerError> layers;
  size_t trials = 0, mostTrials = 1;
  /// Of the choices that have passed.
  Layers fewest, fastest;
  PrecisionChoice choice;
};

std::vector<std::string> Search::nodesOf(Layers raised) const {
  llvm::sort(raised);
  llvm::SetVector<llvm::StringRef> nodes;
  for (size_t layer : raised)
    nodes.insert_range(layers[layer].nodes);
  return {nodes.begin(), nodes.end()};
}

Trial Search::attempt(const Layers &raised, const ProgressSpan &stage) {
  CompileOptions raising = stage.part(0, 0.6).forCompile(options);
  llvm::append_range(raising.precise, nodesOf(raised));
  std::filesystem::path bundle = folder.path() / "trial.npu";
  Trial trial = {compile(source, bundle, raising).manifest};
  ++choice.compiles;
  if (sets.empty()) {
    runtime::Reference reference = openReference(source, options, trial.manifest);
    sets = makeSamples(trial.manifest, reference, checking);
  }
  runtime::Session session(bundle, device);
  for (const runtime::SampleSet &set : sets) {
    stage.part(0.6, 1).report(double(trial.outputs.size()) / sets.size());
    std::vector<runtime::RunResult> runs = runSamples(session, set);
    trial.outputs.push_back(runs.front().outputs);
    trial.check.runs.push_back(judgeSamples(trial.manifest, set, runs, checking.tolerance));
    if (raised.empty())
      refuseNoise(source, options, trial.manifest, set, trial.check.runs.back(),
                  checking.tolerance);
  }
  return trial;
}

bool Search::suffices(const Layers &raised) {
  double share = 1.0 / mostTrials;
  std::string name = std::format("raising {} of {} layers", raised.size(), layers.size());
  Trial trial = attempt(raised, job.part(0.2, 1).part(trials * share, (trials + 1) * share, name));
  ++trials;
  if (raised.size() == layers.size()) {
    choice.highUs = trial.statistics().deviceUs;
    choice.failures.clear();
    for (const runtime::OutputErrors &run : trial.check.runs)
      llvm::copy_if(run.outputs, std::back_inserter(choice.failures),
                    [](const Comparison &output) { return !output.passed(); });
  }
  if (!trial.check.passed())
    return false;
  fewest = raised;
  choice.fewestLayers = raised.size();
  choice.fewestUs = trial.statistics().deviceUs;
  if (fastest.empty() || choice.fewestUs <= choice.chosenUs * (1 + kEqualTimeShare)) {
    fastest = raised;
    choice.chosenUs = choice.fewestUs;
  }
  return true;
}

/// For each layer, how near its error alone takes the outputs to failing.
std::vector<double> Search::measureHarm(const Trace &trace, const runtime::SampleSet &set,
                                        const bundle::Manifest &manifest,
                                        const ProgressSpan &stage) const {
  const bundle::Variant &variant = manifest.variants[set.variant];
  runtime::ReferenceOptions disturbing;
  llvm::append_range(disturbing.disturbed, llvm::make_first_range(trace.differences));
  runtime::Reference reference = openReference(source, options, manifest, disturbing);
  runtime::TensorMap inputs = withInitialState(set.samples.front().inputs, variant);
  runtime::TensorMap undisturbed = reference.run(inputs);
  std::vector<double> harm(layers.size());
  for (auto [index, layer] : llvm::enumerate(layers)) {
    stage.report(double(index) / layers.size());
    auto difference = trace.differences.find(layer.alone.name);
    if (difference == trace.differences.end()) {
      harm[index] = layer.alone.severity;
      continue;
    }
    try {
      harm[index] = severityOf(compareOutputs(variant.outputs, reference.run(inputs, {*difference}),
                                              undisturbed, checking.tolerance));
    } catch (const InputError &) {
      // The error has made an index or a size invalid.
      harm[index] = INFINITY;
    }
  }
  return harm;
}

/// Finds the layers, and gives them with the most harmful first.
Layers Search::rankLayers(const Trial &unraised) {
  auto worst = llvm::max_element(unraised.check.runs, [](const auto &lhs, const auto &rhs) {
    return severityOf(lhs.outputs) < severityOf(rhs.outputs);
  });
  size_t set = worst - unraised.check.runs.begin();
  Trace trace =
      traceLayers({source, options, unraised.manifest, sets[set], unraised.outputs[set]}, device,
                  checking.tolerance, job.part(0.05, 0.15, "checking each layer"));
  ++choice.compiles;
  llvm::copy_if(trace.errors.layers, std::back_inserter(layers),
                [](const LayerError &layer) { return layer.device == bundle::NodeDevice::Npu; });
  std::vector<double> harm =
      measureHarm(trace, sets[set], unraised.manifest, job.part(0.15, 0.2, "ranking the layers"));
  Layers ranking(layers.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  // Integer outputs show most errors as no harm at all.
  std::ranges::stable_sort(ranking, std::greater(), [&](size_t layer) {
    return std::pair(harm[layer], layers[layer].alone.severity);
  });
  return ranking;
}

/// Takes the nodes on the NPU that the trace has not seen, such as those that only write state, as
/// one more layer. Returns whether there are any.
bool Search::addUntracedNodes(const bundle::Manifest &manifest) {
  llvm::StringSet<> traced;
  for (const LayerError &layer : layers)
    traced.insert_range(layer.nodes);
  LayerError rest;
  for (const bundle::Placement &node : manifest.placement)
    if (node.device == bundle::NodeDevice::Npu && !traced.contains(node.name))
      rest.nodes.push_back(node.name);
  if (rest.nodes.empty())
    return false;
  rest.name = rest.nodes.back();
  layers.push_back(std::move(rest));
  return true;
}

/// With none of `ranking` raised the outputs fail, and with all they pass.
void Search::narrowDown(const Layers &ranking) {
  for (size_t tooFew = 0; tooFew + 1 < fewest.size();) {
    size_t count = std::midpoint(tooFew, fewest.size());
    if (!suffices({ranking.begin(), ranking.begin() + count}))
      tooFew = count;
  }
  // The bisection has shown that the last is needed.
  size_t others = fewest.size() - 1;
  for (size_t place = others; place > 0 && others - place < kMaxLowerings; --place) {
    Layers fewer = fewest;
    fewer.erase(fewer.begin() + (place - 1));
    suffices(fewer);
  }
}

PrecisionChoice Search::run() {
  Trial unraised = attempt({}, job.part(0, 0.05, "trying the default precision"));
  choice.defaultUs = choice.chosenUs = unraised.statistics().deviceUs;
  choice.isEstimate = unraised.statistics().isEstimate;
  if (unraised.check.passed())
    return choice;

  Layers ranking = rankLayers(unraised);
  mostTrials = 3 + std::bit_width(ranking.size()) + std::min(ranking.size(), kMaxLowerings);
  choice.meetsTolerance = suffices(ranking);
  if (!choice.meetsTolerance && addUntracedNodes(unraised.manifest)) {
    ranking.insert(ranking.begin(), layers.size() - 1);
    choice.meetsTolerance = suffices(ranking);
  }
  choice.layerCount = layers.size();
  if (!choice.meetsTolerance)
    return choice;
  narrowDown(ranking);
  llvm::sort(fastest);
  choice.nodes = nodesOf(fastest);
  choice.raisedLayers = fastest.size();
  for (size_t layer : fastest)
    choice.layers.push_back(layers[layer].name);
  return choice;
}

std::string describeCost(double us, double defaultUs) {
  return std::format("{:.3f} ms ({:+.0f}%)", us / 1000, 100 * (us / defaultUs - 1));
}

} // namespace

PrecisionChoice choosePrecision(const ModelSource &source, const CompileOptions &options,
                                const runtime::CheckOptions &samples) {
  if (options.context)
    throw InputError("--precision auto excludes --context. Try --precision high, or --precise");
  return Search(source, options, samples).run();
}

void printPrecisionChoice(std::ostream &out, const PrecisionChoice &choice) {
  if (!choice.meetsTolerance) {
    out << "precision: no layer is raised, since the outputs fail even with all of them raised:\n";
    printComparisons(out, choice.failures);
    out << "  loosen the tolerance, or find the layer with --layers and move it with --cpu\n";
    return;
  }
  if (choice.nodes.empty()) {
    out << "precision: no layer needs to be raised\n";
    return;
  }
  size_t listed = std::min(choice.layers.size(), kMaxListedLayers);
  out << std::format("precision: raised {} of {} layers, found in {} compiles: {}",
                     choice.raisedLayers, choice.layerCount, choice.compiles,
                     joinWithCommas(std::span(choice.layers).first(listed), quote));
  if (listed < choice.layers.size())
    out << " and " << choice.layers.size() - listed << " more";
  out << std::format("\n  cost ({}): {} in place of {:.3f} ms; raising all would take {}\n",
                     choice.isEstimate ? "the emulator's estimate" : "measured",
                     describeCost(choice.chosenUs, choice.defaultUs), choice.defaultUs / 1000,
                     describeCost(choice.highUs, choice.defaultUs));
  if (choice.fewestLayers < choice.raisedLayers)
    out << std::format("  raising only {} would pass too, but take {}\n", choice.fewestLayers,
                       describeCost(choice.fewestUs, choice.defaultUs));
}

} // namespace deploy
