// Runs the pipeline ahead of time over a straight run of bundles.
#pragma once

#include "emulator/core/Program.h"

namespace deploy::emulator {

/// A block ends where the path depends on values (after a branch's delay slots, at the loop's end,
/// after a write to le) or where the core needs the array. Throws ProgramFault for a static hazard.
Block buildBlock(Program &program, Pipeline pipeline, uint32_t address, uint32_t le);

} // namespace deploy::emulator
