// kernel.rebase on the emulated core.
#include "backend/kernels/test/ScriptRunner.h"
#include "midend/kernel/Panels.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace deploy::backend {
namespace {

using kernel::kBlockSide;
using kernel::kMostFromBase;

/// f32 blocks, in which those of a column follow each other.
struct Matrix {
  Matrix(int64_t rows, int64_t columns)
      : rows(rows), columns(columns), values(size_t(rows * columns)) {}

  float &at(int64_t row, int64_t column) {
    return values[(column / kBlockSide * rows + row) * kBlockSide + column % kBlockSide];
  }

  int64_t rows, columns;
  std::vector<float> values;
};

class Rebase : public testing::Test {
protected:
  /// The sizes count blocks.
  void fill(int64_t rows, int64_t keys, int64_t width) {
    operands.clear();
    for (int64_t columns : {keys, width, kernel::kMatmulRowGranule, int64_t{1}})
      operands.emplace_back(rows * kBlockSide, columns * kBlockSide);
    std::uniform_real_distribution<float> small(-8, 8);
    for (Matrix &operand : operands)
      std::ranges::generate(operand.values, [&] { return small(random); });
    std::ranges::fill(operands.back().values, 0.0F);
  }

  void setRow(Matrix &matrix, int64_t row, float value) {
    for (int64_t column : llvm::seq(matrix.columns))
      matrix.at(row, column) = value;
  }

  /// The last operand ends with the memory, so that a load beyond it would fault.
  emulator::Cycle run() {
    const int64_t rows = scores().rows / kBlockSide;
    kernel::Call call{.sizes = {rows, scores().columns / kBlockSide, sums().columns / kBlockSide}};
    int64_t address = 0x10000;
    for (const Matrix &operand : operands)
      address -= std::ssize(operand.values) * int64_t{sizeof(float)};
    for (const Matrix &operand : operands) {
      runner.core().write(address, std::span(operand.values));
      call.operands.push_back(
          {address, {kernel::kAccumulatorBlockBytes, rows * kernel::kAccumulatorBlockBytes}});
      address += std::ssize(operand.values) * int64_t{sizeof(float)};
    }
    const emulator::Cycle cycles = runner.call("rebase", call);
    before = operands;
    for (auto [operand, place] : llvm::zip_equal(operands, call.operands))
      operand.values = runner.core().read<float>(place.address, operand.values.size());
    return cycles;
  }

  /// Its sums and totals must have been halved for each step.
  void expectBase(int64_t row, float base) {
    for (int64_t column : llvm::seq(kBlockSide))
      ASSERT_EQ(bases().at(row, column), base) << "row " << row;
    const float steps = std::clamp(base - before.back().at(row, 0), 0.0F, 300.0F);
    for (size_t index : {1, 2})
      for (int64_t column : llvm::seq(operands[index].columns))
        ASSERT_NEAR(operands[index].at(row, column),
                    std::ldexp(before[index].at(row, column), -int(steps)),
                    std::numeric_limits<float>::min())
            << "row " << row;
  }

  Matrix &scores() { return operands[0]; }
  Matrix &sums() { return operands[1]; }
  Matrix &bases() { return operands[3]; }

  ScriptRunner runner{"kernel.rebase @rebase"};
  std::mt19937 random{7};
  std::vector<Matrix> operands, before;
};

TEST_F(Rebase, MovesOnlyTheRowsWithAScoreFarAboveTheirBase) {
  for (int trial = 0; trial < 40; ++trial) {
    fill(1 + random() % 6, 1 + random() % 8, 1 + random() % 8);
    std::vector<float> wanted;
    for (int64_t row : llvm::seq(scores().rows)) {
      const auto base = float(int(random() % 2001) - 1000);
      setRow(bases(), row, base);
      for (int64_t key : llvm::seq(scores().columns))
        scores().at(row, key) += base;
      const bool moves = random() % 8 == 0;
      const float rise = moves ? kMostFromBase + 3 + float(random() % 400) : kMostFromBase;
      scores().at(row, int64_t(random()) % scores().columns) = base + rise - 0.25F;
      wanted.push_back(moves ? base + rise : base);
    }
    run();
    EXPECT_EQ(scores().values, before.front().values);
    for (auto [row, base] : llvm::enumerate(wanted))
      expectBase(int64_t(row), base);
  }
}

TEST_F(Rebase, TheFirstScoresSetTheBaseWhateverTheirSize) {
  constexpr float kMasked = -0x1.FEp126F;
  const std::array<std::pair<float, float>, 8> kLargestAndBase = {{{-3, 0},
                                                                   {17.3F, 0},
                                                                   {-40.2F, -40},
                                                                   {77.9F, 78},
                                                                   {-14427, -14427},
                                                                   {-1.44e9F, -1.44e9F},
                                                                   {3e30F, 3e30F},
                                                                   {kMasked, kMasked}}};
  fill(2, 3, 2);
  std::ranges::fill(bases().values, kernel::kNoBase);
  for (size_t index : {1, 2})
    std::ranges::fill(operands[index].values, 0.0F);
  for (auto [row, pair] : llvm::enumerate(kLargestAndBase)) {
    setRow(scores(), int64_t(row), kMasked);
    scores().at(int64_t(row), int64_t(3 * row)) = pair.first;
  }
  run();
  std::ranges::fill(before.back().values, 0.0F);
  for (int64_t row : llvm::seq(scores().rows))
    expectBase(row, row < kBlockSide ? kLargestAndBase[row].second : 0);
}

TEST_F(Rebase, TakesTheCyclesOfItsModelWhereNoBaseMoves) {
  for (auto [rows, keys] : {std::pair(2, 4), {6, 8}, {4, 16}}) {
    fill(rows, keys, 2);
    const auto cycles = double(run());
    EXPECT_NEAR(double(kernel::estimateRebaseCycles(rows, keys)), cycles, 0.15 * cycles);
  }
}

} // namespace
} // namespace deploy::backend
