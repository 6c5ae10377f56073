// Chooses inputs, runs the bundle and the reference on them, and compares the two.
#include "runtime/check/Check.h"

#include "runtime/Executor.h"
#include "runtime/check/ManifestOptions.h"
#include "runtime/check/Reference.h"
#include "runtime/check/TensorFiles.h"
#include "support/Interrupt.h"
#include "support/Text.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace deploy::runtime {
namespace {

namespace fs = std::filesystem;
using bundle::Variant;

// The relative error of a few numbers is mostly luck, since a sum may cancel. So a small, quick
// model runs on several samples, which are judged together.
constexpr size_t kEnoughElements = 64;
constexpr size_t kMaxSamples = 16;
constexpr double kQuickRunUs = 1000;

constexpr const char *kGivenInputs = "the given inputs";

/// Whether the outputs can tell a right result from a wrong one: none has NaN or is all zeros.
bool isInformative(const TensorMap &outputs) {
  return std::ranges::all_of(outputs, [](const auto &output) {
    const Tensor wide = output.second.convert(ElementType::Float64);
    std::span values = wide.values<double>();
    return std::ranges::none_of(values, [](double value) { return std::isnan(value); }) &&
           (values.empty() || std::ranges::any_of(values, [](double value) { return value != 0; }));
  });
}

Sample makeSample(Reference &reference, const Variant &variant, uint64_t seed) {
  IndexBounds bounds = reference.indexBounds(variant.inputs);
  std::optional<Sample> first;
  std::string refusal;
  for (SampleStyle style : {SampleStyle::Varied, SampleStyle::Cautious}) {
    Sample sample = {sampleInputs(variant.inputs, bounds, style, seed)};
    try {
      sample.expected = reference.run(withInitialState(sample.inputs, variant));
    } catch (const InputError &error) {
      refusal = error.what();
      continue;
    }
    if (isInformative(sample.expected))
      return sample;
    first = first.value_or(sample);
  }
  if (!first)
    throw InputError("cannot make valid inputs for this model; give some with --inputs. {}",
                     refusal);
  return *first;
}

/// By the compiler's estimate, so that every device gets the same samples.
bool isQuickNpuModel(const Variant &variant) {
  double estimateUs = 0;
  for (const bundle::Step &step : variant.steps)
    if (const auto *npuStep = std::get_if<bundle::NpuStep>(&step))
      for (const bundle::Stream &stream : npuStep->streams)
        for (const bundle::Layer &layer : stream.layers)
          estimateUs += layer.estimateUs;
  return estimateUs > 0 && estimateUs < kQuickRunUs;
}

/// Only then can several samples be judged together.
bool hasFixedShapes(const Variant &variant, const Sample &sample) {
  return std::ranges::all_of(variant.outputs, [&](const TensorInfo &output) {
    return sample.expected.at(output.name).shape() == output.shape;
  });
}

size_t samplesNeeded(const Variant &variant, const Sample &first) {
  if (!hasFixedShapes(variant, first))
    return 1;
  size_t needed = 1;
  for (const TensorInfo &output : variant.outputs)
    if (size_t size = bundle::elementCount(output.shape); bundle::isFloat(output.type) && size != 0)
      needed = std::max(needed, kEnoughElements / size);
  return isQuickNpuModel(variant) && variant.state.empty() ? std::min(needed, kMaxSamples) : 1;
}

/// Joins the runs' outputs along a new first axis.
template <typename Run>
TensorMap stack(std::span<const Run> runs, TensorMap Run::*outputs) {
  TensorMap stacked = runs.front().*outputs;
  if (runs.size() == 1)
    return stacked;
  for (auto &[name, tensor] : stacked) {
    std::vector<std::byte> bytes;
    for (const Run &run : runs)
      std::ranges::copy((run.*outputs).at(name).bytes(), std::back_inserter(bytes));
    Shape shape = tensor.shape();
    shape.insert(shape.begin(), std::ssize(runs));
    tensor = Tensor(tensor.type(), shape, bytes);
  }
  return stacked;
}

/// The host never sees a bundle's state, so only a second run shows whether the first stored it
/// right. That run takes `inputs`, and is left out if the reference refuses them.
void addSecondRun(SampleSet &set, const TensorMap &inputs, const bundle::Manifest &manifest,
                  Reference &reference) {
  const Variant &variant = manifest.variants[set.variant];
  const Sample &first = set.samples.front();
  if (variant.state.empty() || !hasFixedShapes(variant, first))
    return;
  TensorMap withState = inputs;
  for (const auto &[input, output] : statePairsOf(manifest))
    if (auto state = first.expected.find(output); state != first.expected.end())
      withState[input] = state->second;
  try {
    set.samples.push_back({inputs, reference.run(withState)});
  } catch (const InputError &) {
    return;
  }
  set.description = "2 runs in a row with " + set.description;
}

/// A sample may repeat the inputs that the bundle holds as constants, but not change them.
void dropFrozenInputs(TensorMap &inputs, const Reference &reference) {
  for (const auto &[name, frozen] : reference.frozenInputs())
    if (auto given = inputs.extract(name);
        given &&
        (given.mapped().shape() != frozen.shape() ||
         !std::ranges::equal(given.mapped().convert(frozen.type()).bytes(), frozen.bytes())))
      throw InputError("the input {} differs from the value that --freeze compiled into the bundle",
                       quote(name));
}

SampleSet givenSamples(const bundle::Manifest &manifest, Reference &reference, TensorMap inputs,
                       std::string description) {
  dropFrozenInputs(inputs, reference);
  const Variant &variant = selectVariant(manifest, inputs);
  // The reference computes in float32, but starts from what the model's own types can hold.
  for (const TensorInfo &input : variant.inputs) {
    try {
      inputs[input.name] = inputs[input.name].convert(input.type);
    } catch (const InputError &error) {
      throw InputError("the input {}: {}", quote(input.name), error.what());
    }
  }
  SampleSet set = {std::move(description),
                   size_t(&variant - manifest.variants.data()),
                   {{inputs, reference.run(withInitialState(inputs, variant))}}};
  addSecondRun(set, inputs, manifest, reference);
  return set;
}

SampleSet readSamples(const bundle::Manifest &manifest, Reference &reference,
                      std::span<const fs::path> files, std::string description) {
  std::vector<NamedTensor> arrays = readTensorFiles(files);
  const Variant &variant = manifest.variants.front();
  std::vector<TensorInfo> wanted = variant.inputs;
  // The files are those of the graph, which has more inputs than the bundle.
  if (arrays.size() == reference.inputNames().size() && arrays.size() > wanted.size()) {
    wanted.clear();
    for (const std::string &name : reference.inputNames())
      wanted.push_back({name});
  }
  TensorMap inputs = matchTensors(arrays, wanted, "input");
  for (const bundle::Binding &state : variant.state)
    inputs.erase(state.tensor.name);
  SampleSet set = givenSamples(manifest, reference, std::move(inputs), std::move(description));
  set.match = describeMatch(arrays, wanted, "input");
  return set;
}

/// A set for each tensor file, in the order of their names.
std::vector<SampleSet> readFolder(const bundle::Manifest &manifest, Reference &reference,
                                  const fs::path &folder) {
  static const std::set<fs::path> kExtensions = {".npz", ".npy", ".pb"};
  std::set<fs::path> files;
  std::error_code failure;
  for (const fs::path &file : fs::directory_iterator(folder, failure))
    if (kExtensions.contains(file.extension()) && !file.filename().string().starts_with('.'))
      files.insert(file);
  if (files.empty())
    throw InputError("{}: {}", printable(folder.string()),
                     failure ? failure.message() : "the folder holds no .npz, .npy or .pb file");
  std::vector<SampleSet> sets;
  for (const fs::path &file : files) {
    throwIfInterrupted();
    std::string name = printable(file.string());
    try {
      sets.push_back(readSamples(manifest, reference, {&file, 1}, name));
    } catch (const InputError &error) {
      throw InputError("the sample {}: {}", name, error.what());
    }
  }
  return sets;
}

SampleSet generatedSamples(const bundle::Manifest &manifest, size_t index, Reference &reference,
                           uint64_t seed) {
  const Variant &variant = manifest.variants[index];
  SampleSet set = {"generated inputs", index, {makeSample(reference, variant, seed)}};
  size_t needed = samplesNeeded(variant, set.samples.front());
  while (set.samples.size() < needed)
    set.samples.push_back(makeSample(reference, variant, seed + set.samples.size()));
  if (!variant.state.empty())
    addSecondRun(set,
                 sampleInputs(variant.inputs, reference.indexBounds(variant.inputs),
                              SampleStyle::Varied, seed + 1, 1),
                 manifest, reference);
  if (needed > 1)
    set.description = std::format("{} sets of {}", needed, set.description);
  if (manifest.variants.size() > 1)
    set.description += " with " + joinWithCommas(variant.dims, [](const auto &dim) {
                         return std::format("{}={}", printable(dim.first), dim.second);
                       });
  set.isInformative = isInformative(stack<Sample>(set.samples, &Sample::expected));
  return set;
}

} // namespace

TensorMap withInitialState(TensorMap inputs, const Variant &variant) {
  for (const bundle::Binding &state : variant.state)
    inputs[state.tensor.name] = Tensor(state.tensor.type, state.tensor.shape);
  return inputs;
}

std::vector<SampleSet> makeSamples(const bundle::Manifest &manifest, Reference &reference,
                                   const CheckOptions &options) {
  if (options.tensors)
    return {givenSamples(manifest, reference, *options.tensors, kGivenInputs)};
  std::vector<SampleSet> sets;
  std::vector<fs::path> files;
  for (const fs::path &path : options.inputs) {
    if (std::error_code unreadable; fs::is_directory(path, unreadable))
      std::ranges::move(readFolder(manifest, reference, path), std::back_inserter(sets));
    else
      files.push_back(path);
  }
  if (!files.empty())
    sets.push_back(readSamples(manifest, reference, files, kGivenInputs));
  if (!sets.empty())
    return sets;
  for (size_t index = 0; index < manifest.variants.size(); ++index)
    sets.push_back(generatedSamples(manifest, index, reference, options.seed));
  return sets;
}

std::vector<RunResult> runSamples(Session &session, const SampleSet &set) {
  std::vector<RunResult> results;
  results.reserve(set.samples.size());
  session.resetState();
  for (const Sample &sample : set.samples)
    results.push_back(session.run(sample.inputs));
  return results;
}

OutputErrors judgeSamples(const bundle::Manifest &manifest, const SampleSet &set,
                          std::span<const RunResult> results, const Tolerance &tolerance) {
  return {set.description, results.back().statistics,
          compareOutputs(manifest.variants[set.variant].outputs,
                         stack(results, &RunResult::outputs),
                         stack<Sample>(set.samples, &Sample::expected), tolerance),
          set.isInformative, set.match};
}

} // namespace deploy::runtime
