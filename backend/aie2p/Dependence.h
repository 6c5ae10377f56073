// How far apart two instructions must issue.
#pragma once

#include "backend/aie2p/Machine.h"

namespace deploy::aie2p {

// Each distance is the least number of bundles from the first instruction to the second, which
// follows it in the program. It can be negative. Nothing means that they are independent.

/// The pipeline would let a reader issue before its writer, but liveness is simpler without that.
constexpr int flowDistance(isa::Access write, isa::Access read) {
  return std::max(0, isa::readAfterWrite(write, read));
}

/// Through memory, and around locks.
std::optional<int> memoryDistance(const Instr &first, const Instr &second);

/// Through registers too. In the files of `inOrder`, a write waits for all earlier accesses to any
/// register, so that no two values meet that do not meet in the order of the program.
std::optional<int> distance(const Instr &first, const Instr &second, const PerFile<bool> &inOrder);

} // namespace deploy::aie2p
