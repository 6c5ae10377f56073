// The part of a bundle that the frontend makes, and how it travels with printed IR.
#pragma once

#include "bundle/Bundle.h"
#include "compiler/State.h"

namespace deploy {

struct Draft {
  /// Its NPU steps are the module's functions, in order. They have no streams yet, and in their
  /// bindings only `tensor` and what its values must be are set.
  bundle::Manifest manifest;
  /// The CPU segments with their weights, and the outputs that are constant.
  bundle::Files files;
  StatePairs state;

  std::vector<bundle::NpuStep *> npuSteps();

  /// Becomes the attribute `deploy.draft`, which refers to this draft's files.
  void attachTo(mlir::ModuleOp module) const;
  /// Reads that attribute. A module that was written by hand has none, and one function: its
  /// values are then called input0, output0 and so on. Throws InputError.
  static Draft of(mlir::ModuleOp module);
};

} // namespace deploy
