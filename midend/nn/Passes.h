// The passes that stay within the nn dialect, which Passes.td describes.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace deploy::nn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "midend/nn/Passes.h.inc"

/// Adds the passes that simplify a function as the importer leaves it.
void addSimplification(mlir::OpPassManager &functionPasses);

} // namespace deploy::nn
