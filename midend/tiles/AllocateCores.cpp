// Gives each copy of each buffer its address in the cores.

#include "midend/Passes.h"
#include "midend/tiles/NestPasses.h"
#include "midend/tiles/model/CoreMemory.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_ALLOCATECORES
#include "midend/TilePasses.h.inc"

bool allocateCore(NestOp nest, KernelModels &kernels, bool avoidStalls) {
  Dataflow flow(nest, kernels);
  std::optional<CoreMemory> memory =
      planCoreMemory(TiledNest(flow), avoidStalls ? Care::Full : Care::None);
  if (!memory)
    return false;
  for (auto [buffer, addresses] : zip_equal(flow.buffers, memory->addresses))
    buffer.op.setAddresses(ArrayRef(addresses));
  nest.setSink(memory->sink);
  return true;
}

namespace {
struct AllocateCoresPass : impl::AllocateCoresBase<AllocateCoresPass> {
  void runOnOperation() override {
    if (failed(require(getOperation(), {.loops = true, .copies = true})))
      return signalPassFailure();
    KernelModels kernels;
    for (NestOp nest : nestsIn(getOperation())) {
      if (!allocateCore(nest, kernels, /*avoidStalls=*/true)) {
        nest.emitOpError("has buffers that do not fit a core");
        return signalPassFailure();
      }
    }
  }
};
} // namespace

} // namespace deploy::tile
