// Packs panels on the host, and estimates the cycles of the kernels that use them.

#include "midend/kernel/Panels.h"

#include "xdna/numbers/Bfp16.h"

#include <cstring>

namespace deploy::kernel {

using Group = std::span<const float, kBlockSide>;

static float powerOfTwo(int exponent) {
  return std::bit_cast<float>((exponent + std::numeric_limits<float>::max_exponent - 1) << 23);
}

/// As xdna::toBfp16 rounds, and several times as fast for all but the rarest groups.
static xdna::Bfp16Group convert(Group values) {
  constexpr float kRounder = 0x1.8p23F;
  constexpr int kLeastExponent = 24, kMostExponent = 230;
  int32_t largest = 0;
  for (float value : values)
    largest = std::max(largest, std::bit_cast<int32_t>(value) & INT32_MAX);
  int exponent = largest >> 23;
  if (exponent < kLeastExponent || exponent > kMostExponent)
    return largest == 0 ? xdna::Bfp16Group() : xdna::toBfp16(values);
  xdna::Bfp16Group group{uint8_t(exponent)};
  float scale = powerOfTwo(xdna::kBfp16Bias - exponent);
  bool overflows = false;
  for (int lane = 0; lane < kBlockSide; ++lane) {
    auto mantissa = int32_t(values[lane] * scale + kRounder - kRounder);
    overflows |= mantissa > INT8_MAX;
    group.mantissas[lane] = int8_t(mantissa);
  }
  return overflows ? xdna::toBfp16(values) : group;
}

/// Returns the end of what it wrote.
static uint8_t *writeGroup(uint8_t *bytes, Group values, PanelPart part) {
  xdna::Bfp16Group group = convert(values);
  if (part != PanelPart::High) {
    double unit = std::ldexp(1.0, group.exponent - xdna::kBfp16Bias);
    std::array<float, kBlockSide> rest{};
    for (int lane = 0; lane < kBlockSide; ++lane)
      rest[lane] = values[lane] - static_cast<float>(group.mantissas[lane] * unit);
    if (part == PanelPart::Nibbles) {
      auto nibbleOf = [scale = kNibbleSteps / unit](float value) {
        // Counted from the lowest, so that the conversion rounds down. It also takes NaN there.
        double steps = value * scale + (kNibbleSteps + 1) / 2.0;
        return (steps > 0 ? int(std::min<double>(steps, kNibbleSteps - 1)) : 0) ^ kNibbleSteps / 2;
      };
      for (int lane = 0; lane < kBlockSide; lane += 2)
        *bytes++ = uint8_t(nibbleOf(rest[lane]) + kNibbleSteps * nibbleOf(rest[lane + 1]));
      return bytes;
    }
    group = convert(rest);
  }
  std::memcpy(bytes, &group, sizeof group);
  return bytes + sizeof group;
}

std::vector<uint8_t> packPanel(std::span<const float> values, int64_t rows, int64_t k,
                               PanelPart part) {
  std::vector<uint8_t> panel(part == PanelPart::Nibbles ? nibbleBytes(rows, k)
                                                        : panelBytes(rows, k));
  uint8_t *next = panel.data();
  constexpr int64_t kPairRows = kMatmulRowGranule * kBlockSide;
  for (int64_t first = 0; first < rows * kBlockSide; first += kPairRows) {
    for (int64_t step = 0; step < k; ++step) {
      for (int64_t row = first; row < first + kPairRows; ++row)
        next = writeGroup(next, values.subspan((row * k + step) * kBlockSide).first<kBlockSide>(),
                          part);
    }
  }
  return panel;
}

int64_t estimateMatmulCycles(int64_t m, int64_t n, int64_t k, bool accumulate) {
  // A block of C takes four cycles of its bank to store, and as many to load.
  constexpr int64_t kLeastCyclesPerBlock = 8;
  return (accumulate ? 50 : 46) + m * n * std::max(k, kLeastCyclesPerBlock);
}

int64_t estimateUnpackCycles(int64_t rows, int64_t k) {
  constexpr int64_t kCallCycles = 37, kGroupCycles = 9;
  return kCallCycles + rows * k / (kMatmulRowGranule * kMatmulKGranule) * kGroupCycles;
}

int64_t estimatePackCycles(Storage source, bool transposed, int64_t rows, int64_t k,
                           PanelPart part) {
  constexpr int64_t kGroupBlocks = kMatmulRowGranule * kMatmulKGranule;
  // By source, orientation and part, as kernel-rates measures them. The loads bound the rate, or
  // else the port that shuffles share with the stores.
  struct Cycles {
    int64_t call, group;
  };
  constexpr Cycles kCycles[2][2][2] = {{{{30, 16}, {38, 20}}, {{30, 25}, {54, 29}}},
                                       {{{30, 32}, {40, 32}}, {{27, 77}, {24, 89}}}};
  Cycles cycles = kCycles[source == Storage::F32][transposed][part == PanelPart::Low];
  return cycles.call + rows * k / kGroupBlocks * cycles.group;
}

} // namespace deploy::kernel
