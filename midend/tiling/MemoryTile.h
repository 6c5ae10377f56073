// Plans the memory tiles, which all hold the same buffers at the same addresses.
#pragma once

#include "midend/array/Fabric.h"
#include "midend/tiling/Arena.h"
#include "midend/tiling/Tiling.h"

namespace deploy::array {

/// Nearly all layers have the default sizes. They then find their buffers where the layers before
/// them did, and fewer words of the descriptors change.
struct MemoryTileNeeds {
  /// The rings of the two input streams. That of a resident column stream holds one panel.
  int64_t rowBytes = fabric::kRingSlots * fabric::kRingSlotBytes;
  int64_t columnBytes = rowBytes;
  /// For the results of each of the column's cores.
  int64_t outputSlotBytes = 16 * 1024;

  bool fits() const;
};

MemoryTileNeeds memoryTileNeeds(const TiledLayer &layer);

struct MemoryTilePlan {
  MemoryTileNeeds needs;
  int64_t rowRing = 0, columnRing = 0, outputSlots = 0;
  /// Which of each pair of locks the phase uses.
  int parity = 0;
  /// The buffers overlap those of the phase before.
  bool isExclusive = false;
};

/// Places the buffers of one phase after another. They are live from when the phase before runs,
/// which is when they start to fill.
class MemoryTilePlanner {
public:
  /// The needs must fit.
  MemoryTilePlan place(const MemoryTileNeeds &needs);

private:
  static Arena empty();
  std::optional<MemoryTilePlan> tryPlace(const MemoryTileNeeds &needs);

  Arena arena = empty();
  std::optional<MemoryTilePlan> last;
  int64_t now = 0;
};

} // namespace deploy::array
