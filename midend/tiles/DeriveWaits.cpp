// Waits for each load as late as it can, and frees its buffer as early.

#include "midend/Passes.h"
#include "midend/tiles/NestPasses.h"

#include "mlir/IR/Dominance.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_DERIVEWAITS
#include "midend/TilePasses.h.inc"

static void awaitAndFree(NestOp nest, LoadOp load) {
  SmallVector<Operation *> waits(make_filter_range(load->getUsers(), IsaPred<WaitOp>));
  Operation *last = nullptr;
  DominanceInfo dominance;
  nest.walk([&](CallOp call) {
    if (!is_contained(call->getOperands(), load.getBuffer()))
      return;
    last = load->getBlock()->findAncestorOpInBlock(*call);
    OpBuilder builder(call);
    if (none_of(waits, [&](Operation *wait) { return dominance.properlyDominates(wait, call); }))
      waits.push_back(WaitOp::create(builder, load.getLoc(), load.getDone()));
  });
  if (any_of(load.getBuffer().getUsers(), IsaPred<FreeOp>))
    return;
  OpBuilder builder(nest.getContext());
  builder.setInsertionPointAfter(last ? last : load.getOperation());
  FreeOp::create(builder, load.getLoc(), load.getBuffer());
}

void deriveWaits(NestOp nest) {
  SmallVector<LoadOp> loads;
  nest.walk([&](LoadOp load) { loads.push_back(load); });
  for (LoadOp load : loads)
    awaitAndFree(nest, load);
}

namespace {
struct DeriveWaitsPass : impl::DeriveWaitsBase<DeriveWaitsPass> {
  void runOnOperation() override {
    if (failed(require(getOperation(), {.loops = true})))
      return signalPassFailure();
    for (NestOp nest : nestsIn(getOperation()))
      deriveWaits(nest);
  }
};
} // namespace

} // namespace deploy::tile
