// Encodes the cores' scripts into their pages.
#pragma once

#include "backend/array/Scalars.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace deploy::backend {

/// Fills the room that the constants have for the pages of a scheduled function.
mlir::LogicalResult writePages(mlir::func::FuncOp function, llvm::ArrayRef<CoreProgram> programs,
                               const ScalarValues &values,
                               llvm::MutableArrayRef<uint8_t> constants);

} // namespace deploy::backend
