// Chooses inputs, runs the bundle and the reference on them, and compares the two.
#include "runtime/check/Check.h"

#include "runtime/check/GivenInputs.h"
#include "runtime/check/ManifestOptions.h"
#include "runtime/check/Reference.h"
#include "support/Interrupt.h"
#include "support/Text.h"

#include <algorithm>
#include <cmath>

namespace deploy::runtime {
namespace {

using bundle::Variant;

// The relative error of a few numbers is mostly luck, since a sum may cancel. So a small, quick
// model runs on several samples, which are judged together.
constexpr size_t kEnoughElements = 64;
constexpr size_t kMaxSamples = 16;
constexpr double kQuickRunUs = 1000;

// A counter in bf16 stops at 256.
constexpr double kMostRunsInARow = 600;
constexpr double kAllRunsInARowUs = 10000;

/// Whether the outputs can tell a right result from a wrong one: none has NaN or is all zeros.
bool isInformative(const TensorMap &outputs) {
  return std::ranges::all_of(outputs, [](const auto &output) {
    const Tensor wide = output.second.convert(ElementType::Float64);
    std::span values = wide.values<double>();
    return std::ranges::none_of(values, [](double value) { return std::isnan(value); }) &&
           (values.empty() || std::ranges::any_of(values, [](double value) { return value != 0; }));
  });
}

/// Whether no value is on its way to infinity.
bool isModest(const TensorMap &outputs) {
  constexpr double kHuge = 1e15;
  return std::ranges::all_of(outputs, [](const auto &output) {
    const Tensor wide = output.second.convert(ElementType::Float64);
    return std::ranges::all_of(wide.values<double>(), [](double x) { return std::abs(x) < kHuge; });
  });
}

Sample makeSample(Reference &reference, const Variant &variant, SampleStyle style, uint64_t seed) {
  TensorMap inputs = sampleInputs(variant.inputs, reference.inputHints(), style, seed);
  return {inputs, reference.run(withInitialState(inputs, variant))};
}

Sample makePlainSample(Reference &reference, const Variant &variant, uint64_t seed) {
  std::optional<Sample> first;
  std::string refusal;
  for (SampleStyle style : {SampleStyle::Varied, SampleStyle::Cautious}) {
    try {
      Sample sample = makeSample(reference, variant, style, seed);
      if (isInformative(sample.expected))
        return sample;
      first = first.value_or(sample);
    } catch (const InputError &error) {
      refusal = error.what();
    }
  }
  if (!first)
    throw InputError("cannot make valid inputs for this model; give some with --inputs. {}",
                     refusal);
  return *first;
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
  // By the compiler's estimate, so that every device gets the same samples.
  double estimateUs = estimateUsOf(variant);
  return estimateUs > 0 && estimateUs < kQuickRunUs && variant.state.empty()
             ? std::min(needed, kMaxSamples)
             : 1;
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

/// The host never sees a bundle's state, so only further runs show whether it is stored right, and
/// only many whether it drifts. They end early if the reference refuses `inputsOf(run)`, or
/// overflows.
void addRunsInARow(SampleSet &set, size_t runs, const std::function<TensorMap(size_t)> &inputsOf,
                   const bundle::Manifest &manifest, Reference &reference) {
  const Variant &variant = manifest.variants[set.variant];
  if (variant.state.empty() || !hasFixedShapes(variant, set.samples.front()))
    return;
  while (set.samples.size() < runs) {
    throwIfInterrupted();
    Sample next = {inputsOf(set.samples.size())};
    TensorMap withState = next.inputs;
    for (const auto &[input, output] : statePairsOf(manifest))
      if (const TensorMap &last = set.samples.back().expected; last.contains(output))
        withState[input] = last.at(output);
    try {
      next.expected = reference.run(withState);
    } catch (const InputError &) {
      break;
    }
    if (set.samples.size() > 1 && !isModest(next.expected))
      break;
    set.samples.push_back(std::move(next));
  }
  if (set.samples.size() > 1)
    set.description = std::format("{} runs in a row with {}", set.samples.size(), set.description);
}

SampleSet givenSamples(const bundle::Manifest &manifest, Reference &reference,
                       const GivenInputs &given) try {
  const Variant &variant = manifest.variants[given.variant];
  SampleSet set = {
      .description = given.description,
      .variant = given.variant,
      .samples = {{given.tensors, reference.run(withInitialState(given.tensors, variant))}},
      .match = given.match};
  addRunsInARow(set, 2, [&](size_t) { return given.tensors; }, manifest, reference);
  return set;
} catch (const InputError &error) {
  if (given.isInFolder)
    throw InputError("the sample {}: {}", given.description, error.what());
  throw;
}

SampleSet generatedSamples(const bundle::Manifest &manifest, size_t index, Reference &reference,
                           SampleStyle style, uint64_t seed) {
  const Variant &variant = manifest.variants[index];
  bool isPlain = style == SampleStyle::Varied;
  auto draw = [&](uint64_t number) {
    return isPlain ? makePlainSample(reference, variant, seed + number)
                   : makeSample(reference, variant, style, seed + number);
  };
  SampleSet set = {isPlain ? "generated inputs" : "inputs in the ranges that the graph suggests",
                   index,
                   {draw(0)}};
  size_t needed = samplesNeeded(variant, set.samples.front());
  while (set.samples.size() < needed)
    set.samples.push_back(draw(set.samples.size()));
  double affordable = isPlain ? kAllRunsInARowUs / estimateUsOf(variant) : 0;
  addRunsInARow(
      set, size_t(std::clamp(affordable, 2.0, kMostRunsInARow)),
      [&](size_t run) {
        return sampleInputs(variant.inputs, reference.inputHints(), style, seed + run,
                            int64_t(run));
      },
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

/// Nothing if the graph suggests no ranges, or the guess is not in the model's domain.
std::optional<SampleSet> suggestedSamples(const bundle::Manifest &manifest, size_t index,
                                          Reference &reference, uint64_t seed) try {
  if (!suggestsRanges(manifest.variants[index].inputs, reference.inputHints()))
    return std::nullopt;
  SampleSet set = generatedSamples(manifest, index, reference, SampleStyle::Suggested, seed);
  return set.isInformative ? std::optional(set) : std::nullopt;
} catch (const InputError &) {
  return std::nullopt;
}

} // namespace

TensorMap withInitialState(TensorMap inputs, const Variant &variant) {
  for (const bundle::Binding &state : variant.state)
    inputs[state.tensor.name] = Tensor(state.tensor.type, state.tensor.shape);
  return inputs;
}

std::vector<SampleSet> makeSamples(const bundle::Manifest &manifest, Reference &reference,
                                   const CheckOptions &options) {
  SampleTarget target = {manifest, reference.inputNames(), reference.frozenInputs()};
  std::vector<SampleSet> sets;
  for (const GivenInputs &given : options.tensors ? std::vector{fitInputs(target, *options.tensors)}
                                                  : readInputs(target, options.inputs))
    sets.push_back(givenSamples(manifest, reference, given));
  if (!sets.empty())
    return sets;
  for (size_t index = 0; index < manifest.variants.size(); ++index) {
    sets.push_back(generatedSamples(manifest, index, reference, SampleStyle::Varied, options.seed));
    if (std::optional<SampleSet> set = suggestedSamples(manifest, index, reference, options.seed))
      sets.push_back(std::move(*set));
  }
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
