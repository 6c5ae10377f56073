// Packs panels on the host, and estimates the cycles of the kernels that use them.

#include "midend/kernel/Panels.h"

#include "xdna/numbers/Bfp16.h"

#include <ranges>

#include <cstring>

namespace deploy::kernel {

namespace {

/// A pair of blocks is packed at once: each lane has one row, so no step works across lanes.
constexpr int kPairRows = kMatmulRowGranule * kBlockSide;
template <typename Value>
using Lanes = std::array<Value, kPairRows>;
template <typename Value>
using Pair = std::array<Lanes<Value>, kBlockSide>;

struct RoundedPair {
  Lanes<int32_t> exponents{};
  Pair<int32_t> mantissas{};
};

float powerOfTwo(int exponent) {
  return std::bit_cast<float>((exponent + std::numeric_limits<float>::max_exponent - 1) << 23);
}

/// Between these exponents, scaling a group neither overflows nor loses a bit that counts.
constexpr int kLeastExponent = 24, kMostExponent = 230;

/// As xdna::toBfp16 rounds, and many times as fast for all but the rarest groups.
RoundedPair round(const Pair<float> &values) {
  constexpr float kRounder = 0x1.8p23F;
  RoundedPair pair;
  for (const Lanes<float> &column : values)
    for (int row = 0; row < kPairRows; ++row)
      pair.exponents[row] =
          std::max(pair.exponents[row], std::bit_cast<int32_t>(column[row]) >> 23 & UINT8_MAX);
  Lanes<float> scales;
  Lanes<int32_t> isRare;
  for (int row = 0; row < kPairRows; ++row) {
    const int exponent = std::clamp(pair.exponents[row], kLeastExponent, kMostExponent);
    scales[row] = powerOfTwo(xdna::kBfp16Bias - exponent);
    isRare[row] = int(exponent != pair.exponents[row] && pair.exponents[row] != 0);
  }
  for (int column = 0; column < kBlockSide; ++column)
    for (int row = 0; row < kPairRows; ++row) {
      // The sum has the mantissa in its lowest bits.
      const auto bits = std::bit_cast<uint32_t>(values[column][row] * scales[row] + kRounder);
      pair.mantissas[column][row] = int32_t(bits - std::bit_cast<uint32_t>(kRounder));
      isRare[row] |= int(pair.mantissas[column][row] > INT8_MAX);
    }
  for (int row = 0; row < kPairRows; ++row) {
    if (isRare[row] == 0)
      continue;
    std::array<float, kBlockSide> group{};
    for (int column = 0; column < kBlockSide; ++column)
      group[column] = values[column][row];
    const xdna::Bfp16Group exact = xdna::toBfp16(group);
    pair.exponents[row] = exact.exponent;
    for (int column = 0; column < kBlockSide; ++column)
      pair.mantissas[column][row] = int32_t{exact.mantissas[column]};
  }
  return pair;
}

/// Each of these two returns the end of what it wrote.
uint8_t *writeGroups(uint8_t *bytes, const RoundedPair &pair) {
  for (int row = 0; row < kPairRows; ++row) {
    *bytes++ = uint8_t(pair.exponents[row]);
    for (const Lanes<int32_t> &column : pair.mantissas)
      *bytes++ = uint8_t(column[row]);
  }
  return bytes;
}

uint8_t *writePair(uint8_t *bytes, Pair<float> values, PanelPart part) {
  const RoundedPair high = round(values);
  if (part == PanelPart::High)
    return writeGroups(bytes, high);

  Lanes<float> units;
  for (int row = 0; row < kPairRows; ++row) {
    // The least units are no normal floats. A group of zeros may have any.
    const int power = high.exponents[row] == 0 ? 0 : high.exponents[row] - xdna::kBfp16Bias;
    units[row] = powerOfTwo(power / 2) * powerOfTwo(power - power / 2);
  }
  for (int column = 0; column < kBlockSide; ++column)
    for (int row = 0; row < kPairRows; ++row)
      values[column][row] -= float(high.mantissas[column][row]) * units[row];
  if (part == PanelPart::Low)
    return writeGroups(bytes, round(values));

  Pair<int32_t> nibbles;
  for (int column = 0; column < kBlockSide; ++column)
    for (int row = 0; row < kPairRows; ++row) {
      // Counted from the lowest, so that the conversion rounds down. It also takes NaN there.
      const float steps =
          values[column][row] / units[row] * kNibbleSteps + (kNibbleSteps + 1) / 2.0F;
      nibbles[column][row] =
          int(std::min(steps > 0 ? steps : 0, kNibbleSteps - 1.0F)) ^ kNibbleSteps / 2;
    }
  for (int row = 0; row < kPairRows; ++row)
    for (int column = 0; column < kBlockSide; column += 2)
      *bytes++ = uint8_t(nibbles[column][row] + kNibbleSteps * nibbles[column + 1][row]);
  return bytes;
}

} // namespace

void packPanel(std::span<uint8_t> panel, const MatrixView &matrix, PanelPart part) {
  auto read = [&](float *into, int64_t index, size_t count) {
    std::memcpy(into, matrix.floats + index * sizeof(float), count * sizeof(float));
  };
  uint8_t *next = panel.data();
  for (size_t top = 0; top < matrix.rows.size(); top += kPairRows) {
    const std::span rows = std::span(matrix.rows).subspan(top, kPairRows);
    const bool areNeighbours =
        std::ranges::equal(rows, std::views::iota(rows.front(), rows.front() + kPairRows));
    for (size_t left = 0; left < matrix.columns.size(); left += kBlockSide) {
      Pair<float> pair{};
      for (int column = 0; column < kBlockSide; ++column) {
        const int64_t offset = matrix.columns[left + column];
        if (areNeighbours && rows.front() + offset >= 0) {
          read(pair[column].data(), rows.front() + offset, kPairRows);
          continue;
        }
        for (int row = 0; row < kPairRows; ++row)
          if (rows[row] + offset >= 0)
            read(&pair[column][row], rows[row] + offset, 1);
      }
      next = writePair(next, pair, part);
    }
  }
}

std::vector<uint8_t> packPanel(std::span<const float> values, int64_t rows, int64_t k,
                               PanelPart part) {
  MatrixView matrix{reinterpret_cast<const char *>(values.data())};
  for (int64_t row = 0; row < rows * kBlockSide; ++row)
    matrix.rows.push_back(row * k * kBlockSide);
  for (int64_t column = 0; column < k * kBlockSide; ++column)
    matrix.columns.push_back(column);
  std::vector<uint8_t> panel(part == PanelPart::Nibbles ? nibbleBytes(rows, k)
                                                        : panelBytes(rows, k));
  packPanel(panel, matrix, part);
  return panel;
}

int64_t estimateMatmulCycles(int64_t m, int64_t n, int64_t k, bool accumulate) {
  // A block of C takes four cycles of its bank to store, and as many to load.
  constexpr int64_t kLeastCyclesPerBlock = 8;
  return (accumulate ? 50 : 46) + m * n * std::max(k, kLeastCyclesPerBlock);
}

int64_t estimateRebaseCycles(int64_t rows, int64_t keys) {
  constexpr int64_t kCallCycles = 40, kRowCycles = 62, kBlockCycles = 5;
  return kCallCycles + rows * (kRowCycles + keys * kBlockCycles);
}

int64_t estimateUnpackCycles(int64_t rows, int64_t k) {
  constexpr int64_t kCallCycles = 37, kGroupCycles = 9;
  return kCallCycles + rows * k / (kMatmulRowGranule * kMatmulKGranule) * kGroupCycles;
}

int64_t estimatePackCycles(Storage source, bool transposed, int64_t rows, int64_t k,
                           PackedParts parts) {
  constexpr int64_t kGroupBlocks = kMatmulRowGranule * kMatmulKGranule;
  // By source, orientation and part, as kernel-rates measures them. The loads bound the rate, or
  // else the port that shuffles share with the stores.
  struct Cycles {
    int64_t call, group;
  };
  constexpr Cycles kCycles[2][2][3] = {{{{30, 16}, {38, 20}, {42, 35}}, {{30, 25}, {54, 29}}},
                                       {{{30, 32}, {40, 32}, {51, 38}}, {{27, 77}, {24, 89}}}};
  Cycles cycles = kCycles[source == Storage::F32][transposed][size_t(parts)];
  return cycles.call + rows * k / kGroupBlocks * cycles.group;
}

} // namespace deploy::kernel
