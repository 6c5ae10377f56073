// Writes the instruction streams of a sequenced function.
#pragma once

#include "backend/array/Scalars.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace deploy::backend {

std::vector<Dispatch> writeStreams(mlir::func::FuncOp function,
                                   llvm::ArrayRef<CoreProgram> programs,
                                   const ScalarValues &values);

} // namespace deploy::backend
