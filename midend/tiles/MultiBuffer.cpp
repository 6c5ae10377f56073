// Gives a second copy to the buffers that the DMA should fill or empty while a kernel runs.

#include "midend/Passes.h"
#include "midend/tiles/NestPasses.h"
#include "midend/tiles/model/TiledNest.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_MULTIBUFFER
#include "midend/TilePasses.h.inc"

void multiBuffer(NestOp op, KernelModels &kernels) {
  Dataflow flow(op, kernels);
  TiledNest nest(flow);
  for (auto [index, buffer] : enumerate(flow.buffers))
    buffer.op.setCopies(nest.copiesOf(int(index)));
}

namespace {
struct MultiBufferPass : impl::MultiBufferBase<MultiBufferPass> {
  void runOnOperation() override {
    if (failed(require(getOperation(), {.loops = true})))
      return signalPassFailure();
    KernelModels kernels;
    for (NestOp nest : nestsIn(getOperation()))
      multiBuffer(nest, kernels);
  }
};
} // namespace

} // namespace deploy::tile
