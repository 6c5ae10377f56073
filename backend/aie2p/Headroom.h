// Frees the registers that a pipelined loop needs for overlapping its iterations.
#pragma once

#include "backend/aie2p/Spill.h"

namespace deploy::aie2p {

/// A constant that sits in a register for the whole loop costs no instruction, but five
/// accumulators are soon gone. This evicts such values, one at a time, while that promises a
/// shorter interval. Each is either made again or reloaded, whichever has the slots to spare.
mlir::LogicalResult makeHeadroom(FuncOp function, int stackBytes);

} // namespace deploy::aie2p
