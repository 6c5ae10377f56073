// Plans the memory tiles, which all hold the same buffers at the same addresses.

#include "midend/tiling/MemoryTile.h"

#include "midend/tiling/Sweeps.h"

using namespace deploy;
using namespace deploy::array;
using xdna::kCoreRows;
using xdna::kWordBytes;

namespace {

constexpr int64_t kAlignment = 256;
constexpr int64_t kMemory = xdna::kMemoryTileLimits.memoryBytes;

int64_t panelBytes(const TiledLayer &layer) {
  int64_t words = 0;
  for (const Slot &slot : layer.plan.slots)
    if (slot.isLoaded() && layer.portOf(slot) == Port::Column)
      words += streamWordsOf(slot, layer.tiling.tile) * layer.slicesOf(slot) *
               layer.timesFor(layer.reloadDims(slot));
  return words * kWordBytes / layer.stepsOf(~layer.plan.reducedDims());
}

} // namespace

bool MemoryTileNeeds::fits() const {
  return rowBytes + alignUp(columnBytes, kAlignment) + kCoreRows * outputSlotBytes <= kMemory;
}

MemoryTileNeeds array::memoryTileNeeds(const TiledLayer &layer) {
  MemoryTileNeeds needs;
  int64_t result =
      streamWordsOf(layer.plan.slots[layer.plan.result], layer.tiling.tile) * kWordBytes;
  needs.outputSlotBytes = alignUp(result, needs.outputSlotBytes);
  if (layer.tiling.resident)
    needs.columnBytes = panelBytes(layer);
  // A wider panel saves passes over the other operand, which is worth squeezing the rest for.
  if (!needs.fits()) {
    needs.outputSlotBytes = alignUp(result, kAlignment);
    needs.rowBytes /= 2;
  }
  return needs;
}

Arena MemoryTilePlanner::empty() { return {{0, kMemory}, kAlignment}; }

std::optional<MemoryTilePlan> MemoryTilePlanner::tryPlace(const MemoryTileNeeds &needs) {
  Lifetime lifetime{now, now + 1};
  int64_t outputBytes = kCoreRows * needs.outputSlotBytes;
  std::optional<int64_t> outputs;
  if (last && last->needs.outputSlotBytes == needs.outputSlotBytes) {
    // Output slots have the same locks in every phase, so the next phase can take them over.
    outputs = last->outputSlots;
    arena.claim(*outputs, outputBytes, lifetime);
  } else {
    outputs = arena.allocate(outputBytes, lifetime);
  }
  std::optional<int64_t> row = arena.allocate(needs.rowBytes, lifetime);
  std::optional<int64_t> column = arena.allocate(needs.columnBytes, lifetime);
  if (!outputs || !row || !column)
    return std::nullopt;
  return MemoryTilePlan{needs, *row, *column, *outputs, int(now % 2)};
}

MemoryTilePlan MemoryTilePlanner::place(const MemoryTileNeeds &needs) {
  last = tryPlace(needs);
  if (!last) {
    arena = empty();
    last = tryPlace(needs);
    last->isExclusive = true;
  }
  arena.advanceTo(++now);
  return *last;
}
