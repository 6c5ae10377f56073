// What the passes know of the hardware that is not the same for every compile.
#pragma once

#include "xdna/array/Costs.h"

#include "mlir/IR/BuiltinOps.h"

namespace deploy::array {

/// The driver resets the NPU after 2 s. An NPU that has been idle runs at 44% of its full clock,
/// and the slow costs take up to twice the typical time.
constexpr double kLongestDispatchUs = 4e5;

struct Target {
  xdna::Costs costs;
  /// Gives up speed for the best-attested ways to use the hardware (docs/evidence.md).
  bool isConservative = false;
  /// Another dispatch begins where the estimate would pass this.
  double longestDispatchUs = kLongestDispatchUs;

  /// Reads the attribute `array.target` of the module that `op` is or lies in.
  static Target of(mlir::Operation *op);
  void attachTo(mlir::ModuleOp module) const;
};

} // namespace deploy::array
