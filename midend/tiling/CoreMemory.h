// Plans a core's data memory for one layer.
#pragma once

#include "midend/tiling/Tiling.h"

namespace deploy::array {

/// Where a core drops the words of a stream that are meant for other cores.
constexpr int64_t kSinkBytes = 1280;

struct CoreMemory {
  /// For each slot, the address of each of its buffers.
  llvm::SmallVector<llvm::SmallVector<int64_t, 2>> addresses;
  /// Only if a stream carries slices.
  int64_t sink = 0;
};

/// The bytes by which the buffers that are live together exceed a core's memory; not positive if
/// they do not.
int64_t excessCoreBytes(const TiledLayer &layer);

/// Temporaries that are never live together share memory. With `avoidStalls`, buffers that
/// a kernel or the DMA uses at the same time go to different banks, as far as there are any.
std::optional<CoreMemory> planCoreMemory(const TiledLayer &layer, bool avoidStalls = true);

} // namespace deploy::array
