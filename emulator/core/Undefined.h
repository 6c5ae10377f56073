// How undefined bits, those that come from memory that was never written, pass through a program.
//
// Loading or computing with them is no fault: pipelined loops read past their operands, and vector
// code works on spare lanes. It is a fault to *use* them, as an address, a condition or a request,
// or to send them out of the tile. So each bit of the state has a shadow bit, as in Valgrind's
// memcheck. Shadows are kept up only while the running code can meet an undefined bit.
#pragma once

#include "emulator/core/Action.h"

namespace deploy::emulator {

/// Any undefined input makes every output undefined.
Spread spreadToAll();

/// Any undefined input is a fault.
Spread requireDefined();

/// The action only moves the bits of its first `dataInputs`, as its other inputs say.
Spread spreadByMoving(uint32_t dataInputs);

/// Lane i of each vector output, and bit i of a mask, depend on lane i of each vector input.
Spread spreadByLane(uint32_t lanes, uint32_t wideModeBits = 0);

/// For (result, a, b, mask): each lane comes from a or from b.
Spread spreadBySelection(uint32_t lanes);

/// For (result, a, b), bit by bit. A defined 0 decides an AND, and a defined 1 an OR.
Spread spreadByAnd();
Spread spreadByOr();
Spread spreadByXor();

/// For (value, address) and for (address, value, ...).
Spread spreadFromMemory(uint32_t bytes);
Spread spreadToMemory();

/// Whether any bit of the `bytes` from `place` on, at most 256, is undefined.
bool isUndefined(Machine &machine, Place place, uint32_t bytes);

/// The same for a whole operand of a micro-operation.
inline bool isUndefined(Machine &machine, const MicroOp &op, size_t operand) {
  return isUndefined(machine, op.operands[operand], op.action->operands[operand].extent.bytes);
}

/// The micro-operation that keeps up the shadows of `op`. It runs just before `op`.
MicroOp trackerOf(const MicroOp &op);

} // namespace deploy::emulator
