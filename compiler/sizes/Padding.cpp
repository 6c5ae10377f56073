// Finds out whether a model's inputs can be padded or split along a symbolic size.

#include "compiler/sizes/Padding.h"

#include "compiler/Samples.h"
#include "frontend/Inputs.h"
#include "runtime/Ranges.h"
#include "runtime/check/Reference.h"
#include "runtime/check/SampleInputs.h"
#include "support/Text.h"

namespace deploy {
namespace {

using bundle::SizeRange;
using runtime::Tensor;
using runtime::TensorMap;
using Failure = std::optional<std::string>;

/// Of an output's largest element. Only the order of float32 sums may differ.
constexpr double kTolerance = 1e-4;
/// Larger sizes show nothing new, and take longer.
constexpr int64_t kLargestTrial = 96;
/// Besides zero: a mask that marks the padding, and one that is added to scores.
constexpr double kPadValues[] = {1, -65504};

bool agree(const Tensor &one, const Tensor &other) {
  if (one.shape() != other.shape())
    return false;
  const Tensor first = one.convert(runtime::ElementType::Float64),
               second = other.convert(runtime::ElementType::Float64);
  double largest = 0;
  for (double value : first.values<double>())
    largest = std::max(largest, std::isfinite(value) && isFloat(one.type()) ? std::abs(value) : 0);
  return std::ranges::equal(first.values<double>(), second.values<double>(),
                            [&](double a, double b) {
                              return a == b || std::abs(a - b) <= kTolerance * largest ||
                                     (std::isnan(a) && std::isnan(b));
                            });
}

/// So that a zero is neither the least nor the most of them in every trial.
void makeNegative(TensorMap &tensors) {
  for (auto &[name, tensor] : tensors) {
    if (!isFloat(tensor.type()) || llvm::StringRef(name).contains_insensitive("mask"))
      continue;
    Tensor floats = tensor.convert(runtime::ElementType::Float32);
    for (float &value : floats.values<float>())
      value = -std::abs(value);
    tensor = floats.convert(tensor.type());
  }
}

class Trial {
public:
  Trial(SizeRange &range, const frontend::Model &model, frontend::ImportOptions options,
        const TensorMap &constants)
      : range(range), model(model), options(std::move(options)), constants(constants),
        reference(frontend::withWeights(model), "model", {.frozen = constants}),
        hints(findHints(model)) {}

  Failure findAxes();
  /// With the range as it stands.
  Failure compare();

private:
  bundle::Variant variantOf(int64_t size);
  Failure compare(int64_t size, const bundle::Variant &variant, const TensorMap &inputs);
  TensorMap draw(int64_t size, runtime::SampleStyle style) {
    return sampleInputs(variantOf(size).inputs, hints, style, size);
  }

  SizeRange &range;
  const frontend::Model &model;
  frontend::ImportOptions options;
  const TensorMap &constants;
  runtime::Reference reference;
  runtime::InputHints hints;
  int64_t largest = std::min(range.most, range.least + kLargestTrial);
};

bundle::Variant Trial::variantOf(int64_t size) {
  options.dims[range.name] = {size};
  frontend::InputShapes shapes = frontend::resolveInputShapes(model, options).front();
  bundle::Variant variant{.dims = shapes.dims, .inputs = *inputsOf(model)};
  std::erase_if(variant.inputs, [&](const auto &input) { return constants.contains(input.name); });
  for (bundle::TensorInfo &input : variant.inputs)
    input.shape = shapes.byInput.at(input.name);
  return variant;
}

Failure Trial::findAxes() {
  using enum runtime::SampleStyle;
  TensorMap small = draw(range.least, Suggested), large = draw(largest, Suggested);
  auto find = [&](const TensorMap &first, const TensorMap &second, auto &axes) -> Failure {
    for (const auto &[name, tensor] : first) {
      const bundle::Shape &from = tensor.shape(), &to = second.at(name).shape();
      if (from.size() != to.size())
        return std::format("the rank of {} changes with it", quote(name));
      for (int64_t axis : llvm::seq<int64_t>(std::ssize(from))) {
        if (from[axis] == range.least && to[axis] == largest)
          axes[name].push_back(axis);
        else if (from[axis] != to[axis])
          return std::format("a size of {} follows it, but is not the same", quote(name));
      }
    }
    return std::nullopt;
  };
  Failure failure = find(small, large, range.inputAxes);
  if (!failure && range.inputAxes.empty())
    return "no input has it";
  return failure ? failure : find(reference.run(small), reference.run(large), range.outputAxes);
}

Failure Trial::compare(int64_t size, const bundle::Variant &variant, const TensorMap &inputs) {
  throwIfInterrupted();
  std::vector<runtime::Share> shares;
  for (int64_t first = 0; first < size; first += variant.dims.at(range.name))
    shares.push_back({&variant, first});
  TensorMap own = reference.run(inputs), fitted;
  try {
    fitted = runShares(shares, {&range, 1}, inputs, [&](const auto &, const TensorMap &part) {
               return runtime::RunResult{reference.run(part)};
             }).outputs;
  } catch (const InputError &error) {
    return std::format("the model fails on padded inputs ({})", error.what());
  }
  for (const auto &[name, output] : own)
    if (!agree(output, fitted.at(name)))
      return std::format("padding changes the output {}", quote(name));
  return std::nullopt;
}

Failure Trial::compare() {
  using enum runtime::SampleStyle;
  int64_t top = range.splits ? std::min(largest, range.least + 4) : largest;
  int64_t middle = (range.least + top) / 2;
  std::vector<std::pair<int64_t, int64_t>> cases = {
      {range.least, top}, {middle, top}, {middle, middle + 1}};
  if (range.splits)
    cases.insert(cases.end(), {{top, range.least}, {top, top - 1}});
  for (auto [size, fitted] : cases)
    for (runtime::SampleStyle style : {Suggested, Varied, Cautious}) {
      TensorMap inputs = draw(size, style);
      if (style == Cautious)
        makeNegative(inputs);
      if (Failure failure = compare(size, variantOf(fitted), inputs))
        return failure;
    }
  return std::nullopt;
}

} // namespace

Failure tryPadding(SizeRange &range, bool maySplit, const frontend::Model &model,
                   const frontend::ImportOptions &options, const TensorMap &constants) {
  Trial trial(range, model, options, constants);
  if (Failure failure = trial.findAxes())
    return failure;
  auto isOneAxis = [](const auto &axes) { return axes.second.size() == 1; };
  range.splits = maySplit && llvm::all_of(range.inputAxes, isOneAxis) &&
                 llvm::all_of(range.outputAxes, isOneAxis);
  if (range.splits && !trial.compare())
    return std::nullopt;
  range.splits = false;
  Failure withZeros = trial.compare();
  // A mask stands beside what it masks.
  if (!withZeros || range.inputAxes.size() == 1)
    return withZeros;
  for (const auto &[name, axes] : range.inputAxes)
    for (double value : kPadValues)
      if (range.padding = {{name, value}}; !trial.compare())
        return std::nullopt;
  return withZeros;
}

} // namespace deploy
