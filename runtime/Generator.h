// Runs a decoder that was compiled with a context: a conversation of tokens, which a cache on the
// device follows.
#pragma once

#include "runtime/Sampler.h"
#include "runtime/Session.h"

#include <iterator>

namespace deploy::runtime {

struct GenerateOptions {
  Sampling sampling;
  /// The most tokens to add. By default only an end token stops it.
  std::optional<int64_t> maxTokens;
  /// In place of the model's.
  std::optional<std::vector<int64_t>> endTokens;
  /// Tokens that are never chosen.
  std::vector<int64_t> suppressed;
};

/// Any thread may call a generator; its calls take turns. Each throws InputError or DeviceError,
/// and then leaves the conversation as it was.
class Generator {
  struct Impl;

public:
  /// The tokens that follow a prompt, each computed when it is asked for. A range-based for loop
  /// takes them. Each becomes part of the conversation, but an end token is neither given nor
  /// added.
  class Stream {
  public:
    /// Nothing after the last. Throws InputError if the context is full, or if another call has
    /// changed the conversation since.
    std::optional<int64_t> next();

    struct Iterator {
      int64_t operator*() const { return token.value_or(0); }
      Iterator &operator++() {
        token = stream->next();
        return *this;
      }
      bool operator==(std::default_sentinel_t) const { return !token; }

      Stream *stream;
      std::optional<int64_t> token;
    };
    Iterator begin() { return {this, next()}; }
    static std::default_sentinel_t end() { return {}; }

  private:
    friend class Generator;
    Stream(std::shared_ptr<Impl> impl, GenerateOptions options);

    std::shared_ptr<Impl> impl;
    GenerateOptions options;
    Sampler sampler;
    /// Those for the next token, if they have been computed.
    std::optional<Tensor> logits;
    uint64_t revision = 0;
  };

  /// Loads the bundle, and sends its weights to the device.
  explicit Generator(const std::filesystem::path &bundle, const Device &device = Device::open());
  explicit Generator(const bundle::Bundle &bundle, const Device &device = Device::open());
  Generator(Generator &&) noexcept = default;
  Generator &operator=(Generator &&) noexcept = default;
  ~Generator() = default;

  const Device &device() const;
  /// The size of the context, and the model's own tokens.
  const bundle::Decoding &decoding() const;
  int64_t vocabulary() const;
  /// The inputs of the model's encoder. None if it has none.
  std::vector<TensorInfo> encoderInputs() const;

  /// Runs the encoder, and begins a new conversation about its input. Tokens may be fewer than it
  /// takes, and their mask may be left out.
  void encode(const TensorMap &inputs);

  /// Adds tokens to the conversation, and returns the logits of the next, as float32 [vocabulary].
  Tensor feed(std::span<const int64_t> tokens);
  /// Feeds the prompt at once.
  Stream generate(std::span<const int64_t> prompt, const GenerateOptions &options = {});

  /// Takes the last `count` tokens back. That takes no dispatch.
  void rewind(int64_t count);
  /// Takes all back. What was encoded stays.
  void reset();

  /// The conversation.
  std::vector<int64_t> tokens() const;
  /// Of the latest feed or encoding, or of the latest token that took a step.
  RunStatistics statistics() const;

private:
  std::shared_ptr<Impl> impl;
};

} // namespace deploy::runtime
