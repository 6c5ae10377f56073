// The epilogues of a quantised model: their accuracy, and that layers share their code.
#include "backend/kernels/test/ScriptRunner.h"

#include <gtest/gtest.h>

#include <cmath>
#include <format>
#include <random>

namespace deploy::backend {
namespace {

constexpr int64_t kCount = 2048;
constexpr int64_t kSums = 0x1000;
constexpr int64_t kScales = 0x4000;
constexpr int64_t kResiduals = 0x8000;
constexpr int64_t kResults = 0xC000;

struct Quantization {
  float step;
  int zero;

  double quantize(double x) const {
    return std::clamp(std::nearbyint(x / step) + zero, -128.0, 127.0);
  }
  double dequantize(double q) const { return (q - zero) * step; }

  /// Defines %{to} from %{from}, as the frontend does.
  std::string quantizeText(char from, char to) const {
    return std::format("%{1}s = arith.constant {2:e} : f32\n %{1}z = arith.constant {3}.0 : f32\n"
                       "%{1}1 = arith.divf %{0}, %{1}s : f32\n %{1}2 = math.roundeven %{1}1 : f32\n"
                       "%{1}3 = arith.addf %{1}2, %{1}z : f32\n"
                       "%{1}4 = arith.maximumf %{1}3, %low : f32\n"
                       "%{1}5 = arith.minimumf %{1}4, %high : f32\n"
                       "%{1} = arith.fptosi %{1}5 : f32 to i32\n",
                       from, to, step, zero);
  }
  std::string dequantizeText(char from, char to) const {
    return std::format("%{1}s = arith.constant {2:e} : f32\n %{1}z = arith.constant {3} : i32\n"
                       "%{1}1 = arith.subi %{0}, %{1}z : i32\n"
                       "%{1}2 = arith.sitofp %{1}1 : i32 to f32\n"
                       "%{1} = arith.mulf %{1}2, %{1}s : f32\n",
                       from, to, step, zero);
  }
};

/// Requantises a convolution's sums, adds a residual, and quantises again.
struct Layer {
  const char *name;
  Quantization own;
  Quantization residual;
  Quantization result;

  std::string text() const {
    return std::format("kernel.map @{} elementwise (%a: i32, %b: f32, %c: i8) -> i8 {{\n"
                       "%low = arith.constant -128.0 : f32\n %high = arith.constant 127.0 : f32\n"
                       "%byte = arith.constant 255 : i32\n %sign = arith.constant 128 : i32\n"
                       "%f = arith.sitofp %a : i32 to f32\n %p = arith.mulf %f, %b : f32\n {}"
                       "%q6 = arith.andi %q, %byte : i32\n %q7 = arith.xori %q6, %sign : i32\n"
                       "%w = arith.subi %q7, %sign : i32\n {} {} %s = arith.addf %d, %e : f32\n {}"
                       "kernel.yield %y : i32 }}\n",
                       name, own.quantizeText('p', 'q'), own.dequantizeText('w', 'd'),
                       residual.dequantizeText('c', 'e'), result.quantizeText('s', 'y'));
  }
};

constexpr Layer kLayers[] = {
    {"first", {0.132068F, -1}, {0.0464416F, -128}, {0.0664967F, -128}},
    {"second", {0.0819401F, 67}, {0.119219F, 0}, {0.0709899F, 0}},
    {"third", {0.28686F, 0}, {0.264641F, 14}, {0.450811F, 31}},
};

std::string allLayers() { return kLayers[0].text() + kLayers[1].text() + kLayers[2].text(); }

TEST(QuantizedMaps, ShareOneKernelAndRoundAsTheHostDoes) {
  ScriptRunner runner(allLayers());
  const CoreProgram &program = runner.program();
  EXPECT_EQ(std::ssize(program.code()), program.interpreterBytes() + program.kernelBytes("third"));

  std::mt19937 random(1);
  std::vector<int32_t> sums(kCount);
  std::vector<int8_t> residuals(kCount);
  std::ranges::generate(sums,
                        [&] { return static_cast<int32_t>(random() % 2'000'000) - 1'000'000; });
  std::ranges::generate(residuals, [&] { return static_cast<int8_t>(random()); });
  sums[0] = INT32_MAX;
  sums[1] = INT32_MIN;
  constexpr float kScale = 2.3e-5F;
  runner.core().write(kSums, sums);
  runner.core().write(kScales, std::vector(kCount, kScale));
  runner.core().write(kResiduals, residuals);

  for (const Layer &layer : kLayers) {
    runner.call(layer.name, {.sizes = {1, 1, kCount},
                             .operands = {{kSums}, {kScales}, {kResiduals}, {kResults}}});
    std::vector<int8_t> results = runner.core().read<int8_t>(kResults, kCount);
    int misses = 0;
    for (int64_t i = 0; i < kCount; ++i) {
      double own = layer.own.dequantize(layer.own.quantize(sums[i] * double{kScale}));
      double expected = layer.result.quantize(own + layer.residual.dequantize(residuals[i]));
      // One step of the first rounding may be two of the second.
      ASSERT_NEAR(results[i], expected, 2) << layer.name << ", element " << i;
      misses += results[i] != expected ? 1 : 0;
    }
    EXPECT_LE(misses, kCount / 200) << layer.name;
  }
}

} // namespace
} // namespace deploy::backend
