// Keeps a mix of bf16 and f32 tensors from overflowing the cores' program memory.
#pragma once

#include "midend/array/ArrayOps.h"

#include "mlir/IR/BuiltinOps.h"

namespace deploy::precision {

/// Each mix of storages needs a kernel of its own, and those that do not fit take time to load. So
/// this widens further tensors wherever that costs less.
void fitOneProgram(mlir::ModuleOp module);

} // namespace deploy::precision
