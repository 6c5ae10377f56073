// Runs a decoder: cuts tokens into the steps that its bundle has, and keeps the conversation.

#include "runtime/Generator.h"

#include "runtime/Executor.h"
#include "runtime/Stopwatch.h"
#include "support/Text.h"
#include "xdna/array/Costs.h"

#include <algorithm>
#include <mutex>

namespace deploy::runtime {

using bundle::kTokensInput;
using bundle::Variant;

namespace {

/// The exporters' name for the mask of an encoder's tokens.
constexpr const char *kMaskInput = "attention_mask";

struct Piece {
  const Variant *variant;
  int64_t tokens;
  double estimateUs;
};

Piece pieceOf(const Variant &variant) {
  Piece piece{&variant,
              std::ranges::find(variant.inputs, kTokensInput, &TensorInfo::name)->shape[1],
              xdna::kTypicalCosts.launchMicroseconds};
  for (const bundle::Step &step : variant.steps)
    if (const auto *npu = std::get_if<bundle::NpuStep>(&step))
      for (const bundle::Stream &stream : npu->streams)
        for (const bundle::Layer &layer : stream.layers)
          piece.estimateUs += layer.estimateUs;
  return piece;
}

/// The time of the fastest way through `count` tokens, and its first piece. A piece may have more
/// tokens than are left, but no more than there is `room` for.
std::pair<double, const Piece *> plan(std::span<const Piece> pieces, int64_t count, int64_t room) {
  const Piece &largest = pieces.back();
  if (count == 0 || pieces.size() == 1)
    return {double(count) * largest.estimateUs, &largest};
  int64_t whole = count / largest.tokens, done = whole * largest.tokens;
  auto rest = plan(pieces.first(pieces.size() - 1), count - done, room - done);
  if (largest.tokens <= room - done && largest.estimateUs < rest.first)
    rest = {largest.estimateUs, &largest};
  return {double(whole) * largest.estimateUs + rest.first, whole > 0 ? &largest : rest.second};
}

void add(RunStatistics &sum, const RunStatistics &run) {
  sum.dispatches += run.dispatches;
  sum.isEstimate = run.isEstimate;
  sum.deviceUs += run.deviceUs;
  sum.cpuUs += run.cpuUs;
  sum.hostUs += run.hostUs;
}

const bundle::Manifest &requireDecoder(const bundle::Bundle &bundle) {
  if (!bundle.manifest().decoding)
    throw InputError("{} is no decoder's bundle; compile the model with --context", bundle.name());
  return bundle.manifest();
}

/// Integers [1, length] or [length] become [1, size].
Tensor padded(const Tensor &given, const TensorInfo &wanted) {
  if (given.size() == 0)
    throw InputError("the encoder's input {} is empty", quote(wanted.name));
  if (given.shape().empty() || given.shape().back() != int64_t(given.size()))
    throw InputError("the encoder takes one sequence, but {} has the shape {}", quote(wanted.name),
                     bundle::formatShape(given.shape()));
  Tensor result(ElementType::Int64, wanted.shape);
  if (given.size() > result.size())
    throw InputError("the encoder takes up to {} tokens, not {}", result.size(), given.size());
  const Tensor integers = given.convert(ElementType::Int64);
  std::ranges::copy(integers.values<int64_t>(), result.values<int64_t>().begin());
  return result;
}

} // namespace

struct __attribute__((visibility("hidden"))) Generator::Impl {
  Impl(const bundle::Bundle &bundle, const Device &device)
      : manifest(requireDecoder(bundle)), decoding(*manifest.decoding), device(device),
        executor(bundle, device), isEncoded(!decoding.hasEncoder) {
    for (const Variant &step :
         std::span(manifest.variants).first(manifest.variants.size() - decoding.hasEncoder))
      pieces.push_back(pieceOf(step));
    vocabulary = int64_t(bundle::elementCount(manifest.variants.front().outputs.front().shape));
  }

  void checkTokens(std::span<const int64_t> tokens) const;
  void checkRoom(size_t count) const;
  RunResult runStep(const Piece &piece, std::span<const int64_t> tokens, int64_t position);
  Tensor advance(std::span<const int64_t> tokens);
  void truncate(size_t length) {
    conversation.resize(length);
    cached = std::min(cached, length);
    ++revision;
  }

  const bundle::Manifest manifest;
  const bundle::Decoding &decoding;
  Device device;
  Executor executor;
  std::vector<Piece> pieces;
  int64_t vocabulary = 0;

  mutable std::mutex mutex;
  std::vector<int64_t> conversation;
  /// How many of those tokens the device's cache holds. The last that was drawn waits for the next
  /// step.
  size_t cached = 0;
  /// The rows of the cache from here on hold zeros.
  int64_t written = 0;
  uint64_t revision = 0;
  bool isEncoded;
  /// What each step takes from the encoder's inputs.
  TensorMap encoded;
  RunStatistics statistics;
};

void Generator::Impl::checkTokens(std::span<const int64_t> tokens) const {
  for (int64_t token : tokens)
    if (token < 0 || token >= vocabulary)
      throw InputError("the token {} is outside the vocabulary, which has 0 to {}", token,
                       vocabulary - 1);
}

void Generator::Impl::checkRoom(size_t count) const {
  if (std::cmp_greater(conversation.size() + count, decoding.context))
    throw InputError(
        "the context is full: it holds {} of {} tokens, and has no room for {} more; rewind "
        "or reset it, or compile the model with a larger --context",
        conversation.size(), decoding.context, count);
}

/// Tokens that pad a piece, or that were taken back, leave rows in the cache. No query sees them,
/// but they would share a bfp16 exponent with those before them, and so change the last bits.
RunResult Generator::Impl::runStep(const Piece &piece, std::span<const int64_t> tokens,
                                   int64_t position) {
  int64_t end = position + piece.tokens;
  for (const bundle::Binding &state : piece.variant->state)
    if (end < written && state.tensor.name.ends_with(bundle::kCacheSuffix))
      executor.clearRows(state, end, written);
  written = end;
  std::vector<int64_t> all(tokens.begin(), tokens.end());
  all.resize(piece.tokens, tokens.back());
  TensorMap inputs = encoded;
  inputs[kTokensInput] = Tensor::of({1, piece.tokens}, all);
  inputs[bundle::kPastLengthInput] = Tensor::of({}, std::vector{position});
  return executor.run(*piece.variant, inputs);
}

/// The last token takes a step of its own, which alone computes logits.
Tensor Generator::Impl::advance(std::span<const int64_t> tokens) {
  Stopwatch wall;
  std::vector<int64_t> due(conversation.begin() + std::ptrdiff_t(cached), conversation.end());
  due.insert(due.end(), tokens.begin(), tokens.end());
  RunStatistics sum;
  RunResult result;
  auto position = int64_t(cached);
  for (std::span<const int64_t> left = due; !left.empty();) {
    int64_t before = std::ssize(left) - 1;
    const Piece &piece =
        before == 0 ? pieces.front() : *plan(pieces, before, decoding.context - position).second;
    int64_t count = std::clamp<int64_t>(before, 1, piece.tokens);
    result = runStep(piece, left.first(count), position);
    add(sum, result.statistics);
    left = left.subspan(count);
    position += count;
  }
  Tensor logits =
      result.outputs.begin()->second.convert(ElementType::Float32).reshape({vocabulary});
  conversation.insert(conversation.end(), tokens.begin(), tokens.end());
  cached = conversation.size();
  statistics = sum;
  statistics.wallUs = wall.microseconds();
  return logits;
}

Generator::Generator(const std::filesystem::path &bundle, const Device &device)
    : Generator(bundle::Bundle(bundle), device) {}

Generator::Generator(const bundle::Bundle &bundle, const Device &device)
    : impl(std::make_shared<Impl>(bundle, device)) {}

const Device &Generator::device() const { return impl->device; }
const bundle::Decoding &Generator::decoding() const { return impl->decoding; }
int64_t Generator::vocabulary() const { return impl->vocabulary; }

std::vector<TensorInfo> Generator::encoderInputs() const {
  return decoding().hasEncoder ? impl->manifest.variants.back().inputs : std::vector<TensorInfo>();
}

void Generator::encode(const TensorMap &given) {
  if (!decoding().hasEncoder)
    throw InputError("this model has no encoder; feed it its tokens");
  const std::vector<TensorInfo> wanted = encoderInputs();
  TensorMap inputs = given;
  if (auto tokens = given.find(kTokensInput);
      tokens != given.end() &&
      std::ranges::find(wanted, kMaskInput, &TensorInfo::name) != wanted.end()) {
    inputs.try_emplace(kMaskInput, Tensor::of({int64_t(tokens->second.size())},
                                              std::vector<int64_t>(tokens->second.size(), 1)));
    for (const TensorInfo &info : wanted)
      if (info.name == kTokensInput || info.name == kMaskInput)
        inputs[info.name] = padded(inputs[info.name], info);
    const Tensor &all = inputs[kTokensInput];
    impl->checkTokens(all.values<int64_t>());
  }
  bundle::Manifest encoder{.variants = {{.inputs = wanted}}};
  selectVariant(encoder, inputs);

  std::scoped_lock lock(impl->mutex);
  const Variant &variant = impl->manifest.variants.back();
  try {
    impl->statistics = impl->executor.run(variant, inputs).statistics;
  } catch (const InputError &) {
    throw;
  } catch (...) {
    // The dispatch may have replaced some of what was encoded before.
    impl->isEncoded = false;
    throw;
  }
  impl->isEncoded = true;
  if (inputs.contains(kMaskInput))
    impl->encoded[bundle::kEncoderMaskInput] = inputs[kMaskInput].toHost();
  impl->truncate(0);
}

static void checkPrompt(std::span<const int64_t> tokens, bool isEncoded) {
  if (tokens.empty())
    throw InputError("the prompt is empty; give at least one token");
  if (!isEncoded)
    throw InputError("this model has an encoder; give that its input first, with encode");
}

Tensor Generator::feed(std::span<const int64_t> tokens) {
  std::scoped_lock lock(impl->mutex);
  checkPrompt(tokens, impl->isEncoded);
  impl->checkTokens(tokens);
  impl->checkRoom(tokens.size());
  Tensor logits = impl->advance(tokens);
  ++impl->revision;
  return logits;
}

Generator::Stream Generator::generate(std::span<const int64_t> prompt,
                                      const GenerateOptions &options) {
  if (options.maxTokens.value_or(0) < 0)
    throw InputError("the most tokens to generate must be 0 or more, not {}",
                     options.maxTokens.value_or(0));
  impl->checkTokens(options.suppressed);
  Stream stream(impl, options);
  stream.logits = feed(prompt);
  std::scoped_lock lock(impl->mutex);
  stream.revision = impl->revision;
  return stream;
}

void Generator::rewind(int64_t count) {
  std::scoped_lock lock(impl->mutex);
  if (count < 0 || count > std::ssize(impl->conversation))
    throw InputError("cannot rewind {} tokens, since the conversation has {}", count,
                     impl->conversation.size());
  impl->truncate(impl->conversation.size() - count);
}

void Generator::reset() {
  std::scoped_lock lock(impl->mutex);
  impl->truncate(0);
}

std::vector<int64_t> Generator::tokens() const {
  std::scoped_lock lock(impl->mutex);
  return impl->conversation;
}

RunStatistics Generator::statistics() const {
  std::scoped_lock lock(impl->mutex);
  return impl->statistics;
}

Generator::Stream::Stream(std::shared_ptr<Impl> impl, GenerateOptions options)
    : impl(std::move(impl)), options(std::move(options)), sampler(this->options.sampling) {}

std::optional<int64_t> Generator::Stream::next() {
  std::scoped_lock lock(impl->mutex);
  if (options.maxTokens == 0)
    return std::nullopt;
  if (revision != impl->revision)
    throw InputError("the conversation has changed since this generation began");
  if (!logits)
    logits = impl->advance({});
  std::span<float> scores = logits->values<float>();
  for (int64_t token : options.suppressed)
    scores[token] = -std::numeric_limits<float>::infinity();
  int64_t token = sampler.draw(scores);
  if (std::ranges::count(options.endTokens.value_or(impl->decoding.endTokens), token) != 0) {
    options.maxTokens = 0;
    return std::nullopt;
  }
  impl->checkRoom(1);
  impl->conversation.push_back(token);
  revision = ++impl->revision;
  logits.reset();
  if (options.maxTokens)
    --*options.maxTokens;
  return token;
}

} // namespace deploy::runtime
