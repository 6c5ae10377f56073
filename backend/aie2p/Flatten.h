// Turns structured ops into blocks and branches.
#pragma once

#include "backend/aie2p/Coalesce.h"
#include "backend/aie2p/Machine.h"

namespace deploy::aie2p {

/// Needs the loop control of materializeLoopControl.
MachineFunction flatten(FuncOp function, const Coalescing &coalescing);

} // namespace deploy::aie2p
