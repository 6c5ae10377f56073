// The order in which the nn dialect's own passes run.

#include "midend/nn/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

void deploy::nn::addSimplification(mlir::OpPassManager &functionPasses) {
  // The first round drops dead ops, so that weights which nothing reads are not computed.
  functionPasses.addPass(mlir::createCanonicalizerPass());
  functionPasses.addPass(createFoldConstants());
  functionPasses.addPass(mlir::createCanonicalizerPass());
  functionPasses.addPass(mlir::createCSEPass());
  functionPasses.addPass(createRecognize());
  functionPasses.addPass(createFoldConstants());
  functionPasses.addPass(mlir::createCanonicalizerPass());
}
