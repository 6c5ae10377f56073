// The rewrites that come before any register is considered.
#pragma once

#include "backend/aie2p/Dialect.h"

namespace deploy::aie2p {

/// Whether the loop is an innermost one, which the hardware repeats with no branch.
bool isHardwareLoop(mlir::Operation *op);

/// The label of a hardware loop's first or last bundle, as its set-up names it.
std::string loopLabel(LoopOp loop, bool last);

/// Adds the instructions that control loops. A hardware loop gets its set-up. Any other loop gets
/// a counter as its last carried value, and repeats while that is not zero.
void materializeLoopControl(FuncOp function);

/// Removes what is unused, and parts of joins. Gives every user its own part and join ops, so that
/// a value's real users are easy to find.
void simplify(FuncOp function);

} // namespace deploy::aie2p
