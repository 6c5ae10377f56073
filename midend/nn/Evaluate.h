// A plain evaluator of nn ops: it folds constants, and it is the reference that tests compare with.
#pragma once

#include "midend/nn/Constants.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace deploy::nn {

/// The elements of a tensor in row-major order.
using Bytes = std::vector<char>;

/// The result of an nn op. Fails for the ops that nn-decompose removes, and for a map whose body
/// holds a scalar op that the evaluator does not know.
mlir::FailureOr<Bytes> evaluate(mlir::Operation *op, llvm::ArrayRef<ConstantData> operands);

/// How many multiply-adds a product takes, or how many elements another op goes through.
double countSteps(mlir::Operation *op);

/// The results of a function of nn ops and constants.
mlir::FailureOr<std::vector<Bytes>> evaluateFunction(mlir::func::FuncOp function,
                                                     llvm::ArrayRef<Bytes> arguments);

} // namespace deploy::nn
