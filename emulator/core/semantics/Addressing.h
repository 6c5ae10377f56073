// The addressing modes, and the plain accesses that other semantics are built on.
#pragma once

#include "emulator/core/Lowering.h"

namespace deploy::emulator {

/// Returns the address that the instruction accesses, and updates its pointer.
Value emitAddress(Lowering &l);

/// Writes the pointer with `base` moved on by the instruction's increment or walk. Returns `base`.
Value emitPostIncrement(Lowering &l, Value base);

/// Reads all of `to` from memory, in the instruction's memory cycle.
void emitLoad(Lowering &l, Value to, Value address);
void emitStore(Lowering &l, Value address, Value from);

/// Serves an instruction that has forms fused with a load or a store. `convert` is given the places
/// of the result and of the source, whether these are registers or memory.
void emitFused(Lowering &l, const std::function<void(Value result, Value source)> &convert);

} // namespace deploy::emulator
