// Estimates each nest, and decides where dispatches begin and where the cores are reset.

#include "midend/Passes.h"
#include "midend/kernel/Script.h"
#include "midend/tiles/Lifetimes.h"
#include "midend/tiles/model/CostModel.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_SPLITDISPATCHES
#include "midend/TilePasses.h.inc"

namespace {

/// Estimates one nest after another.
struct Timeline {
  const xdna::Costs &costs;
  /// The time for which the nest before runs, in which this one is set up.
  double overlapCycles = 0;

  double cyclesOf(const TiledNest &nest, bool overlaps) {
    NestCost cost = estimateCost(nest, costs);
    double hidden = std::exchange(overlapCycles, overlaps ? cost.running() : 0);
    return cost.running() + std::max(0.0, cost.setUp - hidden);
  }
};

/// Before the cores are reset, each reports that it has nothing left to do: it sends the word that
/// holds its column, which needs no kernel, to `address` in the state buffer.
void addRollCall(NestOp before, uint64_t program, int64_t address) {
  ImplicitLocOpBuilder b(before.getLoc(), before);
  auto type = b.getType<DramType>(xdna::kColumns * xdna::kCoreRows, kernel::Storage::I32);
  auto answers =
      TensorOp::create(b, type, Buffer::State, /*border=*/nullptr, b.getI64IntegerAttr(address),
                       /*state=*/nullptr, /*live=*/nullptr);
  auto nest = NestOp::create(b, Shape{xdna::kColumns, xdna::kCoreRows});
  Tiling tiling{.tile = {1, 1},
                .rowDim = 1,
                .rows = xdna::kCoreRows,
                .columnDim = 0,
                .columns = xdna::kColumns,
                .scriptBytes = xdna::kCoreTileLimits.memoryBytes};
  nest.setTilingAttr(tiling.toAttribute(b.getContext()));
  nest.setProgram(program);
  nest.setRoom(before.getRoom());
  nest.setCycles(0);
  if (WorkAttr work = before.getWorkAttr())
    nest.setWorkAttr(WorkAttr::get(b.getContext(), work.getNodes(), 0, 0, false));

  b.setInsertionPointToStart(nest.getBody());
  auto word = AllocOp::create(b, Layout{kernel::Storage::I32, Encoding::Rows, {Axis{{1}}}});
  word.setCopies(1);
  word.setAddresses(ArrayRef(kernel::kColumnAddress));
  StoreOp::create(b, answers, word, Indexing{0, {xdna::kCoreRows, 1}}.toMap(b.getContext()));
}

void split(func::FuncOp function, KernelModels &kernels, int64_t rollCallAddress) {
  Target target = Target::of(function);
  double longestCycles =
      target.costs.toCycles(target.longestDispatchUs - target.costs.launchMicroseconds);
  Timeline planned{target.costs}, slow{xdna::kSlowCosts};
  llvm::MapVector<Value, Lifetime> lifetimes = lifetimesIn(function);
  lifetimes.remove_if([](const auto &entry) { return !isa<ShardsType>(entry.first.getType()); });
  SmallVector<NestOp> nests = nestsIn(function);
  for (NestOp op : nests) {
    Dataflow flow(op, kernels);
    TiledNest nest(flow);
    op.setCycles(std::llround(planned.cyclesOf(nest, !target.isConservative)));
    op.setSlowCycles(std::llround(slow.cyclesOf(nest, !target.isConservative)));
  }
  // Another program's dispatch may come between two of ours, and overwrite the memory tiles.
  auto holdsShards = [&](size_t index) {
    return any_of(lifetimes, [now = int64_t(index)](const auto &entry) {
      return entry.second.first < now && now <= entry.second.last;
    });
  };
  double dispatchCycles = 0;
  uint64_t program = 0;
  for (auto [index, op] : enumerate(nests)) {
    double cycles = 0;
    if (!holdsShards(index))
      for (size_t next = index; next == index || holdsShards(next); ++next)
        cycles += double(*nests[next].getCycles());
    bool begins = index == 0 || (!holdsShards(index) && dispatchCycles + cycles > longestCycles);
    dispatchCycles = (begins ? 0 : dispatchCycles) + cycles;

    bool reloads = !begins && op.getProgram() != program;
    if (reloads)
      addRollCall(op, program, rollCallAddress);
    program = *op.getProgram();
    op.setBeginsDispatch(begins);
    op.setBoots(begins || reloads);
  }
}

struct SplitDispatchesPass : impl::SplitDispatchesBase<SplitDispatchesPass> {
  void runOnOperation() override {
    if (failed(require(getOperation(), {.loops = true, .addresses = true, .program = true})))
      return signalPassFailure();
    int64_t stateEnd = 0;
    getOperation().walk([&](TensorOp tensor) {
      if (tensor.getBuffer() == Buffer::State)
        stateEnd = std::max<int64_t>(stateEnd, *tensor.getAddress() + tensor.getType().getBytes());
    });
    KernelModels kernels;
    for (auto function : getOperation().getOps<func::FuncOp>())
      split(function, kernels, alignUp(stateEnd, xdna::kWordBytes));
  }
};

} // namespace

} // namespace deploy::tile
