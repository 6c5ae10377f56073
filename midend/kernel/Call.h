// What one call of a kernel gives it at run time, and how its operands must lie in memory.
#pragma once

#include "midend/kernel/Kernel.h"

#include <array>

namespace deploy::kernel {

/// A map works on this many lanes at once. Each row of an operand along lanes is read, and each
/// row of such a result is written, up to the next multiple. Spare lanes may hold anything.
constexpr int64_t kMapLanes = 32;

/// A map's pipelined loop may load this many vectors that it does not use.
constexpr int64_t kMapOverrun = 7;

/// kernel.depthwise computes this many pixels at once, which share the loads of the weights and
/// hide each other's latency. Its pipelined loop may load the operands of some taps that it does
/// not use.
constexpr int64_t kDepthwisePixels = 4, kDepthwiseOverrun = 3;

/// The bytes that a map touches in one row of an operand along lanes.
constexpr int64_t mapRowBytes(Storage storage, int64_t lanes) {
  return (lanes + kMapLanes - 1) / kMapLanes * kMapLanes * elementBytes(storage);
}

/// The address and both strides of a map's operand are multiples of this many bytes.
constexpr int64_t mapAlignmentBytes(MapInput operand) {
  return operand.isScalar ? 4 : std::min<int64_t>(64, kMapLanes * elementBytes(operand.storage));
}

/// The same for the operands of every other kernel.
constexpr int64_t kBlockAlignmentBytes = 64;

struct CallOperand {
  /// Bytes from the start of the core's own data memory.
  int64_t address = 0;
  /// In bytes; may be zero or negative. Each kernel's description says what they step over.
  std::array<int64_t, 2> strides = {0, 0};
  /// For a call's `outerSizes`.
  std::array<int64_t, 2> outerStrides = {0, 0};
};

struct Call {
  /// As each kernel's description gives them. A kernel with two sizes ignores the third.
  std::array<int64_t, 3> sizes = {1, 1, 1};
  /// The inputs, then the result.
  llvm::SmallVector<CallOperand, 4> operands;
  /// Matrix products and reductions: start from the result's old value.
  bool accumulate = false;
  /// int8 matrix products.
  bool lhsSigned = true;
  bool rhsSigned = true;
  /// kernel.clear: bit i is set if byte i of each vector is to be zeroed.
  uint64_t clearMask = 0;
  /// A map that reduces along d1: a further level around d0, and one around d1. The first needs
  /// lanes that fit one vector. The second reads up to kMapOverrun steps past its end, which must
  /// lie in the core's memory.
  std::array<int64_t, 2> outerSizes = {1, 1};
};

} // namespace deploy::kernel
