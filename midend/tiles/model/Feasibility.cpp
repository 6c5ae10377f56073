// Whether the descriptors and the memory tiles can serve a tiled nest.

#include "midend/tiles/model/Feasibility.h"

#include "midend/kernel/Panels.h"
#include "midend/kernel/Script.h"
#include "midend/tiles/model/TileWalk.h"

namespace deploy::tile {

using xdna::kWordBytes;

/// Each dimension of a result is trimmed in its last tile only.
static bool canBeTrimmed(const TiledNest &nest, const Action &store) {
  const Shape &tile = nest.tiling.tile;
  TileWalk walk(nest, store);
  Shape tiled = toDims(store.indexing.dims());
  erase_if(tiled, [&](int64_t dim) { return tile[dim] == 1 || nest.flow.keepsTilesWhole(dim); });
  return all_of(seq(dimBit(std::ssize(tiled))), [&](DimSet atEdge) {
    Shape origin(tile.size(), 0);
    for (int64_t which : toDims(atEdge))
      origin[tiled[which]] =
          alignUp(nest.flow.sizes[tiled[which]], tile[tiled[which]]) - tile[tiled[which]];
    return walk.keptWords(origin).fitTo(xdna::TileKind::Memory).has_value();
  });
}

/// A product of floats adds in an order that depends on a block's place among 2x2. So a last tile
/// that begins early repeats the bits of the one before only if it keeps those places.
static bool keepsPlaces(const TiledNest &nest, const Action &store, int64_t dim) {
  const Action *product = nest.flow.product();
  if (!product || !isFloat(product->site.result().storage))
    return true;
  const Shape &tile = nest.tiling.tile;
  int64_t shift = alignUp(nest.flow.sizes[dim], tile[dim]) - nest.flow.sizes[dim];
  return all_of(nest.flow.layoutOf(store).axes, [&](const Axis &axis) {
    const int64_t *place = find(axis.dims, dim);
    if (place == axis.dims.end())
      return true;
    int64_t elements = shift;
    for (int64_t inner : make_range(std::next(place), axis.dims.end()))
      elements *= tile[inner];
    return elements % (kernel::kMatmulRowGranule * kernel::kBlockSide) == 0;
  });
}

/// No word may be left to a race between two results whose last bits can differ.
static bool hasOneOutcome(const TiledNest &nest, const Action &store) {
  const Dataflow &flow = nest.flow;
  const Shape &tile = nest.tiling.tile;
  if (int64_t dim = nest.tiling.rowDim; store.isOnChip())
    return dim < 0 || !flow.keepsTilesWhole(dim) || keepsPlaces(nest, store, dim);
  if (flow.overlap == 0)
    return true;
  // The overlap must be trimmed off the stripe's last tile, and leave some of it.
  int64_t size = flow.sizes[flow.cutDim], length = tile[flow.cutDim];
  Shape origin(tile.size(), 0);
  origin[flow.cutDim] = size - length;
  origin[flow.stripeDim] = flow.sizes[flow.stripeDim] - 2;
  return flow.overlap < length && alignUp(size, length) - length <= size - flow.overlap &&
         TileWalk(nest, store).keptWords(origin).fitTo(xdna::TileKind::Memory);
}

static bool startsOnWords(const TiledNest &nest, const Action &copy) {
  int64_t element = elementBytes(nest.flow.layoutOf(copy).storage);
  return all_of(llvm::zip(nest.tiling.tile, nest.flow.sizes, copy.indexing.strides), [&](auto dim) {
    auto [tile, size, stride] = dim;
    // The last tile of a stripe begins wherever it must to end with it.
    int64_t step = nest.flow.stripeDim >= 0 ? std::gcd(tile, size) : tile;
    return tile == size || step * stride * element % kWordBytes == 0;
  });
}

/// Nothing trims a result on its way to a shard, and what lies beside a shard was never written.
static bool staysInShard(const TiledNest &nest, const Action &copy) {
  return TileWalk(nest, copy).isExact() &&
         all_of(toDims(copy.indexing.dims() & nest.flow.streamed),
                [&](int64_t dim) { return nest.flow.sizes[dim] % nest.tiling.tile[dim] == 0; });
}

/// Each tile of codes must begin with a unit.
static bool startsOnUnits(const TiledNest &nest, const Action &load) {
  const Dataflow &flow = nest.flow;
  int64_t depth = cast<mlir::ShapedType>(load.tensor.getType()).getDimSize(1);
  auto isUnits = [&](int64_t elements) {
    return elements % depth % kernel::kUnitDepth == 0 && elements / depth % kernel::kBlockSide == 0;
  };
  return isUnits(load.indexing.offset) &&
         (flow.cutDim < 0 || isUnits(flow.overlap * load.indexing.strides[flow.cutDim])) &&
         all_of(toDims(load.dims), [&](int64_t dim) {
           int64_t tile = nest.tiling.tile[dim], size = flow.sizes[dim];
           int64_t step = flow.keepsTilesWhole(dim) ? std::gcd(tile, size) : tile;
           return tile == size || isUnits(step * load.indexing.strides[dim]);
         });
}

/// The host can set the length of one run of DRAM for each stream.
static bool canBeCounted(const TiledNest &nest, const Action &load) {
  return nest.stepsOf(load.dims & nest.flow.streamed) == 1 ||
         (contains(load.dims, nest.flow.countedDim) && nest.slicesOf(load) == 1);
}

/// The cores of a column all have a step's tiles before any stores a result. But a last tile that
/// begins early must not reach back into the step before, whose results may be there by then.
static bool readsBeforeItWrites(const TiledNest &nest) {
  return all_of(toDims(nest.flow.inPlace), [&](int64_t dim) {
    int64_t tile = nest.tiling.tile[dim];
    return nest.flow.sizes[dim] - (nest.steps[dim] - 1) * tile * nest.tiling.spread(dim) >= tile;
  });
}

bool fitsDescriptors(const TiledNest &nest) {
  if (!readsBeforeItWrites(nest))
    return false;
  int64_t descriptors = 0;
  for (const Action &copy : nest.flow.actions) {
    if (copy.isCall())
      continue;
    descriptors +=
        nest.copiesOf(copy.buffers[0]) + int64_t(copy.isLoad() && nest.slicesOf(copy) > 1);
    if (copy.isOnChip() && nest.flow.stripeDim >= 0 && !staysInShard(nest, copy))
      return false;
    if (nest.flow.countedDim >= 0 && copy.isLoad() && !canBeCounted(nest, copy))
      return false;
    if (!copy.isLaidOut() &&
        (!(copy.isCoded ? startsOnUnits : startsOnWords)(nest, copy) ||
         !TileWalk(nest, copy).inCore().fitTo(xdna::TileKind::Core) ||
         (copy.isStore() && !(canBeTrimmed(nest, copy) && hasOneOutcome(nest, copy)))))
      return false;
  }
  return descriptors <= kernel::kPageDescriptor;
}

StagingNeeds::StagingNeeds(const TiledNest &nest) : room(nest.flow.room) {
  int64_t result = 0, panel = 0, weights = 0;
  for (auto [index, copy] : enumerate(nest.flow.actions)) {
    if (copy.isCall() || copy.isOnChip())
      continue;
    int64_t bytes = streamWordsOf(nest, copy) * kWordBytes;
    if (copy.isStore())
      result = std::max(result, bytes);
    else if (nest.portOf(copy) == Port::Column)
      panel += bytes * nest.slicesOf(copy) * nest.runsOf(int(index));
    else if (copy.isConstant())
      weights += bytes * nest.runsOf(int(index));
  }
  // Beside shards, two neighbouring nests must fit what is left.
  if (room < xdna::kMemoryTileLimits.memoryBytes) {
    rowBytes /= room < 2 * (rowBytes + columnBytes + xdna::kCoreRows * outputSlotBytes) ? 2 : 1;
    columnBytes = panel > 0 ? rowBytes : kAlignment;
    outputSlotBytes = result > 0 ? fabric::kRingSlotBytes : kAlignment;
  }
  outputSlotBytes = std::max(outputSlotBytes, alignUp(result, outputSlotBytes));
  if (nest.replayed != 0)
    columnBytes = panel / nest.stepsOf(~nest.flow.reducedDims());
  // Weights gather in their ring while the nest before runs, so a long stream of them gets more.
  // A neighbour whose ring is then cut down loses less.
  if (nest.replayed == 0) {
    int64_t spare = room * 3 / 5 - columnBytes - xdna::kCoreRows * outputSlotBytes;
    rowBytes = std::max(rowBytes, alignDown(std::min(spare, weights / 2), kRingGranule));
  }
  // A counted loop has a third of each ring, and its tasks may not run more often than others.
  if (nest.flow.countedDim >= 0 && room == xdna::kMemoryTileLimits.memoryBytes)
    rowBytes = columnBytes = 3 * fabric::kRingSlots * fabric::kRingSlotBytes / 2;
  // A wider panel saves passes over the other operand, which is worth squeezing the rest for.
  if (!fits()) {
    outputSlotBytes = std::max(kAlignment, alignUp(result, kAlignment));
    rowBytes /= 2;
  }
  leastRowBytes = nest.flow.countedDim >= 0 ? rowBytes : kRingGranule;
}

bool StagingNeeds::fits() const {
  return rowBytes + alignUp(columnBytes, kAlignment) + xdna::kCoreRows * outputSlotBytes <= room;
}

bool canBeReplayed(const TiledNest &nest) {
  const Dataflow &flow = nest.flow;
  bool carries = false;
  for (auto [index, load] : enumerate(flow.actions)) {
    if (!load.isLoad() || nest.portOf(load) != Port::Column)
      continue;
    carries |= (load.dims & flow.streamed) != 0;
    if (load.isOnChip() || nest.runsOf(int(index)) % nest.stepsOf(~flow.streamed) != 0)
      return false;
  }
  StagingNeeds needs(nest);
  return carries && nest.stretches().size() == 1 && nest.replayed == nest.repeatingDims() &&
         needs.fits() && needs.columnBytes % (fabric::kRingSlots * kWordBytes) == 0;
}

} // namespace deploy::tile
