// Writes the instruction streams of a sequenced function.
#pragma once

#include "backend/Compile.h"
#include "backend/CoreProgram.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace deploy::backend {

std::vector<Dispatch> writeStreams(mlir::func::FuncOp function,
                                   llvm::ArrayRef<CoreProgram> programs);

} // namespace deploy::backend
