// Lowers register pressure, in the order of the program, until it fits.
#pragma once

#include "backend/aie2p/Coalesce.h"

namespace deploy::aie2p {

class Spiller {
public:
  /// `stackBytes` are free below sp.
  Spiller(FuncOp function, int stackBytes) : function(function), stackBytes(stackBytes) {}

  /// Evicts values until every pressure set is within its limit, or nothing more can go. Code with
  /// `not_before` is left alone: its values may share registers in ways that order does not show.
  mlir::FailureOr<Coalescing> run(const PerFile<int> &withheld);

private:
  struct Excess {
    int position;
    int set;
  };

  bool evictOne(const Coalescing &coalescing, const PressureSets &pressure);
  mlir::Value chooseVictim(const Coalescing &coalescing, const PressureSets &pressure,
                           Excess excess) const;
  void spill(mlir::Value value);
  mlir::LogicalResult assignSlots(const Liveness &liveness);

  FuncOp function;
  int stackBytes;
  int slotCount = 0;
};

} // namespace deploy::aie2p
