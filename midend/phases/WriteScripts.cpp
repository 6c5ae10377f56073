// Puts a phase with the cores' scripts in front of each nest.

#include "midend/Passes.h"
#include "midend/phases/Scripts.h"
#include "midend/tiles/model/Feasibility.h"
#include "support/Interrupt.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_WRITESCRIPTS
#include "midend/TilePasses.h.inc"

namespace {

/// A store that comes after the nest just before its own must not start while that one runs.
bool overwritesWhatIsInUse(NestOp nest, NestOp previous) {
  return previous && any_of(previous->getUsers(), [&](Operation *user) {
           return isa<StoreOp>(user) && nest->isAncestor(user);
         });
}

LogicalResult addPhase(NestOp op, NestOp previous, KernelModels &kernels) {
  Dataflow flow(op, kernels);
  TiledNest nest(flow);
  if (!fitsDescriptors(nest))
    return op.emitOpError("has tiles that the descriptors of a core or a memory tile cannot walk");
  if (!op.getSink() && any_of(flow.actions, [&](const Action &action) {
        return action.isLoad() && nest.slicesOf(action) > 1;
      }))
    return op.emitOpError("needs --tile-allocate-cores first");

  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto phase = PhaseOp::create(builder, *op.getProgram(), *op.getCycles());
  phase.setSlowCycles(op.getSlowCycles().value_or(0));
  phase.setBeginsDispatch(op.getBeginsDispatch());
  phase.setBoots(op.getBoots());
  phase.setExclusive(op.getExclusive() || Target::of(op).isConservative ||
                     overwritesWhatIsInUse(op, previous));
  phase.setRoom(nest.tiling.scriptBytes);
  phase.setOverlaysAttr(op.getOverlaysAttr());
  phase.setWorkAttr(op.getWorkAttr());
  phase.setSpreadAttr(builder.getAttr<SpreadAttr>(op.getSizesAttr(), op.getTilingAttr().getTile(),
                                                  nest.tiling.rows, nest.tiling.columns,
                                                  flow.reducedDims() != 0));
  builder.createBlock(&phase.getBodyRegion());
  buildScripts(builder, nest);
  return success();
}

struct WriteScriptsPass : impl::WriteScriptsBase<WriteScriptsPass> {
  void runOnOperation() override {
    if (failed(require(getOperation(), {.loops = true,
                                        .copies = true,
                                        .waits = true,
                                        .addresses = true,
                                        .program = true,
                                        .estimate = true,
                                        .staging = true})))
      return signalPassFailure();
    KernelModels kernels;
    NestOp previous;
    for (NestOp nest : nestsIn(getOperation()))
      if (isInterrupted() || failed(addPhase(nest, std::exchange(previous, nest), kernels)))
        return signalPassFailure();
  }
};

} // namespace

} // namespace deploy::tile
