// Chooses a language model's next token from its logits.

#include "runtime/Sampler.h"

#include "support/Error.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace deploy::runtime {

Sampler::Sampler(const Sampling &sampling) : sampling(sampling), random(sampling.seed) {
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0)
    throw InputError("the temperature must be 0 or more, not {}", sampling.temperature);
  if (sampling.topK < 0)
    throw InputError("top-k must be 0 or more, not {}", sampling.topK);
  if (std::isnan(sampling.topP) || sampling.topP <= 0 || sampling.topP > 1)
    throw InputError("top-p must be above 0 and at most 1, not {}", sampling.topP);
}

int64_t Sampler::draw(std::span<const float> logits) {
  int64_t best = -1;
  for (int64_t token = 0; token < std::ssize(logits); ++token)
    if (std::isfinite(logits[token]) && (best < 0 || logits[token] > logits[best]))
      best = token;
  if (best < 0)
    throw InputError("no token can be chosen, since no logit is a finite number");
  if (sampling.temperature == 0)
    return best;

  // What lies this far below the best is less likely than a draw has bits to show.
  constexpr double kNegligible = -40;
  struct Candidate {
    double weight;
    int64_t token;
  };
  std::vector<Candidate> candidates;
  for (int64_t token = 0; token < std::ssize(logits); ++token)
    if (double power = (double(logits[token]) - logits[best]) / sampling.temperature;
        power > kNegligible && power <= 0)
      candidates.push_back({std::exp(power), token});
  auto isLikelier = [](const Candidate &lhs, const Candidate &rhs) {
    return lhs.weight != rhs.weight ? lhs.weight > rhs.weight : lhs.token < rhs.token;
  };
  auto kept =
      sampling.topK == 0 ? std::ssize(candidates) : std::min(sampling.topK, std::ssize(candidates));
  if (kept < std::ssize(candidates) || sampling.topP < 1)
    std::ranges::partial_sort(candidates, candidates.begin() + kept, isLikelier);
  candidates.resize(kept);

  double total = 0;
  for (Candidate &candidate : candidates)
    candidate.weight = total += candidate.weight;
  auto reaching = [&](double weight) {
    return *std::ranges::lower_bound(candidates, weight, {}, &Candidate::weight);
  };
  // The standard's distributions differ between libraries.
  double uniform = std::ldexp(double(random() >> 11), -53);
  return reaching(uniform * reaching(sampling.topP * total).weight).token;
}

} // namespace deploy::runtime
