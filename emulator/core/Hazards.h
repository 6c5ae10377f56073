// The rules of the pipeline that can be checked without running the program.
#pragma once

#include "emulator/core/Program.h"
#include "emulator/core/Steps.h"

namespace deploy::emulator {

/// A release takes effect after this cycle of its own: the earliest at which a store in the bundle
/// before it has landed.
inline constexpr int kReleaseCycle = 4;

/// Faults if `next` may not issue behind the bundles in flight: for a port that is taken, a branch
/// in a delay slot, or a memory access too close to a lock.
void checkIssue(const Pipeline &pipeline, const LoweredBundle &next, PortCheck ports);

/// Faults if two of one cycle's results land in the same register.
void checkCommits(std::span<const Step> commits);

} // namespace deploy::emulator
