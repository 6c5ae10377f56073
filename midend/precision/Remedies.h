// What can be done about each rounding in a function, and what that costs.
#pragma once

#include "midend/precision/Harm.h"

namespace deploy::precision {

struct Remedy {
  /// The subject of the remedy: an array.tensor is widened, an array.load is split, and an
  /// array.layer is made exact.
  mlir::Operation *subject = nullptr;
  /// What it takes off the square of the results' relative error.
  double variance = 0;
  /// A rough estimate of the time that it adds.
  double microseconds = 0;
  /// A constant gets only four more bits.
  bool isBrief = false;

  /// Fails, and changes nothing, if it cannot be done or would take too long.
  mlir::LogicalResult apply() const;
};

llvm::SmallVector<array::LayerOp> writersOf(array::TensorOp tensor);

double microsecondsIfExact(array::LayerOp layer);

/// A rough estimate of the time that a function's layers take as they are.
double estimateMicroseconds(mlir::func::FuncOp function);

/// Their variances add up to the function's. That of an operand of a precise layer is listed though
/// it is split already, so that raising one layer does not lower another.
std::vector<Remedy> findRemedies(mlir::func::FuncOp function, const Harm &harm);

/// About what each tensor of a function or a module would add to its time, if it were wide.
llvm::DenseMap<mlir::Operation *, double> microsecondsOfWidening(mlir::Operation *root);

} // namespace deploy::precision
