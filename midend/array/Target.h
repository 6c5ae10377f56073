// What the passes know of the hardware that is not the same for every compile.
#pragma once

#include "xdna/array/Costs.h"

#include "mlir/IR/BuiltinOps.h"

namespace deploy::array {

struct Target {
  xdna::Costs costs;
  /// Gives up speed for the best-attested ways to use the hardware (docs/evidence.md).
  bool isConservative = false;

  /// Reads the attribute `array.target` of the module that `op` is or lies in.
  static Target of(mlir::Operation *op);
  void attachTo(mlir::ModuleOp module) const;
};

} // namespace deploy::array
