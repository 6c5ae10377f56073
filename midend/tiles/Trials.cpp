// Estimates layers as the stage `tiles` would, so that an earlier pass can compare two forms of
// one.

#include "midend/tiles/Trials.h"

#include "midend/layers/Attention.h"

using namespace mlir;

namespace deploy::tile {

Trials::Trials(ModuleOp model) : module(ModuleOp::create(model.getLoc())), kernels(*module) {
  Target::of(model).attachTo(*module);
}

std::optional<NestCost> Trials::costOf(LayerOp layer) {
  auto [entry, isNew] = known.try_emplace(signatureOf(layer));
  if (!isNew)
    return entry->second;
  auto builder = OpBuilder::atBlockEnd(module->getBody());
  IRMapping tensors;
  for (Operation *access : accessesOf(layer))
    if (array::TensorOp tensor = tensorOf(access))
      tensors.map(tensor.getResult(), convertTensor(builder, tensor).getResult());
  OwningOpRef<NestOp> nest = selectKernels(builder, layer, tensors, kernels);
  Dataflow flow(*nest, tiler.kernels);
  // Whether attention fits at all must be sure, since nothing takes it apart again.
  if (std::optional<Tiling> tiling = Attention::of(layer) ? tiler(flow) : tiler.roughly(flow))
    entry->second = estimateCost(TiledNest(flow, *tiling), flow.costs);
  return entry->second;
}

double Trials::cyclesOf(LayerOp layer) {
  std::optional<NestCost> cost = costOf(layer);
  return cost ? cost->total() : std::numeric_limits<double>::infinity();
}

} // namespace deploy::tile
