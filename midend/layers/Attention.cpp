// Finds attention: a product, a softmax of its rows, and a product with those.

#include "midend/layers/Attention.h"

#include "midend/kernel/Body.h"
#include "midend/kernel/Panels.h"
#include "midend/layers/Join.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

constexpr int64_t kRowGranule = kernel::kMatmulRowGranule * kernel::kBlockSide;
constexpr int64_t kDepthGranule = kernel::kMatmulKGranule * kernel::kBlockSide;

bool isReduction(Value value, Reduction kind, Value operand, DimSet dims) {
  auto reduce = value.getDefiningOp<ReduceOp>();
  return reduce && reduce.getKind() == kind && reduce.getValue() == operand &&
         reducedDims(reduce) == dims;
}

/// PyTorch's exporter replaces NaN by zero after a softmax. Only a row that is all minus infinity
/// would give one, which here gets equal shares.
Value withoutGuard(Value weights) {
  auto guard = weights.getDefiningOp<arith::SelectOp>();
  if (!guard || !matchPattern(guard.getTrueValue(), m_AnyZeroFloat()))
    return weights;
  // The condition has been a tensor of bytes.
  Value condition = guard.getCondition(), flag;
  auto widened = m_Op<arith::AndIOp>(m_Op<arith::ExtUIOp>(matchers::m_Any(&flag)), m_Constant());
  auto byteTest = condition.getDefiningOp<arith::CmpIOp>();
  if (byteTest && byteTest.getPredicate() == arith::CmpIPredicate::ne &&
      matchPattern(condition, m_Op<arith::CmpIOp>(widened, m_Zero())))
    condition = flag;
  auto test = condition.getDefiningOp<arith::CmpFOp>();
  return test && test.getPredicate() == arith::CmpFPredicate::UNE &&
                 test.getLhs() == guard.getFalseValue() && test.getRhs() == guard.getFalseValue()
             ? guard.getFalseValue()
             : weights;
}

/// The operand of a softmax over `dims`, as nn-decompose writes one. Null if `weights` is none.
Value softmaxOperand(Value weights, DimSet dims) {
  using matchers::m_Any;
  Value powers, total, scores, largest;
  auto clamped = [](Value *value) { return m_Op<arith::MaximumFOp>(m_Any(value), m_Constant()); };
  bool matches =
      matchPattern(
          weights,
          m_Op<arith::MulFOp>(m_Any(&powers), m_Op<arith::DivFOp>(m_OneFloat(), m_Any(&total)))) &&
      matchPattern(powers,
                   m_Op<math::ExpOp>(m_Op<arith::SubFOp>(clamped(&scores), clamped(&largest))));
  return matches && isReduction(total, Reduction::Sum, powers, dims) &&
                 isReduction(largest, Reduction::Max, scores, dims)
             ? scores
             : nullptr;
}

void collect(Value value, SetVector<Operation *> &ops) {
  Operation *op = value.getDefiningOp();
  if (ops.contains(op))
    return;
  if (!isa<LoadOp, ContractOp>(op))
    for (Value operand : op->getOperands())
      collect(operand, ops);
  ops.insert(op);
}

/// A product's operands, the load that varies along `dims` last.
std::pair<Value, LoadOp> operandsOf(ContractOp contract, DimSet dims) {
  Value first = contract.getLhs(), last = contract.getRhs();
  if (auto load = last.getDefiningOp<LoadOp>(); !load || !includes(accessDims(load), dims))
    std::swap(first, last);
  return {first, last.getDefiningOp<LoadOp>()};
}

} // namespace

SetVector<Operation *> array::opsLeadingTo(Value value) {
  SetVector<Operation *> ops;
  collect(value, ops);
  return ops;
}

std::optional<Attention> Attention::of(LayerOp layer) {
  SmallVector<ContractOp> products(layer.getOps<ContractOp>());
  if (products.size() != 2 || !llvm::hasNItems(layer.getOps<ReduceOp>(), 2))
    return std::nullopt;
  Attention found{products[0], products[1]};
  DimSet depth = reducedDims(found.scoring), key = reducedDims(found.weighting);
  auto [queries, keys] = operandsOf(found.scoring, key);
  auto [weights, values] = operandsOf(found.weighting, key);
  std::tie(found.queries, found.keys, found.values) =
      std::tuple(queries.getDefiningOp<LoadOp>(), keys, values);
  found.scores = softmaxOperand(withoutGuard(weights), key);
  if (!found.scores || !found.scoring.getType().isF32() ||
      !all_of(std::array{found.queries, keys, values},
              [](LoadOp load) { return load && tensorOf(load); }))
    return std::nullopt;

  DenseMap<Value, DimSet> dims = analyseDims(layer);
  DimSet width = accessDims(values) & ~dims.at(weights);
  if (!all_of(std::array{depth, key, width}, std::has_single_bit<DimSet>) ||
      (accessDims(found.queries) & (depth | key)) != depth ||
      !includes(accessDims(keys), depth | key) || !includes(accessDims(values), key) ||
      dims.at(found.scores) != dims.at(found.scoring) ||
      accessDims(layer.getStore()) != dims.at(found.weighting))
    return std::nullopt;
  for (Operation *op : opsLeadingTo(found.scores))
    if (auto load = dyn_cast<LoadOp>(op))
      found.masks.push_back(load);
  if (found.masks.size() >= kernel::kMaxMapInputs ||
      !llvm::hasNItems(layer.getOps<LoadOp>(), 3 + found.masks.size()) ||
      any_of(opsLeadingTo(layer.getStore().getValue()), IsaPred<LoadOp, ReduceOp>))
    return std::nullopt;

  auto axis = [](DimSet set, int64_t granule) {
    return Axis{llvm::to_vector<2>(toDims(set)), granule};
  };
  found.query =
      axis(accessDims(found.queries) & ~accessDims(keys) & ~accessDims(values), kRowGranule);
  if (!found.query.dims.empty())
    found.query.dims = {
        std::ranges::max(found.query.dims, {}, [&](int64_t dim) { return layer.getSizes()[dim]; })};
  found.key = axis(key, kDepthGranule);
  found.depth = axis(depth, kDepthGranule);
  found.width = axis(width, kRowGranule);
  return found;
}

int64_t Attention::innerDim(Operation *access) const {
  if (access != queries && access != keys && access != values)
    return (isa<StoreOp>(access) ? width : key).dims.front();
  const Axis &rows = access == queries ? query : access == keys ? key : width;
  bool isTransposed = !rows.dims.empty() && viewOf(access).strides[rows.dims.front()] == 1;
  return (isTransposed ? rows : access == values ? key : depth).dims.front();
}

bool Attention::suitsStorage() const {
  return all_of(accessesOf(layerOf(scoring)), [&](Operation *access) {
    TensorOp tensor = tensorOf(access);
    if (tensor && is_contained(masks, dyn_cast<LoadOp>(access)) &&
        !includes(accessDims(access), query.dimSet() | key.dimSet()))
      return false;
    return !tensor || elementBytes(tensor.getStorage()) == xdna::kWordBytes ||
           movesWholeWords(access, innerDim(access));
  });
}

std::optional<AttentionLayers> AttentionLayers::endingIn(LayerOp last) {
  ContractOp weighting = contractionOf(last);
  for (Value factor : weighting ? weighting.getOperands() : ValueRange()) {
    auto weights = factor.getDefiningOp<LoadOp>();
    StoreOp softmax = weights ? soleProducer(weights) : nullptr;
    if (!softmax || !withoutGuard(softmax.getValue()).getDefiningOp<arith::MulFOp>() ||
        layerOf(softmax).getOps<math::ExpOp>().empty() ||
        !llvm::hasNItems(layerOf(softmax).getOps<ReduceOp>(), 2))
      continue;
    for (LoadOp scores : layerOf(softmax).getOps<LoadOp>())
      if (StoreOp store = soleProducer(scores); store && contractionOf(layerOf(store)))
        return AttentionLayers{scores, weights};
  }
  return std::nullopt;
}

std::array<LayerOp, 3> AttentionLayers::layers() const {
  return {layerOf(soleProducer(scores)), layerOf(scores), layerOf(weights)};
}

LayerOp AttentionLayers::join() const {
  OwningOpRef<LayerOp> first = joinLayers(soleProducer(scores), scores);
  LayerOp all = first ? joinLayers(first->getStore(), weights, Statistic::No) : nullptr;
  std::optional<Attention> attention = all ? Attention::of(all) : std::nullopt;
  if (!attention) {
    if (all)
      all.erase();
    return nullptr;
  }
  attention->weighting.setSplit(LoadOp(weights).getSplit());
  all.setFine(tensorOf(weights).getWide());
  return all;
}

void AttentionLayers::erase() const {
  std::array tensors = {tensorOf(scores), tensorOf(weights)};
  for (LayerOp layer : layers())
    layer.erase();
  for (TensorOp tensor : tensors)
    tensor.erase();
}
