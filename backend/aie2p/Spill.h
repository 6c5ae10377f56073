// Lowers register pressure, in the order of the program, until it fits.
#pragma once

#include "backend/aie2p/Coalesce.h"

namespace deploy::aie2p {

/// How a value comes back for each of its users.
enum class Eviction {
  Repeat, ///< Its instruction runs again.
  Store,  ///< It is loaded from below sp.
};

bool canEvict(mlir::Value value, Eviction eviction);
void evict(mlir::Value value, Eviction eviction);

/// The sum of the values that have been stored, before any share their place.
int spilledBytes(FuncOp function);

/// Evicts values until every pressure set is within its limit, or nothing more can go. A function
/// with paced instructions is left alone: its values may share registers in ways that their order
/// does not show.
mlir::FailureOr<Coalescing> fitRegisters(FuncOp function, const PerFile<int> &withheld);

/// Gives each stored value its offset from sp. Returns false if `stackBytes` are too few.
bool layOutStack(FuncOp function, const Liveness &liveness, int stackBytes);

} // namespace deploy::aie2p
