// Replaces each layer by a nest, and each tensor by one that says how it is stored.

#include "midend/Passes.h"
#include "midend/layers/Pieces.h"
#include "midend/tiles/SelectAttention.h"
#include "midend/tiles/SelectRecurrence.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_SELECTKERNELS
#include "midend/TilePasses.h.inc"

namespace {
struct SelectKernelsPass : impl::SelectKernelsBase<SelectKernelsPass> {
  void runOnOperation() override {
    KernelTable kernels(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(convert(function, kernels)))
        return signalPassFailure();
  }

  static LogicalResult convert(func::FuncOp function, KernelTable &kernels) {
    IRMapping tensors;
    SmallVector<Operation *> replaced;
    for (Operation &op : function.getOps()) {
      OpBuilder builder(&op);
      if (auto tensor = dyn_cast<array::TensorOp>(op)) {
        tensors.map(tensor.getResult(), convertTensor(builder, tensor).getResult());
      } else if (auto bind = dyn_cast<array::BindOp>(op)) {
        BindOp::create(builder, bind.getLoc(), tensors.lookup(bind.getTensor()), bind.getOffset(),
                       bind.getShape(), bind.getStrides(), bind.getResult());
      } else if (auto layer = dyn_cast<LayerOp>(op)) {
        if (!suitsStorage(layer))
          return layer.emitOpError("needs --array-assign-storage first");
        selectKernels(builder, layer, tensors, kernels);
      } else if (auto attention = dyn_cast<AttendOp>(op)) {
        selectAttention(builder, attention, tensors, kernels);
      } else if (auto loop = dyn_cast<RecurOp>(op)) {
        if (failed(selectRecurrence(builder, loop, tensors, kernels)))
          return failure();
      } else {
        continue;
      }
      replaced.push_back(&op);
    }
    for (Operation *op : reverse(replaced))
      op->erase();
    return success();
  }
};
} // namespace

} // namespace deploy::tile
