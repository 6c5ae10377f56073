// kernel.matmul, kernel.pack and kernel.unpack on the emulator, with seeded random sizes and
// layouts.

#include "backend/kernels/test/ScriptRunner.h"
#include "midend/kernel/Codes.h"
#include "midend/kernel/Panels.h"
#include "xdna/numbers/Bfp16.h"

#include <gtest/gtest.h>

#include <cstring>
#include <random>

namespace deploy::backend {
namespace {

using kernel::kBlockSide;
constexpr int64_t kBlockValues = kBlockSide * kBlockSide;
constexpr int64_t kBankBytes = 0x4000;

std::mt19937 &generator() {
  static std::mt19937 seeded(1);
  return seeded;
}

int64_t draw(int64_t least, int64_t most) {
  return least + int64_t(generator()() % (most - least + 1));
}

/// Blocks that fill the end of a bank, by rows or by columns. The last bank ends the memory, so
/// there a read past the matrix faults.
template <typename T>
struct Matrix {
  Matrix(int64_t rows, int64_t columns, int bank)
      : rows(rows), columns(columns), values(rows * columns * kBlockValues) {
    constexpr int64_t kBlockBytes = kBlockValues * sizeof(T);
    operand.address = (bank + 1) * kBankBytes - rows * columns * kBlockBytes;
    operand.strides = draw(0, 1) ? std::array{columns * kBlockBytes, kBlockBytes}
                                 : std::array{kBlockBytes, rows * kBlockBytes};
  }

  T &at(int64_t row, int64_t column) { return values[row * columns * kBlockSide + column]; }
  size_t indexInMemory(int64_t row, int64_t column) const {
    int64_t block =
        row / kBlockSide * operand.strides[0] + column / kBlockSide * operand.strides[1];
    return block / sizeof(T) + row % kBlockSide * kBlockSide + column % kBlockSide;
  }
  std::vector<T> inMemoryOrder() {
    std::vector<T> memory(values.size());
    for (int64_t row = 0; row < rows * kBlockSide; ++row)
      for (int64_t column = 0; column < columns * kBlockSide; ++column)
        memory[indexInMemory(row, column)] = at(row, column);
    return memory;
  }
  void randomize(int64_t least, int64_t most) {
    std::ranges::generate(values, [&] { return T(draw(least, most)); });
  }

  int64_t rows, columns;
  std::vector<T> values;
  kernel::CallOperand operand;
};

/// Draws sizes, and a different bank for each operand.
struct Shape {
  Shape() { std::shuffle(banks.begin(), banks.end(), generator()); }

  int64_t m = 2 * draw(1, 4), n = 2 * draw(1, 4), k = kernel::kMatmulKGranule * draw(1, 5);
  std::array<int, 3> banks = {1, 2, 3};
};

/// Runs the call, compares C with the sums of `product(row, column, k)`, and checks the estimate.
template <typename T, typename Product>
void checkProduct(ScriptRunner &runner, const Shape &shape, kernel::Call call, Product product) {
  SCOPED_TRACE(testing::Message() << shape.m << "x" << shape.n << "x" << shape.k);
  Matrix<T> c(shape.m, shape.n, shape.banks[2]);
  c.randomize(-1000, 1000);
  runner.core().write(c.operand.address, c.inMemoryOrder());
  call.sizes = {shape.m, shape.n, shape.k};
  call.operands.push_back(c.operand);
  call.accumulate = draw(0, 1);
  auto cycles = int64_t(runner.call("product", call));

  for (int64_t row = 0; row < shape.m * kBlockSide; ++row) {
    for (int64_t column = 0; column < shape.n * kBlockSide; ++column) {
      T &sum = c.at(row, column);
      sum = call.accumulate ? sum : 0;
      for (int64_t i = 0; i < shape.k * kBlockSide; ++i)
        sum += product(row, column, i);
    }
  }
  ASSERT_EQ(runner.core().read<T>(c.operand.address, c.values.size()), c.inMemoryOrder());
  EXPECT_NEAR(cycles,
              kernel::estimateMatmulCycles(
                  shape.m, shape.n, shape.k * (std::ssize(call.operands) / 2), call.accumulate),
              4);
}

/// test-cases/test_coded_weights.py checks its sums.
TEST(CodedMatmul, FourBitsTakeAboutTheirEstimate) {
  for (int variant = 0; variant < 128; variant += 2) {
    auto has = [&](int bit) { return (variant >> bit & 1) != 0; };
    const kernel::CodedProduct product{
        {4, has(1) ? 16 : 32, has(2), has(3)}, has(4), has(5), has(6)};
    std::string text = std::format("kernel.coded_matmul @product {} bits run {}",
                                   product.codes.bits, product.codes.run);
    int bit = 2;
    for (const char *word : {" split_scales", " zero_points", " split_lhs", " fine", " short"})
      text += has(bit++) ? word : "";
    ScriptRunner runner(text);
    runner.core().write(0x2000, std::vector<uint8_t>(4 * kBankBytes - 0x2000));
    kernel::Call call{.sizes = {product.isShort ? 1 : 4, 12, 8},
                      .operands = {{kBankBytes}, {2 * kBankBytes}}};
    if (product.splitsLhs)
      call.operands.push_back({0x2000});
    call.operands.push_back({3 * kBankBytes});
    auto estimate = double(product.estimateCycles(call.sizes[0], call.sizes[1], call.sizes[2]));
    EXPECT_NEAR(double(runner.call("product", call)), estimate, 0.35 * estimate) << text;
  }
}

TEST(Matmul, Int8IsExact) {
  ScriptRunner runner("kernel.matmul @product int8");
  for (int round = 0; round < 40 && !HasFailure(); ++round) {
    Shape shape;
    Matrix<uint8_t> a(shape.m, shape.k, shape.banks[0]), b(shape.k, shape.n, shape.banks[1]);
    for (Matrix<uint8_t> *matrix : {&a, &b}) {
      matrix->randomize(0, 255);
      runner.core().write(matrix->operand.address, matrix->inMemoryOrder());
    }
    kernel::Call call{.operands = {a.operand, b.operand},
                      .lhsSigned = draw(0, 1) != 0,
                      .rhsSigned = draw(0, 1) != 0};
    auto widen = [](uint8_t byte, bool isSigned) { return isSigned ? int8_t(byte) : int(byte); };
    checkProduct<int32_t>(runner, shape, call, [&](int64_t row, int64_t column, int64_t i) {
      return widen(a.at(row, i), call.lhsSigned) * widen(b.at(i, column), call.rhsSigned);
    });
  }
}

// Small integers lose nothing in bfp16, and their sums nothing in f32.
TEST(Matmul, Bfp16IsExactOnSmallIntegers) {
  ScriptRunner runner("kernel.matmul @product bfp16");
  for (int round = 0; round < 40 && !HasFailure(); ++round) {
    Shape shape;
    Matrix<float> a(shape.m, shape.k, 0), b(shape.n, shape.k, 0);
    kernel::Call call;
    for (Matrix<float> *matrix : {&a, &b}) {
      matrix->randomize(-100, 100);
      std::vector<uint8_t> panel = kernel::packPanel(matrix->values, matrix->rows, shape.k);
      int64_t address = (shape.banks[call.operands.size()] + 1) * kBankBytes - std::ssize(panel);
      runner.core().write(address, panel);
      call.operands.push_back({address});
    }
    checkProduct<float>(runner, shape, call, [&](int64_t row, int64_t column, int64_t i) {
      return a.at(row, i) * b.at(column, i);
    });
  }
}

TEST(Matmul, Bfp16SumsTwoProducts) {
  ScriptRunner runner("kernel.matmul @product bfp16");
  for (int round = 0; round < 30 && !HasFailure(); ++round) {
    Shape shape;
    shape.k = std::min<int64_t>(shape.k, 12);
    std::vector<Matrix<float>> factors;
    kernel::Call call;
    for (int index : {0, 1, 2, 3}) {
      // One factor may be in both products. The second pair lies above the first, or below it.
      if (index >= 2 && round % 3 == index - 2) {
        factors.push_back(factors[index - 2]);
        call.operands.push_back(call.operands[index - 2]);
        continue;
      }
      Matrix<float> &factor = factors.emplace_back(index % 2 == 0 ? shape.m : shape.n, shape.k, 0);
      factor.randomize(-100, 100);
      const int64_t address =
          shape.banks[index % 2] * kBankBytes + (index / 2 + round) % 2 * kBankBytes / 2;
      runner.core().write(address, kernel::packPanel(factor.values, factor.rows, shape.k));
      call.operands.push_back({address});
    }
    checkProduct<float>(runner, shape, call, [&](int64_t row, int64_t column, int64_t i) {
      return factors[0].at(row, i) * factors[1].at(column, i) +
             factors[2].at(row, i) * factors[3].at(column, i);
    });
  }
}

using kernel::PackedParts;

/// T holds the upper bits of a float.
template <typename T>
void checkPack(bool transposed, PackedParts parts = PackedParts::High) {
  constexpr bool kIsBf16 = sizeof(T) == 2;
  constexpr int kDroppedBits = 32 - 8 * sizeof(T);
  ScriptRunner runner(std::format("kernel.pack @pack {} {} {}", kIsBf16 ? "bf16" : "f32",
                                  transposed ? "transposed" : "",
                                  std::array{"", "low", "both"}[size_t(parts)]));
  for (int round = 0; round < 12; ++round) {
    int64_t rows = 2 * draw(1, 2), k = kernel::kMatmulKGranule * draw(1, 4);
    Matrix<T> source(rows, k, 3);
    Matrix<float> expected(rows, k, 0);
    for (int64_t row = 0; row < rows * kBlockSide; ++row) {
      for (int64_t column = 0; column < k * kBlockSide; ++column) {
        T bits =
            std::bit_cast<uint32_t>(std::normal_distribution<float>()(generator())) >> kDroppedBits;
        int64_t swap = transposed ? column % kBlockSide - row % kBlockSide : 0;
        source.at(row + swap, column - swap) = bits;
        expected.at(row, column) = std::bit_cast<float>(uint32_t(bits) << kDroppedBits);
      }
    }
    kernel::Call call{.sizes = {rows, k}, .operands = {source.operand}};
    std::map<int64_t, std::vector<uint8_t>> panels;
    auto expectPanel = [&](int64_t address, kernel::PanelPart part) {
      // The line after the panel must stay as it is.
      std::vector<uint8_t> &panel = panels[address] =
          kernel::packPanel(expected.values, rows, k, part);
      panel.resize(panel.size() + 64, 0xA5);
      runner.core().write(address, std::vector<uint8_t>(panel.size(), 0xA5));
      call.operands.push_back({address});
    };
    if (parts != PackedParts::Low)
      expectPanel(kBankBytes + round % 2 * kBankBytes / 2, kernel::PanelPart::High);
    if (parts != PackedParts::High)
      expectPanel(kBankBytes + (1 - round % 2) * kBankBytes / 2, kernel::PanelPart::Low);
    runner.core().write(source.operand.address, source.inMemoryOrder());
    auto cycles = int64_t(runner.call("pack", call));
    for (const auto &[address, panel] : panels)
      ASSERT_EQ(runner.core().read<uint8_t>(address, panel.size()), panel) << rows << "x" << k;
    kernel::Storage storage = kIsBf16 ? kernel::Storage::BF16 : kernel::Storage::F32;
    EXPECT_NEAR(cycles, kernel::estimatePackCycles(storage, transposed, rows, k, parts),
                10 + 0.1 * double(cycles));
  }
}

TEST(Pack, Bf16MatchesTheHost) { checkPack<uint16_t>(false); }
TEST(Pack, TransposedBf16MatchesTheHost) { checkPack<uint16_t>(true); }
TEST(Pack, F32MatchesTheHost) { checkPack<uint32_t>(false); }
TEST(Pack, TransposedF32MatchesTheHost) { checkPack<uint32_t>(true); }
TEST(Pack, BothPartsMatchTheHost) {
  checkPack<uint16_t>(false, PackedParts::Both);
  checkPack<uint32_t>(false, PackedParts::Both);
}
TEST(Pack, LowPartsMatchTheHost) {
  for (bool transposed : {false, true}) {
    checkPack<uint16_t>(transposed, PackedParts::Low);
    checkPack<uint32_t>(transposed, PackedParts::Low);
  }
}

std::vector<double> valuesOf(const std::vector<uint8_t> &panel) {
  std::vector<double> values;
  for (size_t at = 0; at < panel.size(); at += sizeof(xdna::Bfp16Group)) {
    xdna::Bfp16Group group;
    std::memcpy(&group, &panel[at], sizeof group);
    for (int mantissa : group.mantissas)
      values.push_back(std::ldexp(mantissa, group.exponent - xdna::kBfp16Bias));
  }
  return values;
}

TEST(Unpack, NibblesLeaveASixteenthOfTheError) {
  ScriptRunner runner("kernel.unpack @unpack");
  for (int round = 0; round < 8; ++round) {
    int64_t rows = 2 * draw(1, 3), k = kernel::kMatmulKGranule * draw(1, 4);
    std::vector<float> values(rows * k * kBlockSide * kBlockSide);
    for (float &value : values)
      value = std::ldexp(std::normal_distribution<float>()(generator()), 5 * round - 20);
    auto part = [&](kernel::PanelPart which) { return kernel::packPanel(values, rows, k, which); };
    runner.core().write(kBankBytes, part(kernel::PanelPart::High));
    runner.core().write(2 * kBankBytes, part(kernel::PanelPart::Nibbles));
    auto cycles = int64_t(
        runner.call("unpack", {.sizes = {rows, k},
                               .operands = {{kBankBytes}, {2 * kBankBytes}, {3 * kBankBytes}}}));

    double before = 0, after = 0;
    for (auto [wanted, found] : llvm::zip_equal(
             valuesOf(part(kernel::PanelPart::Low)),
             valuesOf(runner.core().read<uint8_t>(3 * kBankBytes, kernel::panelBytes(rows, k))))) {
      before += wanted * wanted;
      after += (wanted - found) * (wanted - found);
    }
    EXPECT_LT(std::sqrt(after / before), 1.0 / 12) << rows << "x" << k;
    EXPECT_NEAR(cycles, kernel::estimateUnpackCycles(rows, k), 10 + 0.1 * double(cycles));
  }
}

} // namespace
} // namespace deploy::backend
