// Plans a core's data memory for one nest.
#pragma once

#include "midend/tiles/model/TiledNest.h"

namespace deploy::tile {

/// Where a core drops the words of a stream that are meant for other cores.
constexpr int64_t kSinkBytes = 1280;

/// How hard a plan tries to keep buffers that are used together in different banks.
enum class Care : uint8_t { None, Some, Full };

struct CoreMemory {
  /// An estimate, if the plan avoids them.
  double stallCycles = 0;
  /// For each buffer, the address of each of its copies.
  llvm::SmallVector<llvm::SmallVector<int64_t, 2>> addresses;
  /// Only if a stream carries slices.
  std::optional<int64_t> sink;
};

/// The bytes by which the buffers that are live together exceed a core's memory; not positive if
/// they do not.
int64_t excessCoreBytes(const TiledNest &nest);

/// Temporaries that are never live together share memory.
std::optional<CoreMemory> planCoreMemory(const TiledNest &nest, Care care = Care::Full);

} // namespace deploy::tile
