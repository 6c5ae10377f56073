// Runs binaries that other people built with AMD's open toolchain, against plain references.
//
// They are read from $XDNA_BINARIES/<case>/<file>; docs/emulator.md says where each is published.
#include "emulator/Emulator.h"
#include "support/File.h"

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

class PublicBinaries : public testing::Test {
protected:
  void SetUp() override {
    const char *root = std::getenv("XDNA_BINARIES");
    if (!root || !*root)
      GTEST_SKIP() << "XDNA_BINARIES is not set, so the public binaries are skipped";
    folder = root;
  }

  void load(const std::string &name, Variant variant = {}) {
    const std::filesystem::path xclbin = folder / name / "design.xclbin";
    emulator = Emulator({.jitterSeed = variant.jitterSeed});
    emulator.load(readFile(variant.selfContained ? folder / name / "empty.pdi"
                           : exists(xclbin)      ? xclbin
                                                 : folder / name / "design.pdi"));
    stream =
        readFile(folder / name / (variant.selfContained ? "selfcontained_insts.bin" : "insts.bin"));
  }

  template <typename... Vectors>
  RunResult run(Vectors &...buffers) {
    return emulator.run(stream, std::array{bytesOf(buffers)...});
  }

  std::vector<float> uniform(size_t count, float least, float most) {
    std::vector<float> values(count);
    std::ranges::generate(values,
                          [&] { return std::uniform_real_distribution(least, most)(random); });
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
    std::vector<int8_t> a(m * k);
    std::vector<int8_t> b(k * n);
    std::ranges::generate(a, [&] { return static_cast<int8_t>(random()); });
    std::ranges::generate(b, [&] { return static_cast<int8_t>(random()); });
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

  std::filesystem::path folder;
  Emulator emulator;
  std::vector<uint8_t> stream;
  std::mt19937 random{1};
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

TEST_F(PublicBinaries, ScalarInt8Gemm) {
  load("i8gemm_scalar_128x1024x4096");
  checkInt8Gemm(128, 1024, 4096);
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
