// Plans the memory tiles, which all hold the same buffers at the same addresses.

#include "midend/Passes.h"
#include "midend/tiles/Lifetimes.h"
#include "midend/tiles/model/Feasibility.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_ALLOCATEMEMORYTILES
#include "midend/TilePasses.h.inc"

namespace {

/// Places the buffers of one nest after another. They are live from when the nest before runs,
/// which is when they start to fill. Moment n is the run of nest n - 1.
class Planner {
public:
  explicit Planner(int64_t bytes) : bytes(bytes), reserved({0, bytes}, StagingNeeds::kAlignment) {}

  /// Shards go first, from the top down, since the rings are placed from the bottom up. Those that
  /// have an address keep it.
  LogicalResult placeShards(func::FuncOp function);
  LogicalResult place(NestOp nest, const StagingNeeds &needs);

private:
  std::optional<int64_t> allocate(int64_t size);
  StagingAttr tryPlace(MLIRContext *context, const StagingNeeds &needs);

  int64_t bytes;
  /// Holds only the shards.
  Arena reserved;
  Arena arena = reserved;
  StagingAttr last;
  int64_t now = 0;
};

LogicalResult Planner::placeShards(func::FuncOp function) {
  llvm::MapVector<Value, Lifetime> lifetimes = lifetimesIn(function);
  SmallVector<NestOp> nests = nestsIn(function);
  for (ShardsOp shards : function.getOps<ShardsOp>()) {
    Lifetime lifetime = momentsOf(lifetimes.lookup(shards.getResult()), nests,
                                  any_of(shards->getUsers(), IsaPred<FetchOp>));
    int64_t size = alignUp(shards.getType().getBytes(), StagingNeeds::kAlignment);
    if (std::optional<uint64_t> address = shards.getAddress()) {
      reserved.claim(int64_t(*address), size, lifetime);
      continue;
    }
    SmallVector<Range> gaps = reserved.gaps(lifetime);
    erase_if(gaps, [&](Range gap) { return gap.size() < size; });
    if (gaps.empty())
      return shards.emitOpError("does not fit the memory tiles");
    shards.setAddress(gaps.back().end - size);
    reserved.claim(gaps.back().end - size, size, lifetime);
  }
  arena = reserved;
  return success();
}

/// Neighbours begin at opposite ends, so that what one leaves to the other is in one piece.
std::optional<int64_t> Planner::allocate(int64_t size) {
  const Lifetime lifetime{now, now + 1};
  if (now % 2 == 0)
    return arena.allocate(size, lifetime);
  size = alignUp(size, StagingNeeds::kAlignment);
  SmallVector<Range> gaps = arena.gaps(lifetime);
  erase_if(gaps, [&](Range gap) { return gap.size() < size; });
  if (gaps.empty())
    return std::nullopt;
  arena.claim(gaps.back().end - size, size, lifetime);
  return gaps.back().end - size;
}

StagingAttr Planner::tryPlace(MLIRContext *context, const StagingNeeds &needs) {
  Lifetime lifetime{now, now + 1};
  int64_t outputBytes = xdna::kCoreRows * needs.outputSlotBytes;
  std::optional<int64_t> outputs;
  if (last && last.getOutputSlotBytes() == needs.outputSlotBytes &&
      any_of(reserved.gaps(lifetime), [&](Range gap) {
        return gap.begin <= last.getOutputSlots() && last.getOutputSlots() + outputBytes <= gap.end;
      })) {
    // Output slots have the same locks in every nest, so the next one can take them over.
    outputs = last.getOutputSlots();
    arena.claim(*outputs, outputBytes, lifetime);
  } else {
    outputs = allocate(outputBytes);
  }
  std::optional<int64_t> column = allocate(needs.columnBytes);
  // A shorter ring loses less than waiting for the nest before would.
  int64_t rowBytes = needs.rowBytes;
  std::optional<int64_t> row = allocate(rowBytes);
  while (!row && rowBytes - StagingNeeds::kRingGranule >= needs.leastRowBytes)
    row = allocate(rowBytes -= StagingNeeds::kRingGranule);
  if (!outputs || !row || !column)
    return nullptr;
  return StagingAttr::get(context, *row, rowBytes, *column, needs.columnBytes, *outputs,
                          needs.outputSlotBytes, now % 2 != 0);
}

LogicalResult Planner::place(NestOp nest, const StagingNeeds &needs) {
  last = tryPlace(nest.getContext(), needs);
  if (!last) {
    arena = reserved;
    last = tryPlace(nest.getContext(), needs);
    nest.setExclusive(true);
  }
  if (!last)
    return nest.emitOpError() << "has streams whose buffers do not fit the " << bytes
                              << " bytes of a memory tile";
  nest.setStagingAttr(last);
  arena.advanceTo(++now);
  return success();
}

struct AllocateMemoryTilesPass : impl::AllocateMemoryTilesBase<AllocateMemoryTilesPass> {
  using Base::Base;

  void runOnOperation() override {
    Planner planner(bytes);
    if (failed(require(getOperation(), {.loops = true, .estimate = true})) ||
        failed(planner.placeShards(getOperation())))
      return signalPassFailure();
    KernelModels kernels;
    for (NestOp op : nestsIn(getOperation())) {
      Dataflow flow(op, kernels);
      TiledNest nest(flow);
      if (nest.replayed != 0 && !canBeReplayed(nest)) {
        op.emitOpError("has replayed loops whose steps do not each bring one panel that fits");
        return signalPassFailure();
      }
      if (failed(planner.place(op, StagingNeeds(nest))))
        return signalPassFailure();
    }
  }
};

} // namespace

} // namespace deploy::tile
