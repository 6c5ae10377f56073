// Merges layers, so that what passes between them stays in the cores.

#include "midend/Passes.h"
#include "midend/layers/Fit.h"

#include "mlir/IR/IRMapping.h"

namespace deploy::array {
#define GEN_PASS_DEF_FUSELAYERS
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// A nest that runs a producer and its consumer together.
struct JointNest {
  Shape sizes;
  SmallVector<Origin> producer, consumer;

  void add(int64_t size, Origin inProducer, Origin inConsumer) {
    sizes.push_back(size);
    producer.push_back(inProducer);
    consumer.push_back(inConsumer);
  }
};

/// What is left of one dimension of a view, while it is split to match another view.
struct Remainder {
  int64_t size, stride;
  Origin origin;

  void consume(int64_t count) {
    size /= count;
    stride *= count;
    origin.steps *= count;
  }
};

/// Innermost last.
SmallVector<Remainder> remaindersOf(const View &view) {
  SmallVector<Remainder> dims;
  for (int64_t dim : view.order())
    if (view.strides[dim] != 0)
      dims.push_back({view.shape[dim], view.strides[dim], {dim}});
  return dims;
}

/// Splits the dimensions of both layers until the load and the store step alike, which sees through
/// any reshape and transposition between them. Fails unless they visit the same elements, once
/// each.
std::optional<JointNest> joinNests(StoreOp store, LoadOp load) {
  View written = viewOf(store), read = viewOf(load);
  if (written.offset != read.offset)
    return std::nullopt;
  JointNest nest;
  SmallVector<Remainder> writes = remaindersOf(written), reads = remaindersOf(read);
  while (!writes.empty() && !reads.empty()) {
    Remainder &w = writes.back(), &r = reads.back();
    int64_t size = std::min(w.size, r.size);
    if (w.stride != r.stride || w.size % size != 0 || r.size % size != 0)
      return std::nullopt;
    nest.add(size, w.origin, r.origin);
    for (SmallVector<Remainder> *dims : {&writes, &reads})
      if (dims->back().consume(size); dims->back().size == 1)
        dims->pop_back();
  }
  if (!writes.empty() || !reads.empty())
    return std::nullopt;
  std::ranges::reverse(nest.sizes);
  std::ranges::reverse(nest.producer);
  std::ranges::reverse(nest.consumer);

  // A row's statistic is reduced over the very dimensions that it is then broadcast along.
  auto unused = [](const View &view) {
    return to_vector(make_filter_range(seq<int64_t>(view.shape.size()),
                                       [&](int64_t dim) { return view.strides[dim] == 0; }));
  };
  SmallVector<int64_t> reduced = unused(written), broadcast = unused(read);
  if (!reduced.empty() && !broadcast.empty()) {
    if (reduced.size() != 1 || broadcast.size() != 1 ||
        written.shape[reduced[0]] != read.shape[broadcast[0]])
      return std::nullopt;
    nest.add(read.shape[broadcast[0]], {reduced[0]}, {broadcast[0]});
    return nest;
  }
  for (int64_t dim : reduced)
    nest.add(written.shape[dim], {dim}, {});
  for (int64_t dim : broadcast)
    nest.add(read.shape[dim], {}, {dim});
  return nest;
}

LayerOp layerOf(Operation *access) { return cast<LayerOp>(access->getParentOp()); }

/// The store that fills a load's tensor, if nothing else touches that tensor.
StoreOp soleProducer(LoadOp load) {
  TensorOp tensor = tensorOf(load);
  if (!tensor || tensor.getBuffer() != Buffer::Scratch || !tensor.getResult().hasNUses(2))
    return nullptr;
  auto stores = make_filter_range(tensor->getUsers(), IsaPred<StoreOp>);
  return stores.empty() ? nullptr : cast<StoreOp>(*stores.begin());
}

/// Replaces the layers of a store and a load by one, and gives it; or gives null and changes
/// nothing.
LayerOp fuse(StoreOp store, LoadOp load) {
  std::optional<JointNest> nest = joinNests(store, load);
  if (!nest || any_of(load->getUsers(), IsaPred<ContractOp>))
    return nullptr;
  LayerOp producer = layerOf(store), consumer = layerOf(load);
  // State is written in place. Whatever reads the old state must stay ahead of that.
  if (tensorOf(consumer.getStore()).getState() &&
      any_of(accessesOf(producer),
             [](Operation *access) { return tensorOf(access) && tensorOf(access).getState(); }))
    return nullptr;
  OpBuilder builder(consumer);
  auto fused = LayerOp::create(builder, builder.getFusedLoc({producer.getLoc(), consumer.getLoc()}),
                               nest->sizes, producer.getPrecise() || consumer.getPrecise());
  IRMapping values;
  cloneInto(fused, producer, nest->producer, values, /*withStore=*/false);
  builder.setInsertionPointToEnd(fused.getBody());
  TensorOp tensor = tensorOf(load);
  values.map(load, wrapTo(builder, values.lookup(store.getValue()), getElementTypeOrSelf(tensor)));
  cloneInto(fused, consumer, nest->consumer, values, /*withStore=*/true);

  fused = simplify(fused);
  if (!fitsCores(fused)) {
    fused.erase();
    return nullptr;
  }
  consumer.erase();
  producer.erase();
  tensor.erase();
  return fused;
}

using Policy = function_ref<bool(LayerOp producer, LayerOp consumer)>;

/// Lets each layer, from the last to the first, take in producers for as long as it can.
void fuseAll(Block &body, Policy allows) {
  auto fuseAny = [&](LayerOp consumer) -> LayerOp {
    for (LoadOp load : to_vector(consumer.getOps<LoadOp>()))
      if (StoreOp store = soleProducer(load); store && allows(layerOf(store), consumer))
        if (LayerOp fused = fuse(store, load))
          return fused;
    return nullptr;
  };
  for (Operation *op = &body.back(); op; op = op->getPrevNode())
    for (auto layer = dyn_cast<LayerOp>(op); layer; layer = fuseAny(layer))
      op = layer;
}

bool isElementwise(LayerOp layer) {
  return none_of(*layer.getBody(), IsaPred<ContractOp, ReduceOp>);
}

struct FuseLayersPass : array::impl::FuseLayersBase<FuseLayersPass> {
  void runOnOperation() override {
    Block &body = getOperation().front();
    // A product has the first claim on the chain after it: its sums are still in f32.
    // A chain that turns out too long for it is best cut where its values are bytes.
    fuseAll(body, [](LayerOp producer, LayerOp consumer) {
      return isElementwise(producer) && isElementwise(consumer) &&
             !getElementTypeOrSelf(producer.getStore().getTensor()).isInteger(8);
    });
    fuseAll(body, [](LayerOp producer, LayerOp) { return contractionOf(producer) != nullptr; });
    fuseAll(body, [](LayerOp, LayerOp) { return true; });
  }
};

} // namespace
