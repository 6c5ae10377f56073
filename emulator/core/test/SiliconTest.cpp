// The core against what other people measured on silicon. Their files are not part of this project:
// the tests read them from the folder that XDNA_BINARIES names (see docs/emulator-core.md).
#include "emulator/core/test/Harness.h"
#include "support/File.h"
#include "xdna/array/Costs.h"
#include "xdna/numbers/Bfp16.h"

#include <gtest/gtest.h>

#include <random>
#include <regex>

namespace deploy::emulator::test {
namespace {

using xdna::Bfp16Group;

/// Nothing if the file is not there.
std::optional<std::string> readEvidence(const std::filesystem::path &name) {
  const char *folder = std::getenv("XDNA_BINARIES");
  if (!folder || !std::filesystem::exists(folder / name))
    return std::nullopt;
  const auto bytes = readFile(folder / name);
  return std::string(bytes.begin(), bytes.end());
}

auto matches(const std::string &text, const std::regex &pattern) {
  return std::vector<std::smatch>(std::sregex_iterator(text.begin(), text.end(), pattern), {});
}

Bfp16Group convertOnCore(const std::vector<float> &values, int mode) {
  const Registers after = Registers()
                              .set("dm0", values)
                              .set("crrnd", mode)
                              .run(spaced("vconv.bfp16ebs8.fp32 ex0, dm0"), {"x0", "e0"});
  Bfp16Group group{after.get<uint8_t>("e0", 1)[0]};
  std::ranges::copy(after.get<int8_t>("x0", 8), group.mantissas.begin());
  return group;
}

TEST(Silicon, ConverterGivesTheRecordedBlocks) {
  const std::regex blockPattern(R"(block \d \(e= *(\d+)\):(.*))");
  const std::regex lanePattern(R"((\S+)->m=(-?\d+))");
  for (const std::string probe : {"p0", "p2", "p3"}) {
    const auto record = readEvidence("bfp16_converter_results/" + probe + "-2026-08-28.txt");
    if (!record)
      GTEST_SKIP() << "XDNA_BINARIES does not hold bfp16_converter_results";
    const auto blocks = matches(*record, blockPattern);
    EXPECT_FALSE(blocks.empty());
    for (const std::smatch &block : blocks) {
      Bfp16Group recorded{static_cast<uint8_t>(std::stoi(block[1]))};
      std::vector<float> values;
      const std::string lanes = block[2];
      for (const std::smatch &lane : matches(lanes, lanePattern)) {
        const auto mantissa = static_cast<int8_t>(std::stoi(lane[2]));
        const float value = std::strtof(lane.str(1).c_str(), nullptr);
        recorded.mantissas.at(values.size()) = mantissa;
        // The record does not print the sign of a NaN.
        values.push_back(std::isnan(value) && mantissa < 0 ? -value : value);
      }
      EXPECT_EQ(convertOnCore(values, 0), recorded) << block[0];
    }
  }
}

TEST(Silicon, ConverterRaisesTheExponentInTheRecordedModes) {
  const auto record = readEvidence("bfp16_converter_results/p1-2026-08-27.txt");
  if (!record)
    GTEST_SKIP() << "XDNA_BINARIES does not hold bfp16_converter_results";
  // That probe converts a group whose largest mantissas are exactly ±127.5.
  const std::string probe = record->substr(record->find("case sat"));
  const auto modes = matches(probe, std::regex(R"(mode +(\d+) .*=\[(\d+))"));
  EXPECT_EQ(modes.size(), 10);
  for (const std::smatch &mode : modes)
    EXPECT_EQ(convertOnCore({127.5F / 64, -127.5F / 64}, std::stoi(mode[1])).exponent,
              std::stoi(mode[2]))
        << mode[0];
}

/// The kernel of scalable-analyses/xdna. Its operands are laid out as docs/source/xdna2_kernel.rst
/// says, at the addresses of src/XDNA2.mlir. A tile is 8x8 values of the 64x64 result.
struct HandScheduledKernel : testing::Test {
  static constexpr size_t kTiles = 8;
  static constexpr size_t kDepth = 12;
  static constexpr uint32_t kA = 1024;
  static constexpr uint32_t kB = 25856;
  static constexpr uint32_t kC = 40960;

  void SetUp() override {
    const auto text = readEvidence("bfp16_hand_scheduled/" + name + ".s");
    if (!text)
      GTEST_SKIP() << "XDNA_BINARIES does not hold bfp16_hand_scheduled";
    source = *text;
  }

  /// Like their benchmark, this calls the kernel in a loop and sets its arguments each time.
  Bytes benchmark(int calls) const {
    std::string arguments;
    int pointer = 0;
    for (const uint32_t address : {kA, kB, kC, kC + 0x2000})
      arguments +=
          std::format("nopa; nopb; nops; movxm p{}, #{}; nopv\n", pointer++, 0x70000 + address);
    return programOf(std::format(R"(
        movx r8, #{}
        .p2align 4
      call:
        nopa; nopb; nops; jl #{}; nopv
        {}
        nopa; nopb; nops; add r8, r8, #-1; nopm; nopv
        jnz r8, #call
        {}
        done
        {})",
                                 calls, name, arguments, repeat(5), source));
  }

  Cycle run(LoneCore &core) const {
    core.write(kA, a);
    core.write(kB, b);
    core.write(kC, std::vector<float>(kTiles * kTiles * 64));
    return core.run();
  }

  /// Adds the products of the tile (m, n) for k in [begin, end), in the kernel's order.
  void accumulate(std::vector<float> &tile, size_t m, size_t n, size_t begin, size_t end) const {
    const auto groupAt = [](size_t row, size_t k) {
      return (row / 16 * kDepth + k) * 16 + row % 16;
    };
    for (size_t lane = 0; lane < tile.size(); ++lane) {
      for (size_t k = begin; k < end; ++k) {
        double sum = 0;
        for (int i = 0; i < 8; ++i)
          sum +=
              a[groupAt(8 * m + lane / 8, k)].value(i) * b[groupAt(8 * n + lane % 8, k)].value(i);
        tile[lane] += static_cast<float>(sum);
      }
    }
  }

  static std::vector<Bfp16Group> randomOperand(unsigned seed) {
    std::mt19937 random(seed);
    std::vector<Bfp16Group> groups(8 * kTiles * kDepth);
    for (Bfp16Group &group : groups) {
      std::array<float, 8> values;
      std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random); });
      group = xdna::toBfp16(values);
    }
    return groups;
  }

  const std::string name = "tensor_kernel_64x96x64_bfp16_bfp16_fp32";
  const std::vector<Bfp16Group> a = randomOperand(1);
  const std::vector<Bfp16Group> b = randomOperand(2);
  std::string source;
};

// Its authors time the kernel but check no result, and its source differs from their description in
// two ways that show here. It stores the four tiles of a 2x2 block in another order, and in the
// last block two accumulators trade places after k = 7 (lines 230 to 237).
TEST_F(HandScheduledKernel, GivesTheProductThatItsSourceSpellsOut) {
  LoneCore core(benchmark(1), PortCheck::Off);
  run(core);
  for (size_t m = 0; m < kTiles; ++m) {
    for (size_t n = 0; n < kTiles; ++n) {
      const size_t block = m / 2 * 4 + n / 2;
      const bool isLast = block == 15;
      const size_t place = n % 2 * 32 + 2 * block + (n % 2 == 1 && !isLast ? 1 - m % 2 : m % 2);
      const bool isCrossed = isLast && m != n;
      std::vector<float> tile(64);
      accumulate(tile, m, n, 0, 7);
      accumulate(tile, isCrossed ? n : m, isCrossed ? m : n, 7, kDepth);
      EXPECT_EQ(core.read<float>(kC + 256 * place, 64), tile) << "tile " << m << ", " << n;
    }
  }
}

TEST_F(HandScheduledKernel, RunsAtTheMeasuredRate) {
  constexpr int kCalls = 100;
  constexpr double kMeasuredGflops = 1760;
  LoneCore core(benchmark(kCalls), PortCheck::Off);
  const double microseconds = xdna::kTypicalCosts.toMicroseconds(static_cast<double>(run(core)));
  EXPECT_EQ(core.counters().macs, kCalls * 64 * 96 * 64);
  const double gflops = 2e-3 * static_cast<double>(core.counters().macs) / microseconds;
  EXPECT_NEAR(gflops, kMeasuredGflops, 0.03 * kMeasuredGflops);
  std::cout << std::format("estimated {:.0f} GFLOPS, measured {}\n", gflops, kMeasuredGflops);
}

// The kernel lands a load and a move in the accumulators in one cycle, for which llvm-aie has one
// port. The measured rate shows that this costs no time, but not that both arrive.
TEST_F(HandScheduledKernel, BreaksAPortRule) {
  LoneCore core(benchmark(1));
  EXPECT_NE(faultOf(core).find("needs acc_write"), std::string::npos);
}

} // namespace
} // namespace deploy::emulator::test
