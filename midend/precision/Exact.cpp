// Gives a layer all of f32's bits, which the matrix multiplier does not have.

#include "midend/precision/Exact.h"

#include "midend/layers/Fit.h"

using namespace mlir;
using namespace deploy::array;

namespace deploy::precision {

static void leaveMultiplier(LayerOp layer) {
  ContractOp contract = contractionOf(layer);
  IRRewriter rewriter(contract);
  Value sum =
      arith::MulFOp::create(rewriter, contract.getLoc(), contract.getLhs(), contract.getRhs());
  if (!contract.getOver().empty())
    sum = ReduceOp::create(rewriter, contract.getLoc(), Reduction::Sum, sum, contract.getOver());
  rewriter.replaceOp(contract, sum);
  for (LoadOp load : layer.getOps<LoadOp>()) {
    load.setSplit(false);
    load.setBrief(false);
  }
}

LogicalResult makeExact(LayerOp layer) {
  if (ContractOp contract = contractionOf(layer); contract && contract.getType().isF32()) {
    OwningOpRef<LayerOp> trial = layer.clone();
    leaveMultiplier(*trial);
    if (!fitsCores(*trial))
      return failure();
    leaveMultiplier(layer);
  }
  layer.setPrecise(true);
  layer.setExact(true);
  return success();
}

} // namespace deploy::precision
