// Software pipelining of a hardware loop.
#pragma once

#include "backend/aie2p/Allocate.h"

namespace deploy::aie2p {

/// Replaces the body with a prologue and a kernel, and may add webs for copies. Returns registers
/// that suit the kernel, or nothing, and no change, if the registers allow no schedule at all.
std::optional<Assignment> pipeline(MachineBlock &block, std::vector<Web> &webs,
                                   const PerFile<int> &withheld);

} // namespace deploy::aie2p
