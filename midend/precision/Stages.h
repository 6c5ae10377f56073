// Cuts a run of layers on the host into stages, so that a large model fits the host's memory.
//
// The way back needs every value of the way forwards. A stage forgets those that no other reads,
// and computes them again when its turn comes.
#pragma once

#include "midend/layers/Nest.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace deploy::precision {

struct Stage {
  llvm::SmallVector<array::LayerOp> layers;
  /// The array.store and array.contract ops whose values it forgets. The last stage has none.
  llvm::SmallVector<mlir::Operation *> forgotten;
};

struct Stages {
  /// A small function is one stage, and one without layers none.
  explicit Stages(mlir::func::FuncOp function);

  llvm::SmallVector<Stage, 1> all;
  /// The most that are kept at once.
  double peakElements = 0;
};

} // namespace deploy::precision
