// Draws against the probabilities that each setting stands for.

#include "runtime/Sampler.h"

#include "support/Error.h"

#include <gmock/gmock.h>

#include <cmath>

namespace deploy::runtime {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

void expectShares(const Sampling &sampling, const std::vector<double> &expected) {
  constexpr int kDraws = 20000;
  const std::vector logits = {std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  Sampler sampler(sampling);
  std::vector<double> shares(logits.size());
  for (int draw = 0; draw < kDraws; ++draw)
    shares[sampler.draw(logits)] += 1.0 / kDraws;
  EXPECT_THAT(shares, Pointwise(DoubleNear(0.012), expected));
}

TEST(Sampler, TakesTheLikeliestAtZero) { expectShares({}, {0, 1, 0, 0}); }

TEST(Sampler, FollowsTheTemperature) {
  expectShares({.temperature = 1}, {0.1, 0.4, 0.2, 0.3});
  expectShares({.temperature = 0.5}, {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0});
}

TEST(Sampler, KeepsTheLikeliest) {
  expectShares({.temperature = 1, .topK = 2}, {0, 4 / 7.0, 0, 3 / 7.0});
  expectShares({.temperature = 1, .topP = 0.75}, {0, 4 / 9.0, 2 / 9.0, 3 / 9.0});
  expectShares({.temperature = 1, .topK = 3, .topP = 0.75}, {0, 4 / 7.0, 0, 3 / 7.0});
}

TEST(Sampler, PassesOverWhatIsNoNumber) {
  Sampler sampler({.temperature = 1});
  EXPECT_EQ(sampler.draw(std::vector<float>{NAN, -INFINITY, -1e30F}), 2);
  EXPECT_THROW(sampler.draw(std::vector<float>{NAN, -INFINITY}), InputError);
}

} // namespace
} // namespace deploy::runtime
