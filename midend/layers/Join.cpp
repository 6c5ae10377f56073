// Makes one layer of two, of which the second reads what the first writes.

#include "midend/layers/Join.h"

#include "mlir/IR/IRMapping.h"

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
std::optional<JointNest> joinNests(StoreOp store, LoadOp load, Statistic statistic) {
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
  if (statistic == Statistic::Yes && !reduced.empty() && !broadcast.empty()) {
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

} // namespace

StoreOp array::soleProducer(LoadOp load) {
  TensorOp tensor = tensorOf(load);
  if (!tensor || tensor.getBuffer() != Buffer::Scratch || !tensor.getResult().hasNUses(2))
    return nullptr;
  auto stores = make_filter_range(tensor->getUsers(), IsaPred<StoreOp>);
  return stores.empty() ? nullptr : cast<StoreOp>(*stores.begin());
}

LayerOp array::joinLayers(StoreOp store, LoadOp load, Statistic statistic) {
  std::optional<JointNest> nest = joinNests(store, load, statistic);
  LayerOp producer = layerOf(store), consumer = layerOf(load);
  // State is written in place. Whatever reads the old state must stay ahead of that.
  if (!nest || (tensorOf(consumer.getStore()).getState() &&
                any_of(accessesOf(producer), [](Operation *access) {
                  return tensorOf(access) && tensorOf(access).getState();
                })))
    return nullptr;
  OpBuilder builder(consumer);
  auto joined =
      LayerOp::create(builder, builder.getFusedLoc({producer.getLoc(), consumer.getLoc()}),
                      nest->sizes, producer.getPrecise() || consumer.getPrecise());
  IRMapping values;
  cloneInto(joined, producer, nest->producer, values, /*withStore=*/false);
  builder.setInsertionPointToEnd(joined.getBody());
  values.map(
      load, wrapTo(builder, values.lookup(store.getValue()), getElementTypeOrSelf(tensorOf(load))));
  cloneInto(joined, consumer, nest->consumer, values, /*withStore=*/true);
  return simplify(joined);
}
