// Conversions between the accumulators and the vector registers, and between lane widths.
#pragma once

#include "emulator/core/Lowering.h"

namespace deploy::emulator {

/// Converts the accumulator that is the instruction's source to a bfp16 block.
void emitToBfp16(Lowering &l, Value mantissas, Value exponents);

} // namespace deploy::emulator
