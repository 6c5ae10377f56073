// Sweeps, and how they are fitted to descriptors.

#include "midend/tiles/test/Words.h"

#include <gmock/gmock.h>

using namespace deploy::tile;
using deploy::xdna::TileKind;
using testing::ElementsAre;
using Walk = Sweep::Walk;

namespace {

TEST(Sweep, JoinsWalksThatContinueEachOther) {
  Sweep sweep = Sweep::linear(5, 2);
  sweep.repeat(1, 77);
  sweep.repeat(2, 2);
  EXPECT_TRUE(sweep.isLinear());
  sweep.repeat(2, 10);
  EXPECT_THAT(sweep.walks, ElementsAre(Walk{4, 1}, Walk{2, 10}));
  EXPECT_THAT(wordsOf(sweep), ElementsAre(5, 6, 7, 8, 15, 16, 17, 18));
  EXPECT_EQ(sweep.words(), 8);
  EXPECT_EQ(sweep.end(), 19);
}

TEST(Sweep, SplitsALongInnerWalkByAFactor) {
  Sweep sweep{0, {{600, 1}, {3, 1000}}};
  Sweep fitted = sweep.fitTo(TileKind::Core).value_or(Sweep());
  EXPECT_THAT(fitted.walks, ElementsAre(Walk{200, 1}, Walk{3, 200}, Walk{3, 1000}));
  EXPECT_EQ(wordsOf(fitted), wordsOf(sweep));
}

TEST(Sweep, LetsOnlyTheOutermostWalkBeALargePrime) {
  EXPECT_TRUE((Sweep{0, {{3, 1}, {257, 4}}}.fitTo(TileKind::Core)));
  EXPECT_FALSE((Sweep{0, {{257, 1}, {3, 300}}}.fitTo(TileKind::Core)));
}

TEST(Sweep, KeepsToEachTilesLimits) {
  Sweep fourWalks{0, {{2, 1}, {2, 3}, {2, 7}, {2, 20}}};
  EXPECT_TRUE(fourWalks.fitTo(TileKind::Memory));
  EXPECT_FALSE(fourWalks.fitTo(TileKind::Shim));
  EXPECT_TRUE((Sweep{0, {{2, 8192}}}.fitTo(TileKind::Core)));
  EXPECT_FALSE((Sweep{0, {{2, 8193}}}.fitTo(TileKind::Core)));
  EXPECT_FALSE((Sweep{0, {{2, 0}}}.fitTo(TileKind::Shim)));
  EXPECT_FALSE(Sweep::linear(0, 16384).fitTo(TileKind::Core));
}

} // namespace
