// Analysis and reindexing of a layer's loop nest.

#include "midend/layers/Nest.h"

#include "midend/nn/NnOps.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

View array::viewOf(Operation *access) {
  Shape sizes(cast<LayerOp>(access->getParentOp()).getSizes());
  if (auto load = dyn_cast<LoadOp>(access))
    return {load.getSource(), int64_t(load.getOffset()), sizes, Shape(load.getStrides())};
  auto store = cast<StoreOp>(access);
  return {store.getTensor(), int64_t(store.getOffset()), sizes, Shape(store.getStrides())};
}

DimSet array::accessDims(Operation *access) {
  DimSet set = 0;
  for (auto [dim, stride] : enumerate(viewOf(access).strides))
    if (stride != 0)
      set |= dimBit(dim);
  return set;
}

DimSet array::reducedDims(Operation *op) {
  return TypeSwitch<Operation *, DimSet>(op)
      .Case<ContractOp, ReduceOp>([](auto reduction) { return toDimSet(reduction.getOver()); })
      .Default([](Operation *) { return 0; });
}

SmallVector<Operation *> array::accessesOf(LayerOp layer) {
  SmallVector<Operation *> accesses;
  for (Operation &op : *layer.getBody())
    if (isa<LoadOp, StoreOp>(op))
      accesses.push_back(&op);
  return accesses;
}

SmallVector<Operation *> array::tensorAccesses(LayerOp layer) {
  return llvm::filter_to_vector(accessesOf(layer), tensorOf);
}

TensorOp array::tensorOf(Operation *access) {
  return access->getOperands().back().getDefiningOp<TensorOp>();
}

nn::Recurrence array::recurrenceOf(RecurOp op) {
  return {op, op.getGivenShape(), op.getWeightsShape(), op.getReads(), op.getChained()};
}

DenseMap<Value, DimSet> array::analyseDims(LayerOp layer) {
  DenseMap<Value, DimSet> dims;
  for (Operation &op : layer.getBody()->without_terminator()) {
    DimSet set = isa<LoadOp>(op) ? accessDims(&op) : 0;
    for (Value operand : op.getOperands())
      set |= dims.lookup(operand);
    dims[op.getResult(0)] = set & ~reducedDims(&op);
  }
  return dims;
}

double array::pointsOf(LayerOp layer, DimSet dims) {
  double points = 1;
  for (auto [dim, size] : enumerate(layer.getSizes()))
    points *= contains(dims, int64_t(dim)) ? double(size) : 1;
  return points;
}

/// Differs between any two ways in which weights can be coded, and is 0 for those that are not.
static int64_t codingOf(LoadOp load) {
  auto op = load.getSource().getDefiningOp<nn::DequantizeOp>();
  return op ? int64_t(llvm::hash_combine(op.getBits(), op.getBlock(), bool(op.getZeroPoints())))
            : 0;
}

Shape array::signatureOf(LayerOp layer) {
  Shape signature(layer.getSizes());
  signature.append({layer.getPrecise(), layer.getExact(), layer.getFine(), layer.getWindowed()});
  DenseMap<Value, int64_t> numbers;
  for (Operation &op : *layer.getBody()) {
    signature.append({int64_t(hash_value(op.getName())), int64_t(reducedDims(&op))});
    for (Value operand : op.getOperands())
      signature.push_back(numbers.lookup(operand));
    if (auto load = dyn_cast<LoadOp>(op))
      signature.append({load.getSplit(), load.getBrief(), codingOf(load)});
    if (auto contract = dyn_cast<ContractOp>(op))
      signature.push_back(contract.getSplit());
    if (isa<LoadOp, StoreOp>(op)) {
      TensorOp tensor = tensorOf(&op);
      signature.append(viewOf(&op).strides);
      signature.push_back(tensor ? int64_t(tensor.getStorage()) : -1);
      signature.push_back(int64_t(hash_value(getElementTypeOrSelf(viewOf(&op).source))));
    }
    for (Value result : op.getResults())
      numbers[result] = numbers.size() + 1;
  }
  return signature;
}

namespace {

Shape reindexStrides(ArrayRef<int64_t> strides, ArrayRef<Origin> origins) {
  return map_to_vector(origins, [&](Origin origin) {
    return origin.dim < 0 ? 0 : strides[origin.dim] * origin.steps;
  });
}

Shape reindexDims(ArrayRef<int64_t> dims, ArrayRef<Origin> origins) {
  Shape result;
  for (auto [dim, origin] : enumerate(origins))
    if (is_contained(dims, origin.dim))
      result.push_back(dim);
  return result;
}

/// Whether a pool's window slides along `dim`.
bool slidesAlong(LayerOp layer, int64_t dim) {
  return any_of(layer.getOps<ReduceOp>(), [&](ReduceOp reduce) {
    auto load = reduce.getValue().getDefiningOp<LoadOp>();
    return load && load.getStrides()[dim] != 0 && !contains(reducedDims(reduce), dim) &&
           any_of(reduce.getOver(),
                  [&](int64_t tap) { return load.getStrides()[tap] == load.getStrides()[dim]; });
  });
}

bool canJoin(LayerOp layer, ArrayRef<int64_t> sizes, int64_t outer, int64_t inner) {
  // A window must stay visible, unless what lies within a pixel would fill few lanes.
  constexpr int64_t kFewestLanes = 16;
  if (sizes[inner] >= kFewestLanes && slidesAlong(layer, outer))
    return false;
  return all_of(*layer.getBody(), [&](Operation &op) {
    if (!isa<LoadOp, StoreOp>(op))
      return contains(reducedDims(&op), outer) == contains(reducedDims(&op), inner);
    Shape strides = viewOf(&op).strides;
    return strides[outer] == strides[inner] * sizes[inner];
  });
}

/// Each factor of a product has a form of its own in core memory, so its load has no other user.
bool isFactor(Operation &op) { return any_of(op.getUsers(), IsaPred<ContractOp>); }

void removeRedundantOps(Block &body) {
  for (auto op = body.begin(); op != body.end(); ++op) {
    if (auto reduce = dyn_cast<ReduceOp>(*op); reduce && reduce.getOver().empty())
      reduce.replaceAllUsesWith(reduce.getValue());
    auto twin = std::find_if(body.begin(), op, [&](Operation &earlier) {
      return OperationEquivalence::isEquivalentTo(&earlier, &*op,
                                                  OperationEquivalence::exactValueMatch, nullptr,
                                                  OperationEquivalence::IgnoreLocations) &&
             !isFactor(earlier) && !isFactor(*op);
    });
    if (twin != op)
      op->replaceAllUsesWith(&*twin);
  }
  for (Operation &op : make_early_inc_range(drop_begin(reverse(body))))
    if (op.use_empty())
      op.erase();
}

/// Knows loads, their maxima, and the clamp that ends a quantisation.
bool fitsIn(Value value, Type byteType) {
  if (auto load = value.getDefiningOp<LoadOp>())
    return getElementTypeOrSelf(load.getSource()) == byteType;
  if (auto reduce = value.getDefiningOp<ReduceOp>())
    return reduce.getKind() != Reduction::Sum && fitsIn(reduce.getValue(), byteType);
  APFloat low(0.0F), high(0.0F);
  auto clamp = m_Op<arith::FPToSIOp>(m_Op<arith::MinimumFOp>(
      m_Op<arith::MaximumFOp>(matchers::m_Any(), m_ConstantFloat(&low)), m_ConstantFloat(&high)));
  if (!matchPattern(value, clamp))
    return false;
  float least = byteType.isUnsignedInteger() ? 0 : INT8_MIN;
  auto isInRange = [&](const APFloat &bound) {
    return bound.convertToFloat() >= least && bound.convertToFloat() <= least + UINT8_MAX;
  };
  return isInRange(low) && isInRange(high);
}

} // namespace

void array::cloneInto(LayerOp target, LayerOp source, ArrayRef<Origin> origins, IRMapping &values,
                      bool withStore) {
  auto builder = OpBuilder::atBlockEnd(target.getBody());
  for (Operation &op : *source.getBody()) {
    if (isa<StoreOp>(op) ? !withStore : values.contains(op.getResult(0)))
      continue;
    TypeSwitch<Operation *>(builder.clone(op, values))
        .Case<LoadOp, StoreOp>(
            [&](auto access) { access.setStrides(reindexStrides(access.getStrides(), origins)); })
        .Case<ContractOp, ReduceOp>(
            [&](auto reduction) { reduction.setOver(reindexDims(reduction.getOver(), origins)); });
  }
}

LayerOp array::simplify(LayerOp layer) {
  Shape sizes(layer.getSizes());
  auto dims = llvm::seq<int64_t>(sizes.size());
  for (bool joined = true; std::exchange(joined, false);)
    for (int64_t inner : dims)
      for (int64_t outer : dims)
        if (outer != inner && sizes[outer] > 1 && sizes[inner] > 1 &&
            canJoin(layer, sizes, outer, inner)) {
          sizes[inner] *= std::exchange(sizes[outer], 1);
          joined = true;
        }

  SmallVector<Origin> origins;
  for (int64_t dim : dims)
    if (sizes[dim] > 1)
      origins.push_back({dim});
  erase(sizes, 1);

  OpBuilder builder(layer);
  auto simple = LayerOp::create(builder, layer.getLoc(), sizes, layer.getPrecise());
  IRMapping values;
  cloneInto(simple, layer, origins, values, /*withStore=*/true);
  layer.erase();
  removeRedundantOps(*simple.getBody());
  return simple;
}

Value array::wrapTo(OpBuilder &builder, Value value, Type elementType) {
  if (!elementType.isInteger(8) || fitsIn(value, elementType))
    return value;
  ImplicitLocOpBuilder b(value.getLoc(), builder);
  auto constant = [&](int number) { return b.create<arith::ConstantIntOp>(number, 32); };
  Value low = arith::AndIOp::create(b, value, constant(0xFF));
  if (elementType.isUnsignedInteger())
    return low;
  Value sign = constant(0x80);
  return arith::SubIOp::create(b, arith::XOrIOp::create(b, low, sign), sign);
}
