// The midend's passes, put in order.

#include "midend/Pipeline.h"

#include "midend/Passes.h"
#include "midend/kernel/Passes.h"
#include "midend/nn/NnOps.h"
#include "midend/nn/Passes.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace deploy {

using func::FuncOp;

void addPassesToLayers(OpPassManager &passes, LayerOptions options) {
  OpPassManager &functions = passes.nest<FuncOp>();
  functions.addPass(nn::createDecompose());
  functions.addPass(nn::createFoldConstants());
  functions.addPass(createCanonicalizerPass());
  functions.addPass(array::createMergeProducts());
  functions.addPass(nn::createFoldConstants());
  functions.addPass(array::createFormLayers({.precise = options.precise}));
  functions.addPass(array::createFuseLayers());
  functions.addPass(array::createFoldRequantization());
  functions.addPass(array::createSplitOperands());
  if (options.keepsBits)
    functions.addPass(array::createKeepBits());
  if (options.keepsBits)
    passes.addPass(array::createChoosePrecision());
  passes.addPass(array::createAssignStorage({.keepsBits = options.keepsBits}));
  passes.addPass(array::createFuseAttention());
  passes.addPass(array::createSplitBatch());
  passes.addPass(array::createCutIntoBands());
  passes.addPass(array::createGroupPixels());
}

void addPassesToTiles(OpPassManager &passes) {
  passes.addPass(tile::createSelectKernels());
  passes.addPass(tile::createKeepOnChip());
  passes.addPass(tile::createChooseTilings());
  passes.addPass(tile::createBuildLoops());
  OpPassManager &functions = passes.nest<FuncOp>();
  functions.addPass(tile::createMultiBuffer());
  functions.addPass(tile::createDeriveWaits());
  functions.addPass(tile::createDeriveDependences());
  functions.addPass(tile::createAllocateCores());
  passes.addPass(tile::createAllocateDram());
}

void addPassesToPhases(OpPassManager &passes) {
  passes.addPass(tile::createSplitDispatches());
  passes.addNestedPass<FuncOp>(tile::createAllocateMemoryTiles());
  passes.addPass(tile::createPackConstants());
  passes.addNestedPass<FuncOp>(tile::createWriteScripts());
  passes.addNestedPass<FuncOp>(tile::createLoadOverlays());
  passes.addPass(tile::createPaginate());
  passes.addPass(tile::createIssueTasks());
}

void addPassesToSteps(OpPassManager &passes) {
  passes.addNestedPass<FuncOp>(array::createSequenceTasks());
}

void registerMidendDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, func::FuncDialect, math::MathDialect, scf::SCFDialect,
                  nn::NnDialect, array::ArrayDialect, kernel::KernelDialect, tile::TileDialect>();
}

void registerMidendPasses() {
  registerCanonicalizerPass();
  registerCSEPass();
  registerPass(kernel::createExpandMathPass);
  nn::registerNnPasses();
  array::registerArrayPasses();
  tile::registerTilePasses();
  PassPipelineRegistration<>("to-layers", "From nn to layers",
                             [](OpPassManager &passes) { addPassesToLayers(passes, {}); });
  PassPipelineRegistration<>("to-tiles", "From layers to tiles", addPassesToTiles);
  PassPipelineRegistration<>("to-phases", "From tiles with programs to phases", addPassesToPhases);
  PassPipelineRegistration<>("to-steps", "From phases to steps", addPassesToSteps);
}

} // namespace deploy
