// An analysis of a tile.nest: its buffers, and the copies and calls that pass through them.

#include "midend/tiles/model/Dataflow.h"

using namespace mlir;

namespace deploy::tile {

template <typename Op>
static void addCopy(Dataflow &flow, Op op) {
  int index = flow.indexOf(op.getBuffer());
  flow.buffers[index].copy = int(flow.actions.size());
  Action &action = flow.actions.emplace_back();
  action.kind = isa<LoadOp>(*op) ? Action::Kind::Load : Action::Kind::Store;
  action.op = op;
  action.buffers = {index};
  action.tensor = op.getTensor();
  action.indexing = *Indexing::of(op.getMap());
  action.scalar = op.getScalar() ? op.getScalar().template getDefiningOp<ScalarOp>() : nullptr;
  action.isCoded = flow.buffers[index].layout.encoding == Encoding::Codes;
  action.dims = flow.buffers[index].dims |= action.indexing.dims();
}

static void addCall(Dataflow &flow, CallOp op, KernelModels &kernels) {
  Action &action = flow.actions.emplace_back();
  action.op = op;
  action.kernel = &kernels.of(op);
  action.site = CallSite::of(op);
  action.accumulates = op.getAccumulates();
  for (unsigned buffer : seq(op.getStarts() ? op.getStarts()->getNumResults() : 0))
    flow.spelledOut |=
        action.starts.emplace_back(*Indexing::of(op.getStarts()->getSubMap(buffer))).dims();
  for (Value buffer : op.getBuffers())
    action.buffers.push_back(flow.indexOf(buffer));

  action.dims = action.accumulates ? flow.allDims() : 0;
  for (int buffer : action.buffers)
    action.dims |= flow.buffers[buffer].dims;
  action.resultCount = 1 + op.getUpdates().size();
  for (int index : action.results()) {
    CoreBuffer &result = flow.buffers[index];
    bool gathers = action.accumulates && (result.layout.dims() & flow.streamed) == 0;
    result.gathers |= gathers;
    result.dims |= action.dims & ~(gathers ? flow.streamed : 0);
  }
}

/// A result that is broadcast varies along more dimensions than its inputs do, as its store shows.
static void propagateBackwards(Dataflow &flow) {
  llvm::SmallBitVector feedsSums(flow.buffers.size());
  for (Action &action : reverse(flow.actions)) {
    const CoreBuffer &result = flow.buffers[action.buffers.back()];
    action.dims |= result.dims;
    action.isEpilogue =
        action.isStore() || !(action.accumulates || feedsSums[action.buffers.back()]);
    if (!action.isEpilogue)
      for (int buffer : action.buffers)
        feedsSums.set(buffer);
  }
}

static DimSet findInPlace(const Dataflow &flow) {
  auto addressOf = [](const Action &copy) {
    return copy.isOnChip() ? copy.tensor.getDefiningOp<ShardsOp>().getAddress() : std::nullopt;
  };
  for (const Action &store : flow.actions)
    if (store.isStore() && addressOf(store) && any_of(flow.actions, [&](const Action &load) {
          return load.isLoad() && addressOf(load) == addressOf(store);
        }))
      return store.dims;
  return 0;
}

Dataflow::Dataflow(NestOp nest, KernelModels &kernels)
    : op(nest), costs(Target::of(nest).costs), sizes(nest.getSizes()),
      streamed(toDimSet(nest.getReduces().value_or(ArrayRef<int64_t>()))),
      whole(toDimSet(nest.getWhole().value_or(ArrayRef<int64_t>()))) {
  if (StripesAttr stripes = nest.getStripesAttr()) {
    stripeDim = stripes.getAcross();
    cutDim = stripes.getAlong();
    overlap = stripes.getOverlap();
  }
  countedDim = int64_t(nest.getCounted().value_or(countedDim));
  room = int64_t(nest.getRoom().value_or(room));
  nest.getBody()->walk<WalkOrder::PreOrder>([&](Operation *inner) {
    TypeSwitch<Operation *>(inner)
        .Case([&](AllocOp alloc) { buffers.push_back({alloc, alloc.getLayout()}); })
        .Case<LoadOp, StoreOp>([&](auto copy) { addCopy(*this, copy); })
        .Case<FetchOp, SurroundOp>(
            [&](auto filling) { preparations.push_back(Preparation::of(filling)); })
        .Case([&](CallOp call) { addCall(*this, call, kernels); });
  });
  propagateBackwards(*this);
  inPlace = findInPlace(*this);
}

int64_t Dataflow::elementAt(const Action &copy, ArrayRef<int64_t> point) const {
  bool beginsEarly = overlap > 0 && !copy.isOnChip() && point[stripeDim] + 1 == sizes[stripeDim];
  const Shape &strides = copy.indexing.strides;
  return std::inner_product(point.begin(), point.end(), strides.begin(),
                            copy.indexing.offset - (beginsEarly ? overlap * strides[cutDim] : 0));
}

int64_t Dataflow::endOf(const Action &store, int64_t dim, ArrayRef<int64_t> point) const {
  bool endsEarly = dim == cutDim && !store.isOnChip() && point[stripeDim] + 2 == sizes[stripeDim];
  return sizes[dim] - (endsEarly ? overlap : 0);
}

int Dataflow::indexOf(Value buffer) const {
  return int(std::ranges::find(buffers, allocOf(buffer), &CoreBuffer::op) - buffers.begin());
}

const Action *Dataflow::product() const {
  const Action *found = find_if(
      actions, [](const Action &action) { return action.isCall() && action.kernel->isProduct(); });
  return found == actions.end() ? nullptr : found;
}

Shape Dataflow::signature() const {
  Shape signature = sizes;
  auto add = [&](auto &&numbers) {
    signature.push_back(std::ssize(numbers));
    append_range(signature, numbers);
  };
  add(Shape{int64_t(streamed), int64_t(whole), countedDim, stripeDim, cutDim, overlap, room,
            int64_t(inPlace)});
  for (const CoreBuffer &buffer : buffers) {
    add(Shape{int64_t(buffer.layout.storage), int64_t(buffer.layout.encoding)});
    for (const Axis &axis : buffer.layout.axes) {
      add(axis.dims);
      signature.append({axis.granule, axis.repeats, axis.window.tap});
    }
  }
  for (const Action &action : actions) {
    add(Shape{int64_t(action.kind), reinterpret_cast<intptr_t>(action.kernel), action.accumulates,
              action.isConstant(), action.isOnChip()});
    add(action.buffers);
    add(action.isCall() ? action.site.along : action.indexing.strides);
  }
  return signature;
}

} // namespace deploy::tile
