// Estimates layers as the stage `tiles` would, so that an earlier pass can compare two forms of
// one.

#include "midend/tiles/Trials.h"

#include "midend/layers/Attention.h"
#include "midend/tiles/StripedNests.h"

using namespace mlir;

namespace deploy::tile {

Trials::Trials(ModuleOp model) : module(ModuleOp::create(model.getLoc())), kernels(*module) {
  Target::of(model).attachTo(*module);
}

OwningOpRef<NestOp> Trials::nestFor(LayerOp layer) {
  auto builder = OpBuilder::atBlockEnd(module->getBody());
  IRMapping tensors;
  for (Operation *access : accessesOf(layer))
    if (array::TensorOp tensor = tensorOf(access))
      tensors.map(tensor.getResult(), convertTensor(builder, tensor).getResult());
  return selectKernels(builder, layer, tensors, kernels);
}

std::optional<NestCost> Trials::costOf(LayerOp layer) {
  auto [entry, isNew] = known.try_emplace(signatureOf(layer));
  if (!isNew)
    return entry->second;
  OwningOpRef<NestOp> nest = nestFor(layer);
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

double Trials::cyclesWithFetches(LayerOp layer) {
  auto [entry, isNew] = knownWithFetches.try_emplace(signatureOf(layer), cyclesOf(layer));
  if (!isNew)
    return entry->second;
  OwningOpRef<NestOp> nest = nestFor(layer);
  Dataflow flow(*nest, tiler.kernels);
  // Whether a tensor can stay on the chip depends on other layers.
  DenseSet<Value> tensors(llvm::from_range, map_range(flow.actions, std::mem_fn(&Action::tensor)));
  StripedNests striped(flow, ShardPlan(flow, tensors, {}));
  if (!striped.nests.front())
    return entry->second;
  Dataflow cut(*striped.nests.front(), tiler.kernels);
  if (std::optional<Tiling> tiling = tiler.roughly(cut))
    entry->second =
        std::min(entry->second, estimateCost(TiledNest(cut, *tiling), cut.costs).total());
  return entry->second;
}

} // namespace deploy::tile
