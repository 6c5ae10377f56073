// The memory of large constants. A context keeps each for as long as it lives, even once the
// weights have been merged or packed.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace deploy {

size_t resourceBytesIn(mlir::MLIRContext &context);

/// No other module of the context may be in use.
void freeUnusedResources(mlir::ModuleOp module);
/// The same before the choice of precision, which takes the most memory.
void freeResourcesBeforePrecision(mlir::PassManager &passes);

} // namespace deploy
