// Chooses a language model's next token from its logits.
#pragma once

#include <cstdint>
#include <random>
#include <span>

namespace deploy::runtime {

struct Sampling {
  /// Divides the logits. With 0, the likeliest token is always taken.
  double temperature = 0;
  /// Only so many of the likeliest tokens may be drawn. 0 stands for all.
  int64_t topK = 0;
  /// Of those, only the fewest that have this share of their probability.
  double topP = 1;
  uint64_t seed = 0;
};

/// The same seed and logits give the same tokens on any host.
class Sampler {
public:
  /// Throws InputError for a setting that is out of range.
  explicit Sampler(const Sampling &sampling);

  /// Throws InputError unless some logit is a finite number.
  int64_t draw(std::span<const float> logits);

private:
  Sampling sampling;
  std::mt19937_64 random;
};

} // namespace deploy::runtime
