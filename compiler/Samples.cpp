// Gives each function the samples that its precision is chosen with.

#include "compiler/Samples.h"

#include "frontend/Part.h"
#include "midend/Passes.h"
#include "midend/nn/Constants.h"
#include "midend/nn/NnOps.h"
#include "runtime/Ranges.h"
#include "runtime/check/GivenInputs.h"
#include "runtime/check/ManifestOptions.h"
#include "runtime/check/Reference.h"
#include "support/Error.h"
#include "support/File.h"
#include "support/Interrupt.h"

namespace deploy {
namespace {

using bundle::NpuStep;
using bundle::TensorInfo;
using bundle::Variant;
using runtime::SampleStyle;
using runtime::Tensor;
using runtime::TensorMap;

/// With more than this in its inputs, a model is too large to be run on the host anyway.
constexpr size_t kMostElements = 1 << 25;
/// With more than this, it gets one sample, and none unless it has products enough to repay that.
constexpr size_t kManyElements = 1 << 22, kElementsPerProduct = 1 << 19;
constexpr size_t kMostGivenSamples = 4;
/// So that a position is not the first, where attention has nothing to weigh.
constexpr int64_t kEarlierRuns = 8;

std::vector<const NpuStep *> npuStepsOf(const Variant &variant) {
  std::vector<const NpuStep *> steps;
  for (const bundle::Step &step : variant.steps)
    if (const auto *npu = std::get_if<NpuStep>(&step))
      steps.push_back(npu);
  return steps;
}

/// Whether each input holds one value throughout, which says nothing of later runs.
bool isWarmUp(const TensorMap &inputs) {
  return llvm::all_of(std::views::values(inputs), [](const Tensor &input) {
    const Tensor numbers = input.convert(runtime::ElementType::Float64);
    return llvm::all_equal(numbers.values<double>());
  });
}

class Sampler {
public:
  explicit Sampler(const SampleSources &sources);

  /// The values of a variant's inputs, and of the arguments that could be computed from them.
  std::vector<TensorMap> samplesFor(size_t index, size_t products = 0);
  bool drawsLongText(size_t index) const;

private:
  TensorMap compute(const TensorMap &inputs);

  const SampleSources &sources;
  runtime::InputHints hints;
  std::vector<runtime::GivenInputs> given;
  std::optional<runtime::Reference> reference;
};

Sampler::Sampler(const SampleSources &sources) : sources(sources), hints(findHints(sources.model)) {
  bundle::Manifest manifest = sources.draft.manifest;
  hideState(manifest.variants, sources.draft.state);
  manifest.variants.erase(manifest.variants.begin(),
                          manifest.variants.begin() + std::ptrdiff_t(sources.firstVariant));
  given = runtime::readInputs(
      {manifest, runtime::optionOf(manifest, "graph_inputs"), sources.frozen}, sources.files);
  std::set<std::string> arguments;
  for (const Variant &variant : sources.draft.manifest.variants)
    for (const NpuStep *step : npuStepsOf(variant))
      for (const bundle::Binding &input : step->inputs)
        arguments.insert(input.tensor.name);
  // Without it, the arguments are drawn as inputs are.
  if (auto opened = openPart(sources.model, arguments, sources.frozen))
    reference.emplace(std::move(*opened));
}

/// Nothing if the inputs are not valid together.
TensorMap Sampler::compute(const TensorMap &inputs) try {
  return reference ? reference->run(inputs) : TensorMap();
} catch (const InputError &) {
  return {};
}

std::vector<TensorMap> Sampler::samplesFor(size_t index, size_t products) {
  const Variant &variant = sources.draft.manifest.variants[index];
  std::vector<TensorInfo> values = variant.inputs;
  size_t elements = 0;
  for (const NpuStep *step : npuStepsOf(variant))
    for (const bundle::Binding &input : step->inputs)
      if (llvm::none_of(values,
                        [&](const TensorInfo &known) { return known.name == input.tensor.name; }))
        values.push_back(input.tensor);
  for (const TensorInfo &value : values)
    elements += std::min(bundle::elementCount(value.shape), kMostElements + 1);
  if (elements > std::clamp(products * kElementsPerProduct, kManyElements, kMostElements))
    return {};

  // What is given or computed replaces what is drawn. The second sample is a first run.
  std::vector<TensorMap> samples;
  auto add = [&](SampleStyle style, TensorMap known) {
    throwIfInterrupted();
    if (elements > kManyElements && !samples.empty())
      return;
    bool isFirstRun = samples.size() == 1;
    for (const TensorInfo &input : variant.inputs)
      if (isFirstRun && sources.draft.state.contains(input.name))
        known[input.name] = Tensor(input.type, input.shape);
    known.merge(sampleInputs(values, hints, style, samples.size(), isFirstRun ? 0 : kEarlierRuns));
    for (const auto &[name, tensor] : compute(known))
      if (known.contains(name) && known[name].size() == tensor.size())
        known[name] = tensor;
    samples.push_back(std::move(known));
  };
  for (const runtime::GivenInputs &sample : given)
    if (sources.firstVariant + sample.variant == index && samples.size() < kMostGivenSamples)
      add(SampleStyle::Varied,
          runtime::inputsOf({&variant}, sources.draft.manifest.ranges, sample.tensors));
  if (!samples.empty())
    return samples;
  if (!isWarmUp(sources.seen))
    add(SampleStyle::Varied, sources.seen);
  for (SampleStyle style :
       {SampleStyle::Sound, SampleStyle::Suggested, SampleStyle::Varied, SampleStyle::Cautious})
    add(style, {});
  return samples;
}

bool Sampler::drawsLongText(size_t index) const {
  constexpr int64_t kManyTokens = 256;
  auto isGiven = [&](const runtime::GivenInputs &sample) {
    return sources.firstVariant + sample.variant == index;
  };
  auto isLongText = [&](const TensorInfo &input) {
    auto hint = hints.find(input.name);
    return hint != hints.end() && hint->second.indexBound && input.shape.size() == 2 &&
           input.shape.back() >= kManyTokens;
  };
  return llvm::none_of(given, isGiven) &&
         llvm::any_of(sources.draft.manifest.variants[index].inputs, isLongText);
}

mlir::Attribute toAttribute(mlir::Builder &builder, const Tensor &tensor) {
  auto floats = std::make_shared<const Tensor>(tensor.convert(runtime::ElementType::Float32));
  auto type = mlir::RankedTensorType::get({int64_t(floats->size())}, builder.getF32Type());
  return nn::makeElements(
      type, {reinterpret_cast<const char *>(floats->bytes().data()), floats->bytes().size()},
      floats);
}

} // namespace

runtime::InputHints findHints(const frontend::Model &model) {
  std::map<std::string, runtime::Initializer> initializers;
  for (const auto &[name, tensor] : model.initializers)
    initializers[name] = {tensor.shape, [&tensor]() -> std::optional<Tensor> {
                            auto type = bundle::typeFromOnnx(tensor.type);
                            if (!type)
                              return std::nullopt;
                            return Tensor(
                                *type, tensor.shape,
                                std::as_bytes(std::span(tensor.bytes.data(), tensor.bytes.size())));
                          }};
  return findInputHints(model.proto.graph(), std::move(initializers));
}

std::optional<runtime::Reference> openPart(const frontend::Model &model,
                                           const std::set<std::string> &values,
                                           const TensorMap &frozen) try {
  std::optional<frontend::Part> part = frontend::extractPart(model, values);
  if (!part)
    return std::nullopt;
  return runtime::Reference(
      std::move(part->proto), "samples",
      {.frozen = frozen,
       .dataFile = part->data.empty() ? "" : frontend::Part::kDataFile,
       .data = asBytes(std::string_view(part->data.data(), part->data.size()))});
} catch (const InputError &) {
  return std::nullopt; // ONNX Runtime lacks one of the ops.
}

std::optional<TensorMap> firstSample(const SampleSources &sources) {
  Sampler sampler(sources);
  const std::vector<Variant> &variants = sources.draft.manifest.variants;
  for (size_t index : llvm::reverse(llvm::seq(variants.size()))) {
    if (std::vector<TensorMap> samples = sampler.samplesFor(index); !samples.empty()) {
      TensorMap inputs;
      for (const TensorInfo &input : variants[index].inputs)
        inputs[input.name] = samples.front().at(input.name);
      return inputs;
    }
  }
  return std::nullopt;
}

void attachSamples(mlir::ModuleOp module, const SampleSources &sources) {
  mlir::Builder builder(module);
  Sampler sampler(sources);
  auto function = module.getOps<mlir::func::FuncOp>().begin();
  for (auto [index, variant] : llvm::enumerate(sources.draft.manifest.variants)) {
    std::vector<const NpuStep *> steps = npuStepsOf(variant);
    if (index < sources.firstVariant) {
      std::advance(function, steps.size());
      continue;
    }
    size_t products = 0;
    for (mlir::func::FuncOp each :
         llvm::make_range(function, std::next(function, std::ssize(steps))))
      products += llvm::count_if(each.getOps(), llvm::IsaPred<nn::ConvOp, nn::MatmulOp>);
    std::vector<TensorMap> samples =
        steps.empty() ? std::vector<TensorMap>() : sampler.samplesFor(index, products);
    for (const NpuStep *step : steps) {
      auto argumentsIn = [&](const TensorMap &sample) -> mlir::Attribute {
        return builder.getArrayAttr(
            llvm::map_to_vector(step->inputs, [&](const bundle::Binding &input) {
              return toAttribute(builder, sample.at(input.tensor.name));
            }));
      };
      if (sampler.drawsLongText(index))
        (*function)->setAttr(array::kLongTextAttribute, builder.getUnitAttr());
      (*function++)
          ->setAttr(array::kSamplesAttribute,
                    builder.getArrayAttr(llvm::map_to_vector(samples, argumentsIn)));
    }
  }
}

} // namespace deploy
