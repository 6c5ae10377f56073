// Chooses inputs, runs the bundle and the reference on them, and prints the comparison.
#include "runtime/check/Check.h"

#include "runtime/check/Reference.h"
#include "runtime/check/TensorFiles.h"
#include "support/Text.h"

#include <algorithm>
#include <cmath>
#include <ostream>

namespace deploy::runtime {
namespace {

using bundle::Variant;

// The relative error of a few numbers is mostly luck, since a sum may cancel. So a small, quick
// model runs on several samples, which are judged together.
constexpr size_t kEnoughElements = 64;
constexpr size_t kMaxSamples = 16;
constexpr double kQuickRunUs = 1000;

struct Sample {
  TensorMap inputs;
  TensorMap expected;
};

/// Whether the outputs can tell a right result from a wrong one: none has NaN or is all zeros.
bool isInformative(const TensorMap &outputs) {
  return std::ranges::all_of(outputs, [](const auto &output) {
    const Tensor wide = output.second.convert(ElementType::Float64);
    std::span values = wide.values<double>();
    return std::ranges::none_of(values, [](double value) { return std::isnan(value); }) &&
           (values.empty() || std::ranges::any_of(values, [](double value) { return value != 0; }));
  });
}

/// To the reference, what the device keeps between runs is an input like any other.
TensorMap withInitialState(TensorMap inputs, const Variant &variant) {
  for (const bundle::Binding &state : variant.state)
    inputs[state.tensor.name] = Tensor(state.tensor.type, state.tensor.shape);
  return inputs;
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

size_t samplesNeeded(const Variant &variant, const RunResult &first) {
  size_t needed = 1;
  for (const TensorInfo &output : variant.outputs) {
    const Tensor &tensor = first.outputs.at(output.name);
    if (tensor.shape() != output.shape)
      return 1;
    if (bundle::isFloat(output.type) && tensor.size() != 0)
      needed = std::max(needed, kEnoughElements / tensor.size());
  }
  return isQuickNpuModel(variant) && variant.state.empty() ? std::min(needed, kMaxSamples) : 1;
}

/// Joins the runs' outputs along a new first axis.
TensorMap stack(std::span<const TensorMap> runs) {
  TensorMap stacked = runs.front();
  if (runs.size() == 1)
    return stacked;
  for (auto &[name, tensor] : stacked) {
    std::vector<std::byte> bytes;
    for (const TensorMap &run : runs)
      std::ranges::copy(run.at(name).bytes(), std::back_inserter(bytes));
    Shape shape = tensor.shape();
    shape.insert(shape.begin(), std::ssize(runs));
    tensor = Tensor(tensor.type(), shape, bytes);
  }
  return stacked;
}

class Checker {
public:
  Checker(const std::filesystem::path &bundle, const std::filesystem::path &model,
          const CheckOptions &options, std::ostream &out)
      : options(options), out(out), session(bundle, Device::open(options.device)),
        reference(model) {}

  std::vector<Comparison> run() {
    out << "device: " << session.device().name() << "\n";
    if (!options.inputs.empty())
      checkGivenInputs();
    else
      for (const Variant &variant : session.manifest().variants)
        checkSamples(variant);
    return comparisons;
  }

private:
  void checkGivenInputs() {
    TensorMap inputs = matchTensors(readTensorFiles(options.inputs), session.inputs(), "input");
    RunResult result = session.run(inputs);
    // The reference computes in float32, but starts from what the model's own types can hold.
    for (const TensorInfo &input : session.inputs())
      inputs[input.name] = inputs[input.name].convert(input.type);
    report("the given inputs", result.statistics, result.outputs,
           reference.run(withInitialState(inputs, session.manifest().variants.front())));
  }

  void checkSamples(const Variant &variant) {
    std::vector<TensorMap> actual, expected;
    RunStatistics statistics;
    for (size_t needed = 1; actual.size() < needed;) {
      Sample sample = makeSample(reference, variant, options.seed + actual.size());
      session.resetState();
      RunResult result = session.run(sample.inputs);
      if (actual.empty())
        needed = samplesNeeded(variant, result);
      statistics = result.statistics;
      actual.push_back(result.outputs);
      expected.push_back(sample.expected);
    }
    std::string what = actual.size() == 1
                           ? "generated inputs"
                           : std::format("{} sets of generated inputs", actual.size());
    if (session.manifest().variants.size() > 1)
      what += " with " + joinWithCommas(variant.dims, [](const auto &dim) {
                return std::format("{}={}", printable(dim.first), dim.second);
              });
    TensorMap allExpected = stack(expected);
    report(what, statistics, stack(actual), allExpected);
    if (!isInformative(allExpected))
      out << "note: on these inputs an output of the reference has NaN or is all zeros, so this "
             "check shows little; give real inputs with --inputs\n";
  }

  void report(const std::string &inputs, const RunStatistics &statistics, const TensorMap &actual,
              const TensorMap &expected) {
    std::vector<Comparison> results =
        compareOutputs(session.outputs(), actual, expected, options.tolerance);
    out << describeRun(statistics) << "\nagainst ONNX Runtime, on " << inputs << ":\n";
    printComparisons(out, results);
    comparisons.insert(comparisons.end(), results.begin(), results.end());
  }

  const CheckOptions &options;
  std::ostream &out;
  Session session;
  Reference reference;
  std::vector<Comparison> comparisons;
};

} // namespace

std::vector<Comparison> checkBundle(const std::filesystem::path &bundle,
                                    const std::filesystem::path &model, const CheckOptions &options,
                                    std::ostream &out) {
  return Checker(bundle, model, options, out).run();
}

std::string describeRun(const RunStatistics &statistics) {
  if (statistics.dispatches == 0)
    return "no dispatch: nothing ran on the device";
  return std::format("{} {}, {:.3f} ms on the device ({})", statistics.dispatches,
                     statistics.dispatches == 1 ? "dispatch" : "dispatches",
                     statistics.deviceUs / 1000,
                     statistics.isEstimate ? "the emulator's estimate" : "measured");
}

} // namespace deploy::runtime
