// Writes a plan of shards as IR, beside the nests and tensors that it would replace.

#include "midend/tiles/StripedNests.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace deploy::tile {
namespace {

/// `shards` maps the plan's keys.
NestOp copyWithStripes(const Dataflow &flow, const ShardPlan &plan, ShardPlan::Stripes stripes,
                       const IRMapping &shards) {
  IRMapping clones;
  auto cut = cast<NestOp>(OpBuilder(flow.op).clone(*NestOp(flow.op), clones));
  Shape sizes = flow.sizes;
  int64_t size = std::exchange(sizes[stripes.dim], stripes.length);
  sizes.push_back(divideUp(size, stripes.length));
  cut.setSizes(sizes);
  cut.setStripesAttr(StripesAttr::get(cut.getContext(), std::ssize(sizes) - 1, stripes.dim,
                                      sizes.back() * stripes.length - size));
  for (const Action &copy : flow.actions) {
    if (copy.isCall())
      continue;
    Indexing indexing = copy.indexing;
    indexing.strides.push_back(stripes.length * indexing.strides[stripes.dim]);
    Value key = plan.keyOf(copy);
    if (key) {
      const ShardPlan::Shard &shard = plan.shards.find(key)->second;
      indexing.offset += shard.shift;
      indexing.strides.back() = shard.elements;
    }
    TypeSwitch<Operation *>(clones.lookup(copy.op)).Case<LoadOp, StoreOp>([&](auto clone) {
      clone.setMap(indexing.toMap(cut.getContext()));
      clone.getTensorMutable().assign(key ? shards.lookup(key) : copy.tensor);
    });
  }
  return cut;
}

/// Begins a nest with the op that completes the shards of one of its loads, whose step is `stride`.
void prepare(NestOp cut, const ShardPlan::Shard &shard, Value shards, int64_t stride) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(cut.getLoc(), cut.getBody());
  StripesAttr stripes = cut.getStripesAttr();
  int64_t overlap = stripes.getOverlap() * stride;
  if (const std::optional<Halo> &halo = shard.halo) {
    SurroundOp::create(b, shards, shard.tensor, halo->run, halo->gap, halo->above, halo->below,
                       overlap / halo->row(), /*after=*/nullptr);
    return;
  }
  Shape starts;
  for (int64_t column : seq(cut.getSizes()[stripes.getAcross()]))
    starts.push_back(column * cut.getSizes()[stripes.getAlong()] * stride - shard.shift);
  starts.back() -= overlap;
  FetchOp::create(b, shard.tensor, shards, starts, /*after=*/nullptr);
}

} // namespace

StripedNests::StripedNests(ArrayRef<Dataflow> flows, const ShardPlan &plan) : nests(flows.size()) {
  IRMapping made;
  for (const auto &[key, shard] : plan.shards) {
    ImplicitLocOpBuilder b(shard.tensor.getLoc(), shard.tensor.getDefiningOp());
    auto type =
        b.getType<ShardsType>(shard.elements, cast<DramType>(shard.tensor.getType()).getStorage());
    shards.emplace_back(ShardsOp::create(b, type, b.getI64IntegerAttr(shard.address)));
    made.map(key, shards.back()->getResult());
  }
  for (auto [index, flow, stripes, nest] : enumerate(flows, plan.stripes, nests)) {
    if (stripes.dim < 0)
      continue;
    nest = copyWithStripes(flow, plan, stripes, made);
    DenseSet<Value> seen;
    for (const Action &copy : flow.actions) {
      Value key = plan.keyOf(copy);
      if (!key || !seen.insert(key).second)
        continue;
      if (const ShardPlan::Shard &shard = plan.shards.find(key)->second;
          shard.preparer == int64_t(index))
        prepare(*nest, shard, made.lookup(key), copy.indexing.strides[stripes.dim]);
    }
    nest->setRoom(plan.roomFor(int64_t(index)));
  }
}

} // namespace deploy::tile
