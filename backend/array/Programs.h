// Shares a module's kernels out among as few core programs as will hold them.
#pragma once

#include "backend/CoreProgram.h"

#include "mlir/IR/BuiltinOps.h"

namespace deploy::backend {

/// Compiles the kernels, and gives each layer the number of its program. Nearly always there is one
/// program. Otherwise a program takes layers in order for as long as their kernels fit.
mlir::FailureOr<std::vector<CoreProgram>> buildPrograms(mlir::ModuleOp module);

} // namespace deploy::backend
