// The midend's passes, put in order. Each function here takes the IR to the stage that it names.
#pragma once

#include "mlir/Pass/PassManager.h"

namespace deploy {

struct LayerOptions {
  /// Whether every layer is precise.
  bool precise = false;
  /// Whether tensors and operands get more bits where the results need them.
  bool keepsBits = true;
};

/// From `nn`, which may still hold nn.softmax, nn.layer_norm and nn.attention.
void addPassesToLayers(mlir::OpPassManager &passes, LayerOptions options);
void addPassesToTiles(mlir::OpPassManager &passes);
/// Between this and the one before, the backend assigns the core programs.
void addPassesToPhases(mlir::OpPassManager &passes);
void addPassesToSteps(mlir::OpPassManager &passes);

void registerMidendDialects(mlir::DialectRegistry &registry);
/// Each pass, and the four lists as --to-layers, --to-tiles, --to-phases and --to-steps.
void registerMidendPasses();

} // namespace deploy
