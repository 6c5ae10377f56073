// Covers a long list of DRAM accesses with few shim tasks.
#pragma once

#include "midend/tiling/Sweeps.h"

namespace deploy::array {

/// Words of one of the dispatch's buffers that pass through a shim channel.
struct Move {
  Buffer buffer = Buffer::Scratch;
  Sweep sweep;
  /// It reads what the phase before writes.
  bool dependent = false;
};

struct ShimTask {
  llvm::SmallVector<DescriptorAttr, 2> chain;
  int64_t runs = 1;
  /// The words that pass through the channel before this task's.
  int64_t firstWord = 0;
  bool dependent = false;
};

/// Joins neighbouring moves into descriptors, and then periodic descriptors into chains that
/// repeat. Greedy, and linear in the number of moves.
std::vector<ShimTask> coverWithTasks(mlir::MLIRContext *context, ArrayRef<Move> moves);

} // namespace deploy::array
