// Estimates layers as the stage `tiles` would, so that an earlier pass can compare two forms of
// one.
#pragma once

#include "midend/tiles/Selection.h"
#include "midend/tiles/Tiler.h"
#include "midend/tiles/model/CostModel.h"

namespace deploy::tile {

class Trials {
public:
  explicit Trials(mlir::ModuleOp model);

  /// By a rough search. Nothing if no tiling fits.
  std::optional<NestCost> costOf(LayerOp layer);
  /// Its total, or infinity.
  double cyclesOf(LayerOp layer);
  /// The same, or less if the layer gains by fetching stripes of its operands.
  double cyclesWithFetches(LayerOp layer);

private:
  mlir::OwningOpRef<NestOp> nestFor(LayerOp layer);

  /// The nests are built in a module of their own.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  KernelTable kernels;
  Tiler tiler{/*sharesWeights=*/false};
  std::map<Shape, std::optional<NestCost>> known;
  std::map<Shape, double> knownWithFetches;
};

} // namespace deploy::tile
