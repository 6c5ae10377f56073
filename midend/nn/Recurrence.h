// What an nn.recur is made of, and its evaluation on the host. An array.recur is the same.
#pragma once

#include "midend/nn/NnOps.h"

namespace deploy::nn {

struct Recurrence {
  /// The shapes are those of the op's first two operands.
  Recurrence(mlir::Operation *op, llvm::ArrayRef<int64_t> given, llvm::ArrayRef<int64_t> weights,
             mlir::ArrayAttr reads, bool isChained);
  explicit Recurrence(RecurOp op);

  /// Fails, with an error at the op, unless the sizes and the regions suit each other.
  mlir::LogicalResult verify() const;

  /// The operands and the result are row-major. Fails for a scalar op that the host does not know.
  mlir::LogicalResult run(const float *given, const float *weights, const float *initial,
                          float *result) const;

  double multiplyAdds() const {
    return double(directions * steps * batch) * double(depth * gates * width);
  }

  mlir::Operation *op;
  /// D, T, B, X, W, K, G and S of the op's description.
  int64_t directions, steps, batch, rows, width, depth, gates, states;
  llvm::SmallVector<llvm::ArrayRef<int64_t>> reads;
  bool isChained;
};

} // namespace deploy::nn
