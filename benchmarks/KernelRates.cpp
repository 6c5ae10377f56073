// Prints the size of the matrix kernels, and their rates over whole calls on one emulated core.

#include "backend/kernels/test/ScriptRunner.h"
#include "midend/kernel/Panels.h"
#include "support/Error.h"
#include "xdna/array/Costs.h"

#include <iostream>

namespace {

using namespace deploy;
using kernel::kBlockSide;

constexpr int64_t kBankBytes = 0x4000;

/// Fills the three banks that the script does not use.
void fillBanks(backend::ScriptRunner &runner) {
  runner.core().write(kBankBytes, std::vector<uint8_t>(3 * kBankBytes));
}

void printHeading(backend::ScriptRunner &runner, std::string_view kernel, bool withListing) {
  std::cout << std::format("{}: {} bytes\n", kernel, runner.program().kernelBytes("kernel"));
  if (withListing)
    std::cout << runner.program().listing();
}

void measureMatmul(std::string_view type, bool withListing) {
  constexpr std::array<int64_t, 3> kShapes[] = {{64, 64, 128}, {64, 64, 192}, {64, 64, 64},
                                                {32, 48, 64},  {32, 48, 32},  {16, 16, 256}};
  backend::ScriptRunner runner(std::format("kernel.matmul @kernel {}", type));
  fillBanks(runner);
  printHeading(runner, std::format("matmul {}", type), withListing);
  for (auto [m, n, k] : kShapes) {
    kernel::Call call{.sizes = {m / kBlockSide, n / kBlockSide, k / kBlockSide}};
    constexpr int64_t kInt8BlockBytes = kBlockSide * kBlockSide;
    call.operands = {
        {kBankBytes, {kInt8BlockBytes, call.sizes[0] * kInt8BlockBytes}},
        {2 * kBankBytes, {kInt8BlockBytes, call.sizes[2] * kInt8BlockBytes}},
        {3 * kBankBytes,
         {kernel::kAccumulatorBlockBytes, call.sizes[0] * kernel::kAccumulatorBlockBytes}}};
    std::cout << std::format("  {:>10}", std::format("{}x{}x{}", m, n, k));
    for (bool accumulate : {false, true}) {
      call.accumulate = accumulate;
      auto cycles = int64_t(runner.call("kernel", call));
      std::cout << std::format("   {:<2} {:5} cycles {:4} MAC/cycle", accumulate ? "+=" : "=",
                               cycles, m * n * k / cycles);
    }
    std::cout << '\n';
  }
}

void measurePack(std::string_view variant, bool withListing) {
  constexpr int64_t kSide = 8, kBlockBytes = kernel::kAccumulatorBlockBytes;
  backend::ScriptRunner runner(std::format("kernel.pack @kernel {}", variant));
  fillBanks(runner);
  printHeading(runner, std::format("pack {}", variant), withListing);
  auto cyclesFor = [&](int64_t rows) {
    return runner.call("kernel", {.sizes = {rows, kSide},
                                  .operands = {{kBankBytes, {kBlockBytes, kSide * kBlockBytes}},
                                               {2 * kBankBytes},
                                               {3 * kBankBytes}}});
  };
  auto whole = double(cyclesFor(kSide)), half = double(cyclesFor(kSide / 2));
  std::cout << std::format("       64x64   {:8} cycles, {:.2f} for each further block\n", whole,
                           (whole - half) / (kSide * kSide / 2.0));
}

void measureUnpack(bool withListing) {
  backend::ScriptRunner runner("kernel.unpack @kernel");
  fillBanks(runner);
  printHeading(runner, "unpack", withListing);
  for (int64_t rows : {4, 8})
    std::cout << std::format(
        "  {:>10}   {:8} cycles\n", std::format("{}x64", rows * kBlockSide),
        runner.call("kernel", {.sizes = {rows, 8},
                               .operands = {{kBankBytes}, {2 * kBankBytes}, {3 * kBankBytes}}}));
}

void measureDepthwise(bool withListing) {
  constexpr int64_t kPixel = 2 * kernel::kMapLanes, kLine = 20 * kPixel;
  backend::ScriptRunner runner("kernel.depthwise @kernel");
  fillBanks(runner);
  printHeading(runner, "depthwise", withListing);
  constexpr std::array<int64_t, 3> kShapes[] = {{1, 4, 3}, {1, 16, 3}, {4, 16, 3}, {4, 16, 5}};
  for (auto [rows, columns, window] : kShapes) {
    kernel::Call call{.sizes = {columns, window, kernel::kMapLanes},
                      .operands = {{kBankBytes, {kPixel, kPixel}},
                                   {2 * kBankBytes, {0, kPixel}},
                                   {3 * kBankBytes, {2 * kPixel, 0}}}};
    call.outerSizes = {rows, window};
    call.operands.front().outerStrides = {kLine, kLine};
    call.operands.back().outerStrides = {2 * columns * kPixel, 0};
    std::cout << std::format("  {:>7} pixels, {}x{} window {:6} cycles\n",
                             std::format("{}x{}", rows, columns), window, window,
                             runner.call("kernel", call));
  }
}

/// Of the cheapest exponential that is good enough, which is attention's.
double exponentialsPerCycle() {
  constexpr int64_t kLanes = kBankBytes / 4;
  backend::ScriptRunner runner("kernel.map @kernel elementwise (%x: f32) -> bf16 {"
                               " %y = math.exp2 %x fastmath<afn> : f32 kernel.yield %y : f32 }");
  fillBanks(runner);
  return kLanes / double(runner.call("kernel", {.sizes = {1, 1, kLanes},
                                                .operands = {{kBankBytes}, {2 * kBankBytes}}}));
}

} // namespace

int main(int argc, char **argv) try {
  std::string_view flag = argc == 2 ? argv[1] : "";
  if (flag == "--limits") {
    using xdna::Costs;
    const Costs &costs = xdna::kTypicalCosts;
    const double coreCycles = xdna::kColumns * xdna::kCoreRows * costs.cyclesPerMicrosecond;
    std::cout << costs.launchMicroseconds << ' ' << costs.dramBytesPerMicrosecond << ' '
              << coreCycles * Costs::kMacsPerCycle << ' ' << coreCycles * exponentialsPerCycle()
              << '\n';
    return kSuccess;
  }
  bool withListing = flag == "--listing";
  if (argc > 1 && !withListing)
    throw InputError("usage: kernel-rates [--listing | --limits]");
  std::cout << "Estimates from the emulator, with each operand in its own bank (peak: 512)\n";
  for (std::string_view type : {"bfp16", "int8"})
    measureMatmul(type, withListing);
  for (std::string_view variant :
       {"bf16", "bf16 transposed", "f32", "f32 transposed", "bf16 low", "bf16 transposed low",
        "f32 low", "f32 transposed low", "bf16 both", "f32 both"})
    measurePack(variant, withListing);
  measureUnpack(withListing);
  measureDepthwise(withListing);
  return kSuccess;
} catch (const Error &error) {
  std::cerr << error.what() << '\n';
  return error.exitStatus();
}
