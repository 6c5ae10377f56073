// Leaves SSA form: puts the values that must share a register into one web.
#pragma once

#include "backend/aie2p/Liveness.h"
#include "backend/aie2p/Registers.h"

namespace deploy::aie2p {

inline File fileOf(mlir::Value value) {
  return fileOf(typeOf(value).getRegisterClass().members.front());
}

/// Holds until the function changes.
struct Coalescing {
  Liveness liveness;
  std::vector<Web> webs;
  llvm::DenseMap<mlir::Value, Place> places;

  /// The number, among the units of all webs, of the one that holds the atom.
  int unitOf(const Atom &atom) const {
    Place place = places.at(atom.value);
    return webs[place.web].firstUnit + place.offset + atom.unit;
  }
};

/// Inserts a copy wherever two values that should share a register are live together, or no
/// register suits both.
mlir::FailureOr<Coalescing> coalesce(FuncOp function);

/// A copy of the value just before the op. A constant is made again instead.
mlir::Value copyBefore(mlir::Operation *op, mlir::Value value);

} // namespace deploy::aie2p
