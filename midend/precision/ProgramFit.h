// Keeps a mix of bf16 and f32 tensors from overflowing the cores' program memory.
#pragma once

#include "midend/array/ArrayOps.h"

#include "mlir/IR/BuiltinOps.h"

namespace deploy::precision {

/// Each mix of storages needs a kernel of its own, and a change of program takes longer than most
/// layers do. So this widens further tensors, as few as it can, until the kernels are few enough.
void fitOneProgram(mlir::ModuleOp module);

} // namespace deploy::precision
