// The search for a modulo schedule with one initiation interval.
#pragma once

#include "backend/aie2p/Allocate.h"
#include "backend/aie2p/LoopGraph.h"

namespace deploy::aie2p {

/// Gives each instruction its variant and its cycle within one iteration, and returns registers
/// that suit them. Gives up after a fixed amount of work.
std::optional<Assignment> searchInterval(std::vector<Instr> &instrs, llvm::ArrayRef<Web> webs,
                                         const LoopGraph &graph, const PathMatrix &paths,
                                         const PerFile<int> &withheld, int interval);

} // namespace deploy::aie2p
