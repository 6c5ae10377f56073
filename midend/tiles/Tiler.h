// Finds tilings whose scripts fit too, and searches once for nests that are alike.
#pragma once

#include "midend/tiles/Search.h"

namespace deploy::tile {

/// Whether a module's functions serve more than one shape of a model, and so share their weights.
bool hasSeveralShapes(mlir::ModuleOp module);

class Tiler {
public:
  explicit Tiler(bool sharesWeights) : sharesWeights(sharesWeights) {}

  /// The first product to read some weights decides how they are packed, unless a later one cannot
  /// work that way.
  std::optional<Tiling> operator()(const Dataflow &flow);
  /// By a rough search, which may find none where the full one would.
  std::optional<Tiling> roughly(const Dataflow &flow);

  KernelModels kernels;

private:
  std::optional<Tiling> remembered(const Dataflow &flow,
                                   const std::optional<WeightTiling> &weights);
  std::optional<Tiling> search(const Dataflow &flow, const std::optional<WeightTiling> &weights);
  std::optional<Tiling> leaveRoom(const Dataflow &flow,
                                  llvm::function_ref<std::optional<Tiling>(int64_t room)> find);
  int64_t measureScript(NestOp nest, const Tiling &tiling);

  bool sharesWeights;
  std::map<Shape, std::optional<Tiling>> known;
  std::map<Shape, std::optional<WeightTiling>> packings;
};

} // namespace deploy::tile
