// All the compiler's dialects and passes, for a tool that runs them on IR.
#pragma once

#include "midend/Pipeline.h"

namespace deploy {

void registerDialects(mlir::DialectRegistry &registry);
/// The midend's, the backend's, and --write-bundle=folder=PATH.
void registerPasses();

/// Every pass from the stage `imported` on. The last makes the binaries, and writes them nowhere.
void addAllPasses(mlir::OpPassManager &passes, LayerOptions options);

} // namespace deploy
