// Packs panels on the host, and estimates the cycles of the kernels that use them.

#include "midend/kernel/Panels.h"

#include "xdna/numbers/Bfp16.h"

#include <cstring>

namespace deploy::kernel {

static xdna::Bfp16Group convertGroup(std::span<const float, kBlockSide> values, PanelPart part) {
  xdna::Bfp16Group high = xdna::toBfp16(values);
  if (part == PanelPart::High)
    return high;
  std::array<float, kBlockSide> rest{};
  for (int lane = 0; lane < kBlockSide; ++lane)
    rest[lane] = values[lane] - static_cast<float>(high.value(lane));
  return xdna::toBfp16(rest);
}

std::vector<uint8_t> packPanel(std::span<const float> values, int64_t rows, int64_t k,
                               PanelPart part) {
  std::vector<uint8_t> panel(panelBytes(rows, k));
  uint8_t *next = panel.data();
  constexpr int64_t kPairRows = kMatmulRowGranule * kBlockSide;
  for (int64_t first = 0; first < rows * kBlockSide; first += kPairRows) {
    for (int64_t step = 0; step < k; ++step) {
      for (int64_t row = first; row < first + kPairRows; ++row) {
        xdna::Bfp16Group group =
            convertGroup(values.subspan((row * k + step) * kBlockSide).first<kBlockSide>(), part);
        std::memcpy(next, &group, sizeof group);
        next += sizeof group;
      }
    }
  }
  return panel;
}

int64_t estimateMatmulCycles(int64_t m, int64_t n, int64_t k, bool accumulate) {
  // A block of C takes four cycles of its bank to store, and as many to load.
  constexpr int64_t kLeastCyclesPerBlock = 8;
  return (accumulate ? 50 : 46) + m * n * std::max(k, kLeastCyclesPerBlock);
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
