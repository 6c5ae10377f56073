// Shares a module's kernels out among as few core programs as will hold them.
#pragma once

#include "backend/CoreProgram.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace deploy::backend {

/// The pass tile-assign-programs. It adds the array.program ops, and gives each nest the number of
/// its own. Nearly always there is one, and kernels that do not fit it become overlays. Where they
/// cannot, a program takes nests in order for as long as their kernels fit. Since it must compile
/// the kernels to measure them, it can hand the programs over.
std::unique_ptr<mlir::Pass> createAssignPrograms(std::vector<CoreProgram> *compiled = nullptr);

/// Compiles the module's array.program ops.
mlir::FailureOr<std::vector<CoreProgram>> compilePrograms(mlir::ModuleOp module);

} // namespace deploy::backend
