// Finds tilings whose scripts fit too, and searches once for nests that are alike.
#pragma once

#include "midend/array/Lineage.h"
#include "midend/tiles/Search.h"

namespace deploy::tile {

/// Whether a module's functions serve more than one shape of a model, and so share their weights.
bool hasSeveralShapes(mlir::ModuleOp module);

class Tiler {
public:
  explicit Tiler(bool sharesWeights, std::optional<Lineage> lineage = {})
      : lineage(std::move(lineage)), sharesWeights(sharesWeights) {}

  /// The first product to read some weights decides how they are packed, unless a later one cannot
  /// work that way.
  std::optional<Tiling> operator()(const Dataflow &flow);
  /// The same, but nothing if the weights cannot be packed as the lineage has them.
  std::optional<Tiling> inLineage(const Dataflow &flow);
  /// How the lineage packs a nest's weights, if it knows them.
  std::optional<WeightTiling> inheritedBy(const Dataflow &flow) const;
  /// Adds the weights of a nest with a tiling, if they are new.
  void addToLineage(const Dataflow &flow);

  /// By a rough search, which may find none where the full one would.
  std::optional<Tiling> roughly(const Dataflow &flow);

  /// The room that the script of a nest takes with a tiling.
  int64_t measureScript(NestOp nest, const Tiling &tiling);

  KernelModels kernels;
  std::optional<Lineage> lineage;

private:
  std::optional<Tiling> forLargerShapes(const Dataflow &flow);
  std::optional<Tiling> remembered(const Dataflow &flow,
                                   const std::optional<WeightTiling> &weights);
  std::optional<Tiling> search(const Dataflow &flow, const std::optional<WeightTiling> &weights);
  std::optional<Tiling> leaveRoom(const Dataflow &flow,
                                  llvm::function_ref<std::optional<Tiling>(int64_t room)> find);

  bool sharesWeights;
  std::map<Shape, std::optional<Tiling>> known;
  std::map<Shape, std::optional<WeightTiling>> packings;
};

} // namespace deploy::tile
