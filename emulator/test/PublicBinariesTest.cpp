// Runs binaries that other people built with AMD's open toolchain, against plain references.
#include "emulator/Emulator.h"
#include "emulator/test/PublicCase.h"
#include "xdna/formats/Xclbin.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

namespace deploy::emulator {
namespace {

template <typename T>
std::span<uint8_t> bytesOf(std::vector<T> &values) {
  return {reinterpret_cast<uint8_t *>(values.data()), values.size() * sizeof(T)};
}

/// How a design gets onto the array, and how the array's timing is disturbed.
struct Variant {
  bool selfContained = false;
  std::optional<uint64_t> jitterSeed;
};

class PublicBinaries : public PublicCase {
protected:
  void load(const std::string &name, Variant variant = {}) {
    const std::filesystem::path xclbin = folder / name / "design.xclbin";
    emulator = Emulator({.jitterSeed = variant.jitterSeed});
    const auto design = readFile(variant.selfContained ? folder / name / "empty.pdi"
                                 : exists(xclbin)      ? xclbin
                                                       : folder / name / "design.pdi");
    emulator.load(design);
    stream =
        readFile(folder / name / (variant.selfContained ? "selfcontained_insts.bin" : "insts.bin"));
    caseName = name;
    uses.merge(operationsOf(xdna::readConfiguration(design)));
    uses.merge(operationsOf(xdna::readInstructionStream(stream)));
  }

  template <typename... Vectors>
  RunResult run(Vectors &...buffers) {
    RunResult result = emulator.run(stream, std::array{bytesOf(buffers)...});
    uses.insert(result.features.begin(), result.features.end());
    for (const std::string &form : emulator.executedForms())
      uses.insert(instructionUse(form));
    return result;
  }

  std::vector<int8_t> randomBytes(size_t count) {
    std::vector<int8_t> values(count);
    std::ranges::generate(values, [&] { return static_cast<int8_t>(random()); });
    return values;
  }

  /// Twice, since the second dispatch finds the array as the first one left it. Not under jitter:
  /// in the Triton designs four channels draw on one counting lock, so one that gets a whole buffer
  /// ahead takes another's turn, and the design deadlocks.
  template <typename Reference>
  void checkElementwise(const std::string &name, int inputs, float least, float most,
                        double tolerance, Reference reference) {
    constexpr size_t kCount = 32768;
    for (const Variant variant : {Variant{}, Variant{.selfContained = true}}) {
      load(name, variant);
      for (int dispatch = 0; dispatch < 2; ++dispatch) {
        auto x = uniform(kCount, least, most);
        auto y = uniform(kCount, least, most);
        std::vector<float> out(kCount, NAN);
        if (inputs == 1)
          run(x, out);
        else
          run(x, y, out);
        for (size_t i = 0; i < kCount; ++i) {
          const double expected = reference(x[i], y[i]);
          ASSERT_NEAR(out[i], expected, tolerance * std::abs(expected))
              << "element " << i << ", dispatch " << dispatch << ", self-contained "
              << variant.selfContained;
        }
      }
    }
  }

  /// A [m, k] times B [k, n], exactly.
  RunResult checkInt8Gemm(size_t m, size_t k, size_t n) {
    auto a = randomBytes(m * k);
    auto b = randomBytes(k * n);
    std::vector<int32_t> c(m * n, -1);
    const RunResult result = run(a, b, c);

    std::vector<int32_t> expected(m * n);
    for (size_t row = 0; row < m; ++row)
      for (size_t i = 0; i < k; ++i)
        std::transform(&b[i * n], &b[i * n] + n, &expected[row * n], &expected[row * n],
                       [x = a[row * k + i]](int8_t y, int32_t sum) { return sum + x * y; });
    const auto wrong = std::ranges::mismatch(c, expected).in1;
    EXPECT_TRUE(wrong == c.end()) << "the first wrong element is " << wrong - c.begin();
    return result;
  }

  Emulator emulator;
  std::vector<uint8_t> stream;
};

TEST_F(PublicBinaries, AirReciprocal) {
  load("air_reciprocal_f32");
  auto x = uniform(65536, 1, 10);
  std::vector<float> out(x.size(), NAN);
  run(x, out);
  for (size_t i = 0; i < x.size(); ++i)
    ASSERT_NEAR(out[i], 1.0 / x[i], 1e-5 / x[i]) << "element " << i;
}

// Each operand and the result may pass through bf16, rounded down: three errors of up to 2^-7.
constexpr double kThroughBf16 = 3.0 / 128;

TEST_F(PublicBinaries, TritonMul) {
  checkElementwise("triton_mul_f32", 2, -4, 4, kThroughBf16, std::multiplies<double>());
}

TEST_F(PublicBinaries, TritonSquare) {
  checkElementwise("triton_square_f32", 1, -4, 4, kThroughBf16,
                   [](double x, double) { return x * x; });
}

TEST_F(PublicBinaries, TritonDiv) {
  checkElementwise("triton_div_f32", 2, 0.5, 1.5, 1e-5, std::divides<double>());
}

TEST_F(PublicBinaries, TritonSub) {
  if (!exists(folder / "triton_sub_f32"))
    GTEST_SKIP() << "XDNA_BINARIES has no triton_sub_f32";
  // The ranges lie apart, so that no difference cancels what its operands lose in bf16.
  load("triton_sub_f32");
  auto x = uniform(32768, 1, 4);
  auto y = uniform(x.size(), -4, -1);
  std::vector<float> out(x.size(), NAN);
  run(x, y, out);
  for (size_t i = 0; i < x.size(); ++i)
    ASSERT_NEAR(out[i], x[i] - y[i], kThroughBf16 * (x[i] - y[i])) << "element " << i;
}

TEST_F(PublicBinaries, Int8GemmOn8Cores) {
  load("i8gemm_8core_128x2048x1024");
  EXPECT_EQ(checkInt8Gemm(128, 2048, 1024).cores.size(), 8);
}

TEST_F(PublicBinaries, Int8GemmOn32Cores) {
  load("i8gemm_32core_128x2048x1024");
  const RunResult first = checkInt8Gemm(128, 2048, 1024);
  EXPECT_EQ(first.cores.size(), 32);
  EXPECT_EQ(first.dramWriteBytes, sizeof(int32_t) * 128 * 1024);
  checkInt8Gemm(128, 2048, 1024);
}

TEST_F(PublicBinaries, Int8GemmUnderJitter) {
  load("i8gemm_32core_128x2048x1024", {.jitterSeed = 2});
  checkInt8Gemm(128, 2048, 1024);
}

TEST_F(PublicBinaries, WideInt8GemmOn32Cores) {
  load("i8gemm_32core_128x1024x4096");
  checkInt8Gemm(128, 1024, 4096);
}

TEST_F(PublicBinaries, Int8GemmOfEightRows) {
  load("i8gemm_8core_8x2048x2048");
  checkInt8Gemm(8, 2048, 2048);
}

TEST_F(PublicBinaries, ChessAdd) {
  constexpr std::array kAddends = {1, 2, 3, 4, 42, 6, 7, 8};
  load("chess_add_blockwrite");
  std::vector<int32_t> x(64), unused(32), y(x.size(), -1);
  std::ranges::generate(x, [&] { return random() >> 2; });
  run(x, unused, y);
  for (size_t i = 0; i < x.size(); ++i)
    ASSERT_EQ(y[i], x[i] + kAddends[i % kAddends.size()]) << "element " << i;
}

TEST_F(PublicBinaries, ScalarInt8Gemm) {
  load("i8gemm_scalar_128x1024x4096");
  checkInt8Gemm(128, 1024, 4096);
}

/// A vector times a matrix that is stored in tiles of 64x128, each of them in blocks of 8x8.
std::vector<int32_t> timesTiles(std::span<const int8_t> x, std::span<const int8_t> tiles,
                                size_t columns) {
  std::vector<int32_t> sums(columns);
  for (size_t k = 0; k < x.size(); ++k) {
    for (size_t n = 0; n < columns; ++n) {
      const size_t tile = k / 64 * (columns / 128) + n / 128;
      const size_t block = k % 64 / 8 * 16 + n % 128 / 8;
      sums[n] += x[k] * tiles[tile * 8192 + block * 64 + k % 8 * 8 + n % 8];
    }
  }
  return sums;
}

/// SiLU with the sigmoid taken from 256 points between -4 and 4.
double coarseSilu(double x) {
  constexpr double kStep = 8.0 / 255;
  const double point = std::round((std::clamp(x, -4.0, 4.0) + 4) / kStep) * kStep - 4;
  return x / (1 + std::exp(-point));
}

// Two products with a gate between them, which the cores compute in scalar float code. The hidden
// vector goes through DRAM within the dispatch, as our layers' results do.
TEST_F(PublicBinaries, Int8GatedMlp) {
  const std::string name = "i8mlp_8core_2048x4096x2048";
  if (!exists(folder / name))
    GTEST_SKIP() << "XDNA_BINARIES has no " << name;
  constexpr size_t kRows = 8; // Only the first holds a token.
  constexpr size_t kWidth = 2048;
  constexpr size_t kHeaders = 32;
  constexpr size_t kHeaderBytes = 32768;
  constexpr float kGateScale = 0x1p-17F;
  constexpr float kUpScale = 0x1p-13F;

  auto x = randomBytes(kRows * kWidth);
  auto gateAndUp = randomBytes(kWidth * 2 * kWidth);
  auto down = randomBytes(kWidth * kWidth);
  std::vector<float> header(kHeaderBytes / sizeof(float));
  header[0] = kGateScale;
  header[4] = kUpScale;
  for (size_t index = 0; index < kHeaders; ++index)
    std::ranges::copy(bytesOf(header), std::back_inserter(gateAndUp));
  std::vector<int8_t> hidden(kRows * kWidth, -1);
  std::vector<int32_t> out(kRows * kWidth, -1);
  load(name);
  run(x, gateAndUp, out, down, hidden);

  const auto sums = timesTiles(std::span(x).first(kWidth), gateAndUp, 2 * kWidth);
  for (size_t i = 0; i < kWidth; ++i) {
    const double gated = coarseSilu(sums[2 * i] * double{kGateScale}) * sums[2 * i + 1] * kUpScale;
    ASSERT_NEAR(hidden[i], std::clamp(gated, -127.0, 127.0), 0.501) << "element " << i;
  }
  auto expected = timesTiles(std::span(hidden).first(kWidth), down, kWidth);
  expected.resize(out.size());
  EXPECT_EQ(out, expected);
}

TEST_F(PublicBinaries, Bfp16Gemm) {
  constexpr size_t kRows = 512;
  constexpr size_t kDepth = 8192;
  const auto randomBf16 = [&] {
    std::vector<uint16_t> bits;
    for (const float value : uniform(kRows * kDepth, -1, 1))
      bits.push_back(std::bit_cast<uint32_t>(value) >> 16);
    return bits;
  };
  const auto widen = [](uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); };
  auto a = randomBf16();
  auto b = randomBf16();
  std::vector<float> c(kRows * kRows, NAN);
  load("bfp16gemm_peano_512x8192x512");
  run(a, b, c);

  // One element in 17, which reaches every 8x8 block of the result.
  double errorSquares = 0;
  double squares = 0;
  for (size_t at = 0; at < c.size(); at += 17) {
    double expected = 0;
    for (size_t i = 0; i < kDepth; ++i)
      expected += widen(a[at / kRows * kDepth + i]) * widen(b[at % kRows * kDepth + i]);
    errorSquares += (c[at] - expected) * (c[at] - expected);
    squares += expected * expected;
  }
  // mlir-aie's pull request 3442 measures 0.7% to 1% on silicon, by the rounding mode.
  EXPECT_LT(std::sqrt(errorSquares / squares), 0.015);
}

} // namespace
} // namespace deploy::emulator
