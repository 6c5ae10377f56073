// Cuts a run of layers on the host into stages, so that a large model fits the host's memory.

#include "midend/precision/Stages.h"

#include "midend/layers/Roles.h"

using namespace mlir;
using namespace deploy::array;

namespace deploy::precision {
namespace {

/// A stage holds about this many elements, unless there would then be more than the most stages.
constexpr double kStageElements = 1e8, kMostStages = 12;

double elementsOf(TensorOp tensor) { return double(tensor.getType().getNumElements()); }

/// Of its product, if it has one.
double sumsOf(LayerOp layer) {
  ContractOp contract = contractionOf(layer);
  return contract ? pointsOf(layer, analyseDims(layer).lookup(contract)) : 0;
}

double elementsWrittenBy(LayerOp layer) {
  return sumsOf(layer) + pointsOf(layer, accessDims(layer.getStore()));
}

} // namespace

Stages::Stages(func::FuncOp function) {
  const SmallVector<LayerOp> layers(function.getOps<LayerOp>());
  double total = 0, filled = 0;
  for (LayerOp layer : layers)
    total += elementsWrittenBy(layer);
  DenseMap<Operation *, size_t> stageOf;
  // From the end, so that the stage which runs only once is a full one.
  for (LayerOp layer : reverse(layers)) {
    if (all.empty() || filled > std::max(kStageElements, total / kMostStages)) {
      all.emplace_back();
      filled = 0;
    }
    all.back().layers.push_back(layer);
    stageOf[layer] = all.size() - 1;
    filled += elementsWrittenBy(layer);
  }

  DenseSet<Operation *> owned;
  for (auto [index, stage] : enumerate(all)) {
    auto isInStage = [&, here = index](Operation *user) {
      return stageOf.lookup_or(user->getParentOp(), all.size()) == here;
    };
    std::ranges::reverse(stage.layers);
    double own = 0;
    for (LayerOp layer : stage.layers) {
      own += sumsOf(layer);
      if (ContractOp contract = contractionOf(layer))
        stage.forgotten.push_back(contract);
      if (TensorOp tensor = tensorOf(layer.getStore());
          all_of(tensor->getUsers(), isInStage) && owned.insert(tensor).second) {
        own += elementsOf(tensor);
        stage.forgotten.push_back(layer.getStore());
      }
    }
    peakElements = std::max(peakElements, own);
    if (index == 0)
      stage.forgotten.clear();
  }
  std::ranges::reverse(all);

  for (TensorOp tensor : function.getOps<TensorOp>())
    peakElements += owned.contains(tensor) ? 0 : elementsOf(tensor);
}

} // namespace deploy::precision
