// The lowering of a map's body to the arithmetic that a core has.
#pragma once

#include "midend/kernel/Kernel.h"

#include "mlir/Pass/Pass.h"

namespace deploy::kernel {

/// Folds constants, turns small powers into products, and recognises GELU and 1 + tanh.
void simplifyBody(MapOp map);

/// Needs a body that whyUnsupported() accepts, and reports any other. Afterwards the body holds
/// only the ops that Arithmetic.h lists, and computes the same to the precision of Precision.h.
mlir::LogicalResult expandMath(MapOp map);

/// `kernel-expand-math`: runs expandMath() on every map.
std::unique_ptr<mlir::Pass> createExpandMathPass();

} // namespace deploy::kernel
