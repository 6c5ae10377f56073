// Arranges the three sizes of a map's call as the four loop levels that its kernel has.
#pragma once

#include "midend/kernel/Call.h"

namespace deploy::backend {

/// Levels 0 and 1 are one pipelined hardware loop, in which each pointer does a 2-D walk. Levels 2
/// and 3 are one loop around it. A reduction runs over levels 0 and 1.
struct LoopNest {
  struct Level {
    int64_t size = 1;
    /// In bytes, for each operand.
    llvm::SmallVector<int64_t, 4> strides;
  };
  llvm::SmallVector<int64_t, 4> addresses;
  std::array<Level, 4> levels;

  int64_t innerTrips() const { return levels[0].size * levels[1].size; }
  int64_t outerTrips() const { return levels[2].size * levels[3].size; }
  /// What takes an operand from the end of `level`, 0 or 2, to the next step of the level above.
  int64_t wrapStep(size_t level, size_t operand) const;
};

/// `operands` describes the call's operands, the result last. The inner loop loads `overrun`
/// vectors past its end; the nest keeps those loads inside the core's memory.
LoopNest planLoops(kernel::MapKind kind, llvm::ArrayRef<kernel::MapInput> operands,
                   const kernel::Call &call, int64_t overrun);

} // namespace deploy::backend
