// Cuts a layer's body into the pieces that become map kernels.
#pragma once

#include "midend/layers/Roles.h"

namespace deploy::array {

/// Scalar ops that one kernel runs, from values in core memory to another.
struct Cut {
  /// The value that is kept. If an array.reduce gives it, the kernel does the reducing.
  mlir::Value root;
  /// Whether the kernel writes the layer's result. It then computes `root` even if that is kept
  /// elsewhere too, in which case `root` is its one input.
  bool isFinal = false;
  /// The dimensions that the kernel walks, reduced ones included.
  DimSet dims = 0;
  llvm::SmallVector<mlir::Value> inputs;
  /// Each after its operands.
  llvm::SmallVector<mlir::Operation *> ops;
};

/// The cuts in the order in which they run; the last is final.
///
/// A value is kept in memory if it is reduced, if it is broadcast to more points than it has, or if
/// several kernels need it and it is costly. Any other is computed where it is needed.
llvm::SmallVector<Cut> cutBody(LayerOp layer, const Roles &roles);

} // namespace deploy::array
