// Gives each nest the tiling that the search finds for it.

#include "midend/Passes.h"
#include "midend/tiles/Tiler.h"
#include "midend/tiles/model/CostModel.h"
#include "support/Interrupt.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_CHOOSETILINGS
#include "midend/TilePasses.h.inc"

namespace {

/// A piece of a nest that was shorter would spend much of its time on its launch.
constexpr double kShortestPieceUs = 1000;

/// Inserts before `nest` a copy that covers `size` indices of `dim`, from `first` on.
NestOp pieceOf(NestOp nest, int64_t dim, int64_t first, int64_t size) {
  auto piece = cast<NestOp>(OpBuilder(nest).clone(*nest));
  Shape sizes(nest.getSizes());
  int64_t whole = std::exchange(sizes[dim], size);
  piece.setSizes(sizes);
  if (WorkAttr work = nest.getWorkAttr())
    piece.setWorkAttr(WorkAttr::get(nest.getContext(), work.getNodes(),
                                    work.getMacs() / whole * size,
                                    work.getOperations() / whole * size, work.getPrecise()));
  piece.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp>([&](auto copy) {
      Indexing indexing = *Indexing::of(copy.getMap());
      indexing.offset += first * indexing.strides[dim];
      copy.setMap(indexing.toMap(nest.getContext()));
    });
  });
  return piece;
}

SmallVector<NestOp> cutAlong(NestOp nest, int64_t dim, int64_t length) {
  SmallVector<NestOp> pieces;
  for (int64_t first = 0, size = nest.getSizes()[dim]; first < size; first += length)
    pieces.push_back(pieceOf(nest, dim, first, std::min(length, size - first)));
  nest.erase();
  return pieces;
}

/// A loop with a run-time count must be outermost, so each step around it becomes a nest.
SmallVector<NestOp> cutAroundCount(const Dataflow &flow, const Tiling &tiling) {
  Shape steps = tiling.stepsFor(flow.sizes);
  for (int64_t dim : toDims(flow.allDims() & ~flow.reducedDims()))
    if (flow.countedDim >= 0 && steps[dim] > 1 && flow.op->use_empty())
      return cutAlong(flow.op, dim, tiling.tile[dim] * tiling.spread(dim));
  return {};
}

/// Replaces a nest by two to `count` pieces, along the outermost dimension of its result that
/// allows it. If none does, the nest stays and the result is empty.
SmallVector<NestOp> cutIntoPieces(const Dataflow &flow, int64_t count) {
  NestOp nest = flow.op;
  const Action &store =
      *find_if(flow.actions, [](const Action &action) { return action.isStore(); });
  Shape dims = toDims(flow.allDims() & ~flow.reducedDims());
  stable_sort(dims, [&](int64_t lhs, int64_t rhs) {
    return store.indexing.strides[lhs] > store.indexing.strides[rhs];
  });
  for (int64_t dim : dims) {
    // Lanes are cut between blocks, which is also between words.
    bool isLanes = any_of(flow.buffers, [&](const CoreBuffer &buffer) {
      ArrayRef<int64_t> lanes = buffer.layout.lanes().dims;
      return !lanes.empty() && lanes.back() == dim;
    });
    int64_t size = flow.sizes[dim], length = alignUp(divideUp(size, count), isLanes ? 8 : 1);
    if (length < size && nest->use_empty())
      return cutAlong(nest, dim, length);
  }
  return {};
}

LogicalResult tileOrCut(NestOp nest, Tiler &tiler, const Target &target) {
  if (isInterrupted())
    return failure();
  Dataflow flow(nest, tiler.kernels);
  std::optional<Tiling> tiling = tiler(flow);
  if (!tiling)
    return nest.emitOpError("has no tiling that fits a core");
  NestCost cost = estimateCost(TiledNest(flow, *tiling), flow.costs);
  double us = flow.costs.toMicroseconds(cost.setUp + cost.running());
  double longestUs = std::max(target.longestDispatchUs, kShortestPieceUs);
  double room = std::max(longestUs - flow.costs.launchMicroseconds, longestUs / 2);
  SmallVector<NestOp> pieces = cutAroundCount(flow, *tiling);
  if (pieces.empty() && us > room && flow.stripeDim < 0)
    pieces = cutIntoPieces(flow, int64_t(std::ceil(us / room)));
  if (!pieces.empty())
    return success(
        all_of(pieces, [&](NestOp piece) { return succeeded(tileOrCut(piece, tiler, target)); }));
  if (us > std::max(longestUs, kLongestDispatchUs))
    return emitRefusal(
        nest.getLoc(),
        std::format(
            "it would take an estimated {:.2f} s in one piece, so the driver might reset the "
            "NPU; run it on the CPU with --cpu, or allow that time with --longest-dispatch-us",
            us / 1e6));
  nest.setTilingAttr(tiling->toAttribute(nest.getContext()));
  return success();
}

struct ChooseTilingsPass : impl::ChooseTilingsBase<ChooseTilingsPass> {
  void runOnOperation() override {
    if (failed(require(getOperation(), {})))
      return signalPassFailure();
    SmallVector<func::FuncOp> functions = to_vector(getOperation().getOps<func::FuncOp>());
    Tiler tiler(/*sharesWeights=*/hasSeveralShapes(getOperation()), Lineage::of(getOperation()));
    Target target = Target::of(getOperation());
    // A model's shapes are usually listed in ascending order, and the largest has most to lose.
    for (func::FuncOp function : reverse(functions))
      for (NestOp nest : nestsIn(function))
        if (!nest.getTiling() && failed(tileOrCut(nest, tiler, target)))
          return signalPassFailure();
    if (!tiler.lineage)
      return;
    for (NestOp nest : nestsIn(getOperation()))
      tiler.addToLineage(Dataflow(nest, tiler.kernels));
    tiler.lineage->attachTo(getOperation());
  }
};

} // namespace

} // namespace deploy::tile
