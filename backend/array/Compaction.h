// Chooses the maps whose speed is worth less than their room, where the kernels exceed program
// memory.
#pragma once

#include "backend/CoreProgram.h"

namespace deploy::backend {

/// How an earlier shape of the model has a kernel. To differ from that costs time in each run.
enum class Precedent : uint8_t { Compact, None, Fast };

/// Makes maps compact, those first that lose least time for their bytes, until `excess` bytes are
/// saved or overlays would cost less. `fast` and `compact` hold all of the module's kernels.
/// Returns whether it made any.
bool compactMaps(mlir::ModuleOp module, const CoreProgram &fast, const CoreProgram &compact,
                 int64_t excess, llvm::function_ref<Precedent(llvm::StringRef owner)> precedentOf);

} // namespace deploy::backend
