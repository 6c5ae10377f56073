// Weights that stay in four or eight bits until a core multiplies them.
//
// A weight is (code - zero point) * scale. A *unit* holds those of 8 rows and 32 steps of k: four
// blocks of signed codes, then the rows' scales as bf16, then their zero points as signed bytes. A
// matrix lies in DRAM as units in the order [k / 32][row / 8], whatever tiles it is read in.
#pragma once

#include "midend/kernel/Panels.h"

namespace deploy::kernel {

constexpr int64_t kUnitDepth = kMatmulKGranule * kBlockSide;

struct CodeFormat {
  /// 4 or 8.
  int64_t bits = 4;
  /// How many steps of k share a scale: 16 or 32.
  int64_t run = kUnitDepth;
  /// Each scale is the sum of two bf16.
  bool hasSplitScales = false;
  bool hasZeroPoints = false;

  bool operator==(const CodeFormat &) const = default;

  static constexpr int64_t kScaleRowBytes = 2 * kBlockSide;

  bool isValid() const { return (bits == 4 || bits == 8) && (run == 16 || run == kUnitDepth); }
  int64_t runs() const { return kUnitDepth / run; }
  int64_t scaleParts() const { return hasSplitScales ? 2 : 1; }
  int64_t blockBytes() const { return kBlockSide * bits; }
  /// Within a unit. The scales are in the order [run][part][row], and the zero points [run][row].
  int64_t scalesOffset() const { return kMatmulKGranule * blockBytes(); }
  int64_t zeroPointsOffset() const {
    return scalesOffset() + runs() * scaleParts() * kScaleRowBytes;
  }
  int64_t unitBytes() const {
    return zeroPointsOffset() + (hasZeroPoints ? runs() * kBlockSide : 0);
  }
  /// From one unit to the next in a core, whose loads must be aligned.
  int64_t pitchBytes() const {
    return (unitBytes() + blockBytes() - 1) / blockBytes() * blockBytes();
  }
};

/// What a kernel.coded_matmul does beside reading its format.
struct CodedProduct {
  CodeFormat codes;
  bool splitsLhs = false, isFine = false, isShort = false;

  /// The cycles of one call, with sizes in blocks, if no two operands share a bank.
  int64_t estimateCycles(int64_t m, int64_t n, int64_t k) const;
};

/// How many steps of its loop a kernel.coded_matmul may read ahead.
constexpr int kCodedMatmulOverrun = 3;

} // namespace deploy::kernel
