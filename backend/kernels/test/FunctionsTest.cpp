// Each function over all 65,536 bf16 inputs. It prints the table of docs/functions.md.
#include "backend/kernels/test/ScriptRunner.h"
#include "xdna/numbers/Bf16.h"

#include <gtest/gtest.h>

#include <cmath>
#include <format>
#include <iostream>
#include <numbers>

namespace deploy::backend {
namespace {

constexpr int kInputs = 1 << 16;
constexpr int kChunk = 1 << 13;
constexpr int64_t kInputAddress = 0x4000;
constexpr int64_t kOutputAddress = 0x8000;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Function {
  const char *name;
  /// Computes %y from %x. The constants %one and %c (2.5) are defined.
  const char *body;
  double (*reference)(double);
  double maxUlps;
  double minHighBits;
  /// An error is judged against the result, or against this if that is smaller. The default lies
  /// where the low parts of a product begin to underflow.
  double floor = 0x1p-108;
  /// Finite inputs beyond this are not judged.
  double limit = kInfinity;
};

const Function kFunctions[] = {
    {"reciprocal", "%y = arith.divf %one, %x : f32", [](double x) { return 1 / x; }, 0.6, 16},
    {"divide", "%y = arith.divf %c, %x : f32", [](double x) { return 2.5 / x; }, 0.6, 15},
    {"sqrt", "%y = math.sqrt %x : f32", [](double x) { return std::sqrt(x); }, 0.7, 15},
    {"rsqrt", "%y = math.rsqrt %x : f32", [](double x) { return 1 / std::sqrt(x); }, 0.7, 15},
    {"exp", "%y = math.exp %x : f32", [](double x) { return std::exp(x); }, 1, 15},
    {"expm1", "%y = math.expm1 %x : f32", [](double x) { return std::expm1(x); }, 1, 14},
    {"log", "%y = math.log %x : f32", [](double x) { return std::log(x); }, 1, 15},
    {"log1p", "%y = math.log1p %x : f32", [](double x) { return std::log1p(x); }, 1, 15},
    {"pow", "%y = math.powf %x, %c : f32", [](double x) { return std::pow(x, 2.5); }, 1.5, 9},
    {"tanh", "%y = math.tanh %x : f32", [](double x) { return std::tanh(x); }, 1.1, 14},
    {"sigmoid",
     "%n = arith.negf %x : f32\n %e = math.exp %n : f32\n %s = arith.addf %e, %one : f32\n"
     "%y = arith.divf %one, %s : f32",
     [](double x) { return 1 / (1 + std::exp(-x)); }, 1.6, 15},
    {"silu", "%y = kernel.silu %x", [](double x) { return x / (1 + std::exp(-x)); }, 1.2, 15,
     0x1p-100},
    {"erf", "%y = math.erf %x : f32", [](double x) { return std::erf(x); }, 1.2, 14},
    {"gelu", "%y = kernel.gelu %x",
     [](double x) { return x == -kInfinity ? 0 : x * std::erfc(-x / std::numbers::sqrt2) / 2; },
     1.5, 14, 0.25},
    {"sin", "%y = math.sin %x : f32", [](double x) { return std::sin(x); }, 1, 15, 0x1p-7, 0x1p17},
    {"cos", "%y = math.cos %x : f32", [](double x) { return std::cos(x); }, 1, 15, 0x1p-7, 0x1p17},
    {"floor", "%y = math.floor %x : f32", [](double x) { return std::floor(x); }, 0, kInfinity},
    {"ceil", "%y = math.ceil %x : f32", [](double x) { return std::ceil(x); }, 0, kInfinity},
    {"trunc", "%y = math.trunc %x : f32", [](double x) { return std::trunc(x); }, 0, kInfinity},
    {"roundeven", "%y = math.roundeven %x : f32", [](double x) { return std::nearbyint(x); }, 0,
     kInfinity},
};

struct Sweep {
  double worstUlps = 0;
  double worstRelative = 0;
  float worstInput = 0;
  double cyclesPerElement = 0;
  int64_t codeBytes = 0;
};

std::string mapText(const Function &function, bool high) {
  return std::format("kernel.map @f elementwise (%x: bf16) -> {} {{\n"
                     "%one = arith.constant 1.0 : f32\n %c = arith.constant 2.5 : f32\n"
                     "{}\n kernel.yield %y : f32 }}",
                     high ? "f32 high" : "bf16", function.body);
}

void measure(const Function &function, float x, float actual, Sweep &sweep) {
  double expected = function.reference(x);
  // A result close to overflow may be infinite. The sign of an infinity from -0 is not kept.
  if (std::abs(expected) >= 2e38 && std::isinf(actual) &&
      (x == 0 || (expected < 0) == (actual < 0)))
    return;
  if (std::isnan(expected) && std::isnan(actual))
    return;
  double scale = std::max(std::abs(expected), function.floor);
  double error = std::abs(actual - expected);
  if (!std::isfinite(error)) {
    error = kInfinity;
    scale = 1;
  }
  if (error / scale > sweep.worstRelative)
    sweep.worstInput = x;
  sweep.worstRelative = std::max(sweep.worstRelative, error / scale);
  sweep.worstUlps = std::max(sweep.worstUlps, error / std::ldexp(1.0, std::ilogb(scale) - 7));
}

void judge(const Function &function, float x, float actual, Sweep &sweep) {
  if (std::isfinite(x) && std::abs(x) > function.limit) {
    EXPECT_TRUE(std::isnan(actual)) << "at " << x;
    return;
  }
  // A subnormal may count as zero.
  if (std::fpclassify(x) == FP_SUBNORMAL) {
    Sweep asItself, asZero;
    measure(function, x, actual, asItself);
    measure(function, 0, actual, asZero);
    if (asZero.worstRelative < asItself.worstRelative)
      x = 0;
  }
  measure(function, x, actual, sweep);
}

Sweep sweepInputs(const Function &function, bool high) {
  ScriptRunner runner(mapText(function, high));
  Sweep sweep{.codeBytes = runner.program().kernelBytes("f")};
  std::vector<uint16_t> inputs(kChunk);
  for (int first = 0; first < kInputs; first += kChunk) {
    std::iota(inputs.begin(), inputs.end(), first);
    runner.core().write(kInputAddress, inputs);
    auto cycles = runner.call(
        "f", {.sizes = {1, 1, kChunk}, .operands = {{kInputAddress}, {kOutputAddress}}});
    sweep.cyclesPerElement = static_cast<double>(cycles) / kChunk;
    std::vector<float> outputs;
    if (high)
      outputs = runner.core().read<float>(kOutputAddress, kChunk);
    else
      std::ranges::transform(runner.core().read<uint16_t>(kOutputAddress, kChunk),
                             std::back_inserter(outputs), xdna::fromBf16);
    for (int i = 0; i < kChunk; ++i)
      judge(function, xdna::fromBf16(inputs[i]), outputs[i], sweep);
  }
  return sweep;
}

class Functions : public testing::TestWithParam<Function> {};

TEST_P(Functions, StayWithinTheirBoundsOnEveryBf16) {
  const Function &function = GetParam();
  Sweep normal = sweepInputs(function, false);
  Sweep high = sweepInputs(function, true);
  double highBits = -std::log2(high.worstRelative);
  EXPECT_LE(normal.worstUlps, function.maxUlps) << "near " << normal.worstInput;
  EXPECT_GE(highBits, function.minHighBits) << "at " << high.worstInput;
  std::cout << std::format("| {} | {:.2f} | {:.2f} | {} | {:.1f} | {:.2f} | {} |\n", function.name,
                           normal.worstUlps, normal.cyclesPerElement, normal.codeBytes, highBits,
                           high.cyclesPerElement, high.codeBytes);
}

/// The form that attention takes, whose operands are never above a few.
TEST(RoughExp2, IsWithinOnePercentAndExactlyZeroFarBelow) {
  ScriptRunner runner("kernel.map @f elementwise (%x: f32) -> bf16 {\n"
                      "%y = math.exp2 %x fastmath<afn> : f32\n kernel.yield %y : f32 }");
  std::vector<float> inputs = {-INFINITY, -3e38F, -1e9F, -70000, -200};
  const size_t hidden = inputs.size();
  while (inputs.size() < kChunk / 2)
    inputs.push_back(8 - 0.0311F * float(inputs.size()));
  runner.core().write(kInputAddress, inputs);
  runner.call("f", {.sizes = {1, 1, kChunk / 2}, .operands = {{kInputAddress}, {kOutputAddress}}});
  const std::vector<uint16_t> outputs = runner.core().read<uint16_t>(kOutputAddress, inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    double expected = index < hidden ? 0 : std::exp2(inputs[index]);
    ASSERT_NEAR(xdna::fromBf16(outputs[index]), expected, 0.01 * expected) << inputs[index];
  }
}

INSTANTIATE_TEST_SUITE_P(All, Functions, testing::ValuesIn(kFunctions),
                         [](const auto &info) { return info.param.name; });

} // namespace
} // namespace deploy::backend
