// Turns a recurrence into a nest, with its tiling and its loops.
#pragma once

#include "midend/tiles/Selection.h"

namespace deploy::tile {

/// As selectKernels does for a layer. Fails, with an error, if a step does not fit a core.
mlir::LogicalResult selectRecurrence(mlir::OpBuilder &builder, RecurOp op,
                                     const mlir::IRMapping &tensors, KernelTable &kernels);

} // namespace deploy::tile
