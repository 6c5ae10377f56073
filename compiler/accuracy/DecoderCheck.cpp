// The check of a decoder's bundle: a prompt and then single tokens, against the whole text at once.

#include "compiler/accuracy/DecoderCheck.h"

#include "frontend/Inputs.h"
#include "frontend/decoder/Exports.h"
#include "runtime/Generator.h"
#include "runtime/check/Reference.h"
#include "runtime/check/SampleInputs.h"
#include "runtime/check/TensorFiles.h"
#include "support/Text.h"

#include <numeric>

namespace deploy {
namespace {

using bundle::kTokensInput;
using runtime::ElementType;
using runtime::Tensor;
using runtime::TensorMap;

/// The positions whose logits are compared.
constexpr int64_t kSteps = 8;
constexpr const char *kDecoderTokens = "decoder_input_ids", *kMask = "attention_mask";

/// What the check runs on.
struct Text {
  TensorMap encoderInputs;
  std::vector<int64_t> tokens;
  bool isGiven = false;
};

TensorMap givenTensors(const runtime::CheckOptions &options) {
  TensorMap tensors = options.tensors.value_or(TensorMap());
  std::vector<runtime::NamedTensor> named = runtime::readTensorFiles(options.inputs);
  for (auto &[name, tensor] : named)
    tensors[name] = std::move(tensor);
  return tensors;
}

std::vector<int64_t> randomTokens(int64_t count, int64_t vocabulary, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<int64_t> tokens(count);
  std::ranges::generate(tokens, [&] { return int64_t(random() % vocabulary); });
  return tokens;
}

/// A random prompt is long enough for each of the bundle's steps to take a part.
Text chooseText(const runtime::Generator &generator, const bundle::Manifest &manifest,
                const runtime::CheckOptions &options) {
  const bundle::Decoding &decoding = generator.decoding();
  TensorMap given = givenTensors(options);
  Text text;
  if (auto tokens = given.extract(decoding.hasEncoder ? kDecoderTokens : kTokensInput)) {
    const Tensor integers = tokens.mapped().convert(ElementType::Int64);
    text.tokens.assign(integers.values<int64_t>().begin(), integers.values<int64_t>().end());
    text.isGiven = true;
  } else if (!given.empty() && !decoding.hasEncoder) {
    throw InputError("a decoder's check takes a text as {}, but the given inputs are {}",
                     kTokensInput, joinWithCommas(std::views::keys(given), quote));
  } else {
    int64_t length = 0;
    for (const bundle::Variant &variant : manifest.variants)
      length += variant.dims.contains("tokens") ? variant.dims.at("tokens") : 0;
    text.tokens = randomTokens(std::clamp<int64_t>(decoding.context - kSteps, 1, length),
                               generator.vocabulary(), options.seed);
    text.tokens.front() = decoding.startToken.value_or(text.tokens.front());
  }
  if (!decoding.hasEncoder)
    return text;
  text.encoderInputs = given;
  if (given.empty()) {
    text.encoderInputs =
        sampleInputs(generator.encoderInputs(), {}, runtime::SampleStyle::Sound, options.seed);
    if (auto tokens = text.encoderInputs.find(kTokensInput); tokens != text.encoderInputs.end()) {
      auto length = int64_t(tokens->second.size() + 1) / 2;
      text.encoderInputs = {
          {kTokensInput,
           Tensor::of({1, length}, randomTokens(length, generator.vocabulary(), options.seed))}};
    }
  }
  return text;
}

/// The logits of the text's last positions. A text that was not given grows by the likeliest
/// tokens.
Tensor runBundle(runtime::Generator &generator, Text &text, runtime::RunStatistics &statistics,
                 const ProgressSpan &progress) {
  if (generator.decoding().hasEncoder)
    generator.encode(text.encoderInputs);
  int64_t steps =
      std::min(kSteps, text.isGiven ? std::ssize(text.tokens)
                                    : generator.decoding().context - std::ssize(text.tokens) + 1);
  size_t prompt =
      text.isGiven ? text.tokens.size() - std::max<int64_t>(steps - 1, 0) : text.tokens.size();
  Tensor last = generator.feed(std::span(text.tokens).first(prompt));
  std::vector<float> all;
  for (int64_t step = 1;; ++step) {
    std::span<const float> logits = std::as_const(last).values<float>();
    all.insert(all.end(), logits.begin(), logits.end());
    statistics = generator.statistics();
    if (step == steps)
      return Tensor::of({steps, generator.vocabulary()}, all);
    progress.report(double(step) / double(steps));
    if (!text.isGiven)
      text.tokens.push_back(std::ranges::max_element(logits) - logits.begin());
    last = generator.feed(std::span(text.tokens).subspan(prompt + step - 1, 1));
  }
}

Tensor filledRow(size_t length, int64_t step) {
  std::vector<int64_t> values(length, 1);
  if (step != 0)
    std::iota(values.begin(), values.end(), 0);
  return Tensor::of({1, int64_t(length)}, values);
}

/// With no past, of which a file may leave even the head's size open.
TensorMap emptyPasts(const ModelSource &source, const bundle::Manifest &manifest) {
  frontend::Model model =
      source.bytes ? frontend::parseModel(*source.bytes, absolute(source.path).parent_path())
                   : frontend::loadModel(source.path);
  const std::vector<bundle::Binding> &caches = manifest.variants.front().state;
  TensorMap pasts;
  for (const onnx::ValueInfoProto &input : model.proto.graph().input()) {
    const auto &sizes = input.type().tensor_type().shape().dim();
    if (frontend::mayBeCache(input))
      pasts[input.name()] =
          Tensor(ElementType::Float32, {1, sizes[1].dim_value(), 0,
                                        sizes[3].dim_value() > 0 || caches.empty()
                                            ? sizes[3].dim_value()
                                            : caches.front().tensor.shape.back() / 2});
  }
  return pasts;
}

/// The logits of all the text's positions.
Tensor runReference(ModelSource source, const bundle::Manifest &manifest, const Text &text) {
  TensorMap inputs;
  if (manifest.decoding->hasEncoder) {
    TensorMap given = text.encoderInputs;
    if (auto tokens = given.find(kTokensInput); tokens != given.end()) {
      given.try_emplace(kMask, filledRow(tokens->second.size(), 0));
      for (Tensor &row : std::views::values(given))
        row = row.reshape({1, int64_t(row.size())});
      inputs[bundle::kEncoderMaskInput] = given[kMask];
    }
    std::optional<std::filesystem::path> encoder =
        frontend::pathOfPart(source.path, "encoder_model");
    inputs["encoder_hidden_states"] =
        runtime::Reference(encoder.value_or(source.path)).run(given).begin()->second;
    if (source.path.filename().string().find("with_past") != std::string::npos)
      source = {frontend::pathOfPart(source.path, "decoder_model").value_or(source.path)};
  }
  inputs.merge(emptyPasts(source, manifest));
  auto length = int64_t(text.tokens.size());
  inputs[kTokensInput] = Tensor::of({1, length}, text.tokens);
  inputs[kMask] = filledRow(length, 0);
  inputs["position_ids"] = filledRow(length, 1);
  inputs["cache_position"] = filledRow(length, 1).reshape({length});
  inputs[frontend::kBranchInput] = Tensor(ElementType::Bool, {1});
  TensorMap outputs = runtime::Reference(source.path, {.bytes = source.bytes}).run(inputs);
  return outputs.at(manifest.variants.front().outputs.front().name).convert(ElementType::Float32);
}

double logSumExp(std::span<const float> logits) {
  double top = std::ranges::max(logits), total = 0;
  for (float logit : logits)
    total += std::exp(logit - top);
  return top + std::log(total);
}

runtime::TokenAgreement compareTokens(const Tensor &actual, const Tensor &expected) {
  runtime::TokenAgreement agreement{int(actual.shape()[0])};
  size_t size = actual.shape()[1];
  for (int position = 0; position < agreement.positions; ++position) {
    std::span ours = actual.values<float>().subspan(position * size, size);
    std::span theirs = expected.values<float>().subspan(position * size, size);
    agreement.agreeing += int(std::ranges::max_element(ours) - ours.begin() ==
                              std::ranges::max_element(theirs) - theirs.begin());
    double ourTotal = logSumExp(ours), theirTotal = logSumExp(theirs);
    for (auto [our, their] : llvm::zip_equal(ours, theirs))
      if (double share = std::exp(their - theirTotal); share > 0)
        agreement.meanKl += share * (their - theirTotal - our + ourTotal) / agreement.positions;
  }
  agreement.meanKl = std::max(agreement.meanKl, 0.0);
  return agreement;
}

} // namespace

runtime::CheckResult checkDecoder(const ModelSource &source, const bundle::Bundle &bundle,
                                  const runtime::CheckOptions &options, const ProgressSpan &job) {
  const bundle::Manifest &manifest = bundle.manifest();
  runtime::Device device = options.chosenDevice();
  runtime::OutputErrors errors;
  Text text;
  Tensor actual;
  {
    ProgressSpan running = job.part(0, 0.8, "running the bundle");
    running.report();
    runtime::Generator generator(bundle, device);
    text = chooseText(generator, manifest, options);
    actual = runBundle(generator, text, errors.statistics, running);
  }
  job.part(0.8, 1, "running ONNX Runtime").report();
  const Tensor all = runReference(source, manifest, text);
  if (all.size() != text.tokens.size() * actual.shape()[1])
    throw InputError(
        "there is no reference to check against: the model gives no logits for each token");
  Tensor expected(actual.type(), actual.shape(), all.bytes().last(actual.bytes().size()));

  int64_t steps = actual.shape()[0];
  errors.inputs = std::format(
      "a {} prompt of {} tokens and {} more, of which the last took that time",
      text.isGiven ? "given" : "random", std::ssize(text.tokens) - steps + 1, steps - 1);
  errors.outputs = {
      compare(manifest.variants.front().outputs.front().name, actual, expected, options.tolerance)};
  errors.tokens = compareTokens(actual, expected);
  return {device.name(), options.tolerance, {errors}};
}

} // namespace deploy
