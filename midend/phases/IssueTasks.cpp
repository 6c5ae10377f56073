// Replaces each nest by the DMA tasks that serve it, in the phase before it.

#include "midend/Passes.h"
#include "midend/nn/NnOps.h"
#include "midend/phases/Tasks.h"
#include "midend/tiles/Lifetimes.h"
#include "support/Interrupt.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_ISSUETASKS
#include "midend/TilePasses.h.inc"

namespace {

/// Without its dependence a load would race with the nest before it, and nothing would show that.
LogicalResult checkDependences(const Dataflow &flow, DenseSet<Value> &written) {
  for (const Action &load : flow.actions)
    if (load.isLoad() && written.contains(load.tensor) && !cast<LoadOp>(load.op).getAfter())
      return load.op->emitOpError("needs --tile-derive-dependences first");
  for (const Preparation &filling : flow.preparations)
    if (written.contains(filling.fillsWithResults ? filling.tensor : filling.shards) &&
        !filling.after)
      return NestOp(flow.op).emitOpError("needs --tile-derive-dependences first");
  for (const Action &store : flow.actions)
    if (store.isStore())
      written.insert(store.tensor);
  return success();
}

LogicalResult issue(func::FuncOp function, KernelModels &kernels, BuffersOp buffers) {
  for (TensorOp tensor : function.getOps<TensorOp>())
    buffers.include(tensor.getBuffer(),
                    int64_t(*tensor.getAddress()) + tensor.getType().getBytes());
  for (auto [value, lifetime] : lifetimesIn(function))
    if (auto tensor = value.getDefiningOp<TensorOp>())
      tensor.setLive(ArrayRef({lifetime.first, lifetime.last}));

  DenseSet<Value> written;
  NestOp previous;
  for (NestOp nest : nestsIn(function)) {
    auto phase = dyn_cast_if_present<PhaseOp>(nest->getPrevNode());
    if (!phase || (phase.getBoots() && !phase.getPage()))
      return nest.emitOpError() << "needs --tile-" << (phase ? "paginate" : "write-scripts")
                                << " first";
    Dataflow flow(nest, kernels);
    if (isInterrupted() || failed(checkDependences(flow, written)) ||
        failed(appendTasks(phase, TiledNest(flow), std::exchange(previous, nest), buffers)))
      return failure();
  }
  for (Operation &op : make_early_inc_range(reverse(function.front())))
    if (isa<NestOp, arith::ConstantOp, nn::DequantizeOp>(op) && op.use_empty())
      op.erase();
  return success();
}

struct IssueTasksPass : impl::IssueTasksBase<IssueTasksPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(
            require(module, {.loops = true, .addresses = true, .staging = true, .packed = true})))
      return signalPassFailure();
    FailureOr<BuffersOp> buffers = BuffersOp::of(module);
    KernelModels kernels;
    for (auto function : module.getOps<func::FuncOp>())
      if (failed(buffers) || (!function.empty() && failed(issue(function, kernels, *buffers))))
        return signalPassFailure();
  }
};

} // namespace

} // namespace deploy::tile
