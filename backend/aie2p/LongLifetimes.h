// Copies for the values of a pipelined loop that outlive an initiation interval.
#pragma once

#include "backend/aie2p/Machine.h"

namespace deploy::aie2p {

/// A register holds one value at a time, and the kernel is not unrolled. So a value that, in the
/// schedule `cycles`, outlives `interval - margin` cycles is handed on through a chain of copies.
void copyLongLivedValues(std::vector<Instr> &instrs, std::vector<Web> &webs,
                         llvm::ArrayRef<int> cycles, int interval, int margin);

} // namespace deploy::aie2p
