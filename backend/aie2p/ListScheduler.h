// Schedules straight code, and fits the blocks of a function together.
#pragma once

#include "backend/aie2p/Machine.h"

namespace deploy::aie2p {

/// A loop repeats only once if it is set up closer than this to its last bundle (llvm-aie,
/// AIE2PInstrInfo.cpp, getZOLSupport).
constexpr int kLoopSetupBundles = 7;
constexpr int kLoopSetupBytes = 112;

/// Schedules every block that is not a pipelined loop. No block waits for its results: one is
/// lengthened only as far as what can follow it requires. See distance() for `inOrder`.
void scheduleBlocks(MachineFunction &function, const PerFile<bool> &inOrder);

} // namespace deploy::aie2p
