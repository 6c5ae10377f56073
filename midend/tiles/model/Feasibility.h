// Whether the descriptors and the memory tiles can serve a tiled nest.
#pragma once

#include "midend/array/Fabric.h"
#include "midend/tiles/model/TiledNest.h"

namespace deploy::tile {

/// Whether a core has a descriptor for each copy of a buffer, and each tile's walk fits one, both
/// there and where the memory tile trims it. A stripe's tiles must also stay within their shards.
bool fitsDescriptors(const TiledNest &nest);

/// The sizes of the buffers in a memory tile. Nearly all nests have the default ones. They then
/// find their buffers where the nests before them did, and fewer words of the descriptors change.
struct StagingNeeds {
  explicit StagingNeeds(const TiledNest &nest);

  /// The rings of the two input streams. That of a replayed column stream holds one pass.
  int64_t rowBytes = fabric::kRingSlots * fabric::kRingSlotBytes;
  int64_t columnBytes = rowBytes;
  /// Beside a neighbour's buffers, the first may be cut down to this.
  int64_t leastRowBytes = 0;
  /// For the results of each of the column's cores. Few tiles are larger than a bank of a core.
  int64_t outputSlotBytes = xdna::kCoreBankBytes;

  /// What they may take together.
  int64_t room;

  /// Of each buffer.
  static constexpr int64_t kAlignment = 256;
  /// A ring's size changes by so much, which keeps its slots aligned.
  static constexpr int64_t kRingGranule = fabric::kRingSlots * 4 * kAlignment;
  bool fits() const;
};

/// Whether each step of the replayed loops brings the same whole panel, and a memory tile holds it.
bool canBeReplayed(const TiledNest &nest);

} // namespace deploy::tile
