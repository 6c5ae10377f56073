// The placement of buffers by lifetime.

#include "midend/tiles/model/Arena.h"

#include <gtest/gtest.h>

#include <random>

using namespace deploy::tile;

namespace {

TEST(Arena, ReusesWhatIsDead) {
  Arena arena({10, 1000}, /*alignment=*/64);
  EXPECT_EQ(arena.allocate(100, {0, 1}), 64);
  EXPECT_EQ(arena.allocate(1, {1, 2}), 192);
  EXPECT_EQ(arena.allocate(129, {2, 3}), 256);
  EXPECT_EQ(arena.allocate(128, {2, 3}), 64);
  EXPECT_EQ(arena.peak(), 448);
}

TEST(Arena, RefusesWhatDoesNotFit) {
  Arena arena({0, 256}, /*alignment=*/64);
  arena.claim(64, 64, {});
  EXPECT_EQ(arena.allocate(129, {}), std::nullopt);
  EXPECT_EQ(arena.allocate(128, {}), 128);
}

TEST(Arena, KeepsLiveBuffersApart) {
  constexpr int64_t kBytes = 4096, kAlignment = 32;
  std::mt19937 random(1);
  Arena arena({0, kBytes}, kAlignment);
  std::vector<std::pair<Range, Lifetime>> placed;
  for (int64_t now = 0; now < 1000; ++now) {
    arena.advanceTo(now);
    Lifetime lifetime{now, now + int64_t(random() % 20)};
    int64_t bytes = 1 + int64_t(random() % 600);
    std::optional<int64_t> address = arena.allocate(bytes, lifetime);
    if (!address)
      continue;
    Range range{*address, *address + bytes};
    ASSERT_EQ(range.begin % kAlignment, 0);
    ASSERT_LE(range.end, kBytes);
    for (auto [otherRange, otherLifetime] : placed)
      ASSERT_FALSE(lifetime.overlaps(otherLifetime) && range.overlap(otherRange) > 0);
    placed.emplace_back(range, lifetime);
  }
  EXPECT_GT(placed.size(), 500U);
}

} // namespace
