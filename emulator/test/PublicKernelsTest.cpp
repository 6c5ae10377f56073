// Runs kernels that other people compiled with Peano on a lone core, against plain references.
#include "emulator/test/KernelObject.h"
#include "emulator/test/PublicCase.h"
#include "xdna/numbers/Bf16.h"

#include <bit>
#include <cmath>

namespace deploy::emulator {
namespace {

using Floats = std::vector<float>;

/// The distance between a kernel's buffers.
constexpr uint32_t kBufferBytes = 0x4000;
/// One rounding to bf16, in any direction.
constexpr double kBf16Step = 0x1p-7;

float widen(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

class PublicKernels : public PublicCase {
protected:
  /// Each buffer is a pointer argument, and is read back afterwards.
  template <typename T>
  void call(std::string_view function, const std::vector<std::vector<T> *> &buffers,
            const std::vector<int> &integers = {}) {
    std::string arguments;
    for (size_t index = 0; index < buffers.size(); ++index)
      arguments += std::format("movxm p{}, #{}\n", index, 0x70000 + index * kBufferBytes);
    for (size_t index = 0; index < integers.size(); ++index)
      arguments += std::format("movxm r{}, #{}\n", index, integers[index]);
    LoneCore core(linkKernel(readFile(folder / caseName / "kernels.o"), function, arguments));
    core.onRequest = serveSoftFloat();
    for (size_t index = 0; index < buffers.size(); ++index)
      core.write(index * kBufferBytes, *buffers[index]);
    core.run();
    for (size_t index = 0; index < buffers.size(); ++index)
      *buffers[index] = core.read<T>(index * kBufferBytes, buffers[index]->size());
    for (const std::string &form : core.executedForms())
      if (!isOfTheStartUp(form))
        uses.insert(instructionUse(form));
  }

  /// The same for buffers of bf16.
  void callOnBf16(std::string_view function, const std::vector<Floats *> &buffers,
                  const std::vector<int> &integers = {}) {
    std::vector<std::vector<uint16_t>> narrow(buffers.size());
    std::vector<std::vector<uint16_t> *> pointers;
    for (size_t index = 0; index < buffers.size(); ++index) {
      for (float value : *buffers[index])
        narrow[index].push_back(std::bit_cast<uint32_t>(value) >> 16);
      pointers.push_back(&narrow[index]);
    }
    call(function, pointers, integers);
    for (size_t index = 0; index < buffers.size(); ++index)
      std::ranges::transform(narrow[index], buffers[index]->begin(), widen);
  }

  Floats randomBf16(size_t count, float least = -2, float most = 2) {
    Floats values = uniform(count, least, most);
    for (float &value : values)
      value = widen(xdna::toBf16(value));
    return values;
  }

  /// Our own code around the kernel is no evidence.
  static bool isOfTheStartUp(const std::string &form) {
    return form.find(".tm ") != std::string::npos || form == "done" || form.starts_with("jl");
  }
};

/// In the attention kernels, a matrix has 64x64 elements in blocks of 8x8, ordered by columns.
constexpr size_t kSide = 64;
size_t blocked(size_t row, size_t column) { return column / 8 * kSide * 8 + row * 8 + column % 8; }

template <typename Visit>
void forEachElement(size_t side, Visit visit) {
  for (size_t row = 0; row < side; ++row)
    for (size_t column = 0; column < side; ++column)
      visit(row, column);
}

class AttentionKernels : public PublicKernels {
protected:
  void checkRowReductions() {
    Floats g = randomBf16(kSide * kSide), maxima(kSide), sums(kSide);
    callOnBf16("max_g_bf16", {&g, &maxima});
    callOnBf16("sum_g", {&g, &sums});
    Floats other = randomBf16(kSide), larger = maxima;
    callOnBf16("maximum_up_u_bf16", {&other, &larger});
    for (size_t row = 0; row < kSide; ++row) {
      float most = -INFINITY, sum = 0;
      for (size_t column = 0; column < kSide; ++column) {
        most = std::max(most, g[blocked(row, column)]);
        sum += g[blocked(row, column)];
      }
      EXPECT_EQ(maxima[row], most);
      EXPECT_EQ(larger[row], std::max(most, other[row]));
      EXPECT_NEAR(sums[row], sum, kBf16Step * std::abs(sum) + 1e-5);
    }
  }

  void checkScaling() {
    Floats g = randomBf16(kSide * kSide), scales = randomBf16(kSide, 0.5, 4);
    Floats product = g, quotient = g, sum = scales, addend = randomBf16(kSide, 0.5, 4);
    callOnBf16("mul_r_gp", {&scales, &product});
    callOnBf16("div_gp_sp", {&scales, &quotient});
    callOnBf16("accum_sp_r_s", {&addend, &scales, &sum});
    forEachElement(kSide, [&](size_t row, size_t column) {
      const size_t at = blocked(row, column);
      ASSERT_NEAR(product[at] / (g[at] * scales[row]), 1, kBf16Step);
      ASSERT_NEAR(quotient[at] / (g[at] / scales[row]), 1, 2 * kBf16Step);
      ASSERT_NEAR(sum[row] / (scales[row] * (1 + addend[row])), 1, kBf16Step);
    });
  }

  void checkCausalMask() {
    const Floats g = randomBf16(kSide * kSide);
    for (int keyBlock : {0, 1, 2}) {
      Floats masked = g;
      callOnBf16("apply_causal_mask", {&masked}, {1, keyBlock});
      forEachElement(kSide, [&](size_t row, size_t column) {
        const size_t at = blocked(row, column);
        ASSERT_EQ(masked[at], keyBlock * kSide + column > kSide + row ? -INFINITY : g[at]);
      });
    }
  }

  /// `placeInB` takes k and then n.
  void checkProduct(std::string_view function, size_t (*placeInB)(size_t, size_t)) {
    Floats a = randomBf16(kSide * kSide), b = randomBf16(kSide * kSide);
    Floats old = randomBf16(kSide * kSide), c = old;
    callOnBf16(function, {&a, &b, &c});
    double errors = 0, squares = 0;
    forEachElement(kSide, [&](size_t row, size_t column) {
      double expected = old[blocked(row, column)];
      for (size_t k = 0; k < kSide; ++k)
        expected += a[blocked(row, k)] * b[placeInB(k, column)];
      errors += std::pow(c[blocked(row, column)] - expected, 2);
      squares += expected * expected;
    });
    // mlir-aie's pull request 3442 measures up to 1% through bfp16, and the result is a bf16.
    EXPECT_LT(std::sqrt(errors / squares), 0.015) << function;
  }
};

// Its exponentials need vexp2, which is not emulated.
TEST_F(AttentionKernels, AllButTheExponentials) {
  caseName = "air_attention_fused_kernels";
  checkRowReductions();
  checkScaling();
  checkCausalMask();
  checkProduct("matmul_a_b_bf16", [](size_t k, size_t n) { return blocked(n, k); });
  checkProduct("matmul_g_b_bf16", blocked);
}

TEST_F(PublicKernels, Bf16Matmul) {
  caseName = "aie_bf16_matmul_kernel";
  constexpr size_t kSize = 32;
  const auto place = [](size_t row, size_t column, size_t blockRows) {
    return row / blockRows * blockRows * kSize + column / 8 * blockRows * 8 + row % blockRows * 8 +
           column % 8;
  };
  Floats a = randomBf16(kSize * kSize), b = randomBf16(kSize * kSize);
  Floats old = randomBf16(kSize * kSize), c = old;
  callOnBf16("matmul_bf16_bf16", {&a, &b, &c});
  forEachElement(kSize, [&](size_t row, size_t column) {
    double expected = old[place(row, column, 4)];
    for (size_t k = 0; k < kSize; ++k)
      expected += a[place(row, k, 4)] * b[place(k, column, 8)];
    // The result is rounded down.
    const double loss = expected - c[place(row, column, 4)];
    ASSERT_TRUE(loss > -1e-5 && loss < kBf16Step * std::abs(expected) + 1e-5)
        << row << ", " << column;
  });
}

TEST_F(PublicKernels, RmsNorm) {
  caseName = "aie_rms_norm_kernel";
  Floats x = randomBf16(1024), y(x.size());
  callOnBf16("rms_norm", {&x, &y}, {static_cast<int>(x.size())});
  double squares = 0;
  for (float value : x)
    squares += value * value;
  const double rms = std::sqrt(squares / static_cast<double>(x.size()) + 1e-5);
  for (size_t i = 0; i < x.size(); ++i)
    ASSERT_NEAR(y[i] / (x[i] / rms), 1, 2 * kBf16Step) << "element " << i;
}

TEST_F(PublicKernels, Transpose) {
  caseName = "aie_transpose_kernel";
  constexpr size_t kRows = 32, kColumns = 64;
  std::vector<uint32_t> x(kRows * kColumns), y(x.size());
  std::ranges::generate(x, std::ref(random));
  call<uint32_t>("transpose_8x8", {&x, &y});
  for (size_t row = 0; row < kRows; ++row)
    for (size_t column = 0; column < kColumns; ++column)
      ASSERT_EQ(y[row * kColumns + column],
                x[(row / 8 * 8 + column % 8) * kColumns + column / 8 * 8 + row % 8]);
}

} // namespace
} // namespace deploy::emulator
