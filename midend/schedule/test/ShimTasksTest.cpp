// Shim tasks must visit exactly the words of the moves that they cover, in order.

#include "midend/schedule/ShimTasks.h"

#include "midend/array/Fabric.h"
#include "midend/tiling/test/Words.h"

#include <gtest/gtest.h>

#include <random>

using namespace deploy;
using namespace deploy::array;

namespace {

constexpr xdna::TileKind kShim = xdna::TileKind::Shim;

using Word = std::pair<Buffer, int64_t>;

/// What the DMA does with a descriptor in one run of its task.
void appendRun(std::vector<Word> &words, DescriptorAttr attribute, int64_t run) {
  xdna::Descriptor descriptor = attribute.toHardware(kShim);
  ASSERT_EQ(whyNotEncodable(kShim, descriptor), std::nullopt);
  int64_t start = int64_t(descriptor.address / xdna::kWordBytes) +
                  run % descriptor.iteration.size * descriptor.iteration.stepWords;
  for (int64_t index = 0; index < descriptor.lengthWords; ++index) {
    int64_t word = start, rest = index;
    for (xdna::Dimension dimension : descriptor.dimensions) {
      int64_t size = dimension.size == 0 ? INT64_MAX : dimension.size;
      word += rest % size * dimension.stepWords;
      rest /= size;
    }
    words.emplace_back(attribute.getBuffer().value_or(Buffer::State), word);
  }
}

class ShimTasks : public testing::Test {
protected:
  ShimTasks() { context.loadDialect<ArrayDialect>(); }

  int64_t oneOf(ArrayRef<int64_t> values) { return values[random() % values.size()]; }
  std::vector<Move> randomMoves();
  /// Gives the number of tasks.
  size_t checkCover(ArrayRef<Move> moves);

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  std::mt19937 random{1};
};

/// Some tensors take turns in two nested loops, as on a layer's stream.
std::vector<Move> ShimTasks::randomMoves() {
  std::vector<std::pair<Move, std::array<int64_t, 2>>> sources(oneOf({1, 1, 2, 3, 5}));
  for (auto &[move, steps] : sources) {
    move = {static_cast<Buffer>(random() % 3), Sweep::linear(100000, oneOf({1, 2, 8, 8, 1031})),
            /*dependent=*/random() % 4 == 0};
    for (int64_t walks = oneOf({0, 1, 2, 3}); walks > 0 && move.sweep.words() < 2000; --walks)
      move.sweep.repeat(oneOf({2, 3}), oneOf({1, 8, 16, 5000, 1 << 21}));
    for (int64_t &step : steps)
      step = oneOf({0, move.sweep.words(), 64, -8, 1 << 21});
  }
  std::vector<Move> moves;
  int64_t inners = oneOf({1, 2, 5, 70}), outers = oneOf({1, 3, 7});
  for (int64_t index = 0; index < inners * outers; ++index)
    for (const auto &[move, steps] : sources)
      moves.emplace_back(move).sweep.offset +=
          index % inners * steps[0] + index / inners * steps[1];
  return moves;
}

size_t ShimTasks::checkCover(ArrayRef<Move> moves) {
  std::vector<Word> wanted, visited;
  std::vector<bool> isDependent;
  for (const Move &move : moves) {
    for (int64_t word : wordsOf(move.sweep))
      wanted.emplace_back(move.buffer, word);
    isDependent.resize(wanted.size(), move.dependent);
  }
  std::vector<ShimTask> tasks = coverWithTasks(&context, moves);
  for (const ShimTask &task : tasks) {
    EXPECT_EQ(task.firstWord, std::ssize(visited));
    EXPECT_LE(task.runs, int64_t{xdna::kMaxTaskRuns});
    EXPECT_LE(std::ssize(task.chain), fabric::kMaxShimChain);
    for (int64_t run = 0; run < task.runs; ++run)
      for (DescriptorAttr descriptor : task.chain)
        appendRun(visited, descriptor, run);
    auto end = isDependent.begin() + std::min(std::ssize(visited), std::ssize(wanted));
    EXPECT_EQ(task.dependent, std::find(isDependent.begin() + task.firstWord, end, true) != end);
  }
  EXPECT_TRUE(visited == wanted);
  return tasks.size();
}

TEST_F(ShimTasks, VisitExactlyTheWordsOfTheMoves) {
  for (int trial = 0; trial < 200; ++trial) {
    checkCover(randomMoves());
    ASSERT_FALSE(HasFailure()) << "trial " << trial;
  }
}

TEST_F(ShimTasks, OneTakesAllTilesOfAMatrix) {
  // 8 x 4 tiles of 8 rows and 16 words, from a matrix with 64 words in a row.
  llvm::SmallVector<Move> moves;
  for (int64_t tile = 0; tile < 32; ++tile)
    moves.push_back({Buffer::Inputs, {tile / 4 * 512 + tile % 4 * 16, {{16, 1}, {8, 64}}}});
  EXPECT_EQ(checkCover(moves), 1U);
}

TEST_F(ShimTasks, OneTakesTwoTensorsInTurn) {
  std::vector<Move> moves;
  for (int64_t step = 0; step < 50; ++step)
    for (Buffer buffer : {Buffer::Inputs, Buffer::Constants})
      moves.push_back({buffer, Sweep::linear(step * 32, 32)});
  EXPECT_EQ(checkCover(moves), 1U);
}

TEST_F(ShimTasks, RepeatsAreCutAtTheMostRuns) {
  EXPECT_EQ(checkCover(std::vector<Move>(600, {Buffer::Inputs, Sweep::linear(0, 4)})), 3U);
}

} // namespace
