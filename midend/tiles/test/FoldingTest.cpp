// The tasks of folded traffic must visit exactly its words, in order.

#include "midend/tiles/model/Folding.h"

#include "midend/tiles/test/Words.h"

#include <gtest/gtest.h>

#include <random>

using namespace deploy;
using namespace deploy::tile;

namespace {

constexpr TaskLimits kShim = {.longestChain = 4};

/// Unrolls traffic that has not been folded.
void appendWords(std::vector<int64_t> &words, const Traffic &traffic, Shape counters = {}) {
  for (const Transfer &transfer : traffic) {
    for (const Move &move : transfer.chain)
      for (int64_t word : wordsOf(move.sweep))
        words.push_back(
            std::inner_product(counters.begin(), counters.end(), move.steps.begin(), word));
    for (counters.push_back(0); counters.back() < transfer.count; ++counters.back())
      appendWords(words, transfer.body, counters);
    counters.pop_back();
  }
}

/// Gives the number of tasks.
int64_t checkFold(const Traffic &traffic, const TaskLimits &limits = kShim) {
  std::vector<int64_t> wanted, visited;
  appendWords(wanted, traffic);
  Traffic folded = fold(traffic, limits);
  int64_t tasks = 0, descriptors = 0;
  forEachTask(folded, limits, [&](const Transfer &task) {
    ++tasks;
    descriptors += std::ssize(task.chain);
    EXPECT_LE(task.period * task.repeats, limits.mostRuns);
    EXPECT_LE(task.period, limits.longestPeriod);
    EXPECT_LE(std::ssize(task.chain), limits.longestChain);
    for (const Move &move : task.chain)
      EXPECT_TRUE(move.sweep.fitTo(limits.kind) &&
                  (move.iteration == 0 || fitsStep(limits.kind, move.iteration)));
    for (int64_t run = 0; run < task.period * task.repeats; ++run)
      for (const Move &move : task.chain)
        for (int64_t word : wordsOf(move.sweep))
          visited.push_back(word + run % task.period * move.iteration);
  });
  EXPECT_TRUE(visited == wanted);
  EXPECT_EQ(descriptors, countDescriptors(folded, limits));
  return tasks;
}

Transfer moveOf(Sweep sweep, Shape steps) {
  return {.chain = {Move{nullptr, std::move(sweep), std::move(steps)}}};
}

Transfer loopOf(int64_t count, Traffic body) { return {.body = std::move(body), .count = count}; }

Traffic randomTraffic(std::mt19937 &random, size_t depth) {
  auto oneOf = [&](ArrayRef<int64_t> values) { return values[random() % values.size()]; };
  Traffic traffic;
  for (int64_t left = oneOf({1, 1, 1, 2, 3}); left > 0; --left) {
    if (depth < 3 && random() % 3 != 0) {
      traffic.push_back(loopOf(oneOf({2, 2, 3, 5, 9}), randomTraffic(random, depth + 1)));
      continue;
    }
    Sweep sweep = Sweep::linear(oneOf({0, 2, 8}), oneOf({1, 2, 8}));
    for (int64_t walks = oneOf({0, 0, 1, 2}); walks > 0; --walks)
      sweep.repeat(2, oneOf({8, 16, 5000}));
    Shape steps(depth);
    for (int64_t &step : steps)
      step = oneOf({0, 0, sweep.words(), 64, 128, 1 << 21});
    traffic.push_back(moveOf(sweep, steps));
  }
  return traffic;
}

TEST(Folding, KeepsEveryWordAndEveryLimit) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    Traffic traffic = randomTraffic(random, 0);
    checkFold(traffic);
    checkFold(traffic, {.longestChain = 3, .mostRuns = 7, .longestPeriod = 4});
    ASSERT_FALSE(HasFailure()) << "trial " << trial;
  }
}

TEST(Folding, OneTaskTakesAllTilesOfAMatrix) {
  // 8 x 4 tiles of 8 rows and 16 words, from a matrix with 64 words in a row.
  EXPECT_EQ(checkFold({loopOf(8, {loopOf(4, {moveOf({0, {{16, 1}, {8, 64}}}, {512, 16})})})}), 1);
}

TEST(Folding, OneTaskTakesTwoTensorsInTurn) {
  EXPECT_EQ(checkFold({loopOf(
                50, {moveOf(Sweep::linear(0, 32), {32}), moveOf(Sweep::linear(9000, 32), {32})})}),
            1);
}

TEST(Folding, RepeatsAreCutAtTheMostRuns) {
  EXPECT_EQ(checkFold({loopOf(600, {moveOf(Sweep::linear(0, 4), {0})})}), 3);
}

TEST(Folding, CountsTasksWithoutListingThem) {
  constexpr int64_t kSteps = int64_t{1} << 20;
  Traffic traffic = {loopOf(kSteps, {loopOf(kSteps, {moveOf(Sweep::linear(0, 4), {1 << 21, 0})})})};
  EXPECT_EQ(countDescriptors(fold(traffic, kShim), kShim), kSteps * kSteps / kShim.mostRuns);
}

} // namespace
