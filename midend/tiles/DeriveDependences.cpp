// Finds, from the effects on each tensor, the earlier nest that a copy must wait for.

#include "midend/Passes.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_DERIVEDEPENDENCES
#include "midend/TilePasses.h.inc"

namespace {

/// Nests end in order, so only the latest of each kind counts.
struct History {
  NestOp writer, user;
};

void follow(auto copy, NestOp earlier) {
  if (earlier)
    copy.getAfterMutable().assign(earlier.getDone());
}

struct DeriveDependencesPass : impl::DeriveDependencesBase<DeriveDependencesPass> {
  void runOnOperation() override {
    if (failed(require(getOperation(), {})))
      return signalPassFailure();
    DenseMap<Value, History> histories;
    for (NestOp nest : nestsIn(getOperation())) {
      nest.walk([&](Operation *op) { order(op, histories); });
      SmallVector<MemoryEffects::EffectInstance> effects;
      nest.walk([&](MemoryEffectOpInterface op) { op.getEffects(effects); });
      for (const MemoryEffects::EffectInstance &effect : effects) {
        History &history = histories[effect.getValue()];
        history.user = nest;
        if (isa<MemoryEffects::Write>(effect.getEffect()))
          history.writer = nest;
      }
    }
  }

  void order(Operation *op, const DenseMap<Value, History> &histories) {
    if (auto load = dyn_cast<LoadOp>(op))
      follow(load, histories.lookup(load.getTensor()).writer);
    if (auto fetch = dyn_cast<FetchOp>(op))
      follow(fetch, histories.lookup(fetch.getTensor()).writer);
    if (auto surround = dyn_cast<SurroundOp>(op))
      follow(surround, histories.lookup(surround.getShards()).writer);
    auto store = dyn_cast<StoreOp>(op);
    if (!store)
      return;
    if (store.getInPlace())
      follow(store, histories.lookup(store.getTensor()).user);
    // Nothing orders the loads of one core against the stores of another.
    auto nest = store->getParentOfType<NestOp>();
    if (store.getInPlace() && any_of(store.getTensor().getUsers(), [&](Operation *other) {
          return isa<LoadOp>(other) && nest->isAncestor(other);
        })) {
      store.emitOpError("overwrites a tensor that its own nest reads");
      signalPassFailure();
    }
  }
};

} // namespace

} // namespace deploy::tile
