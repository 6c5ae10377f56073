// Widens the tensors whose rounding to bf16 would change an answer, and not merely blur it.

#include "midend/Passes.h"
#include "midend/layers/Roles.h"
#include "midend/precision/Exact.h"
#include "midend/precision/Remedies.h"

#include "mlir/IR/Matchers.h"

namespace deploy::array {
#define GEN_PASS_DEF_KEEPBITS
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// The ops that a search for a value's sources passes.
enum class Through : uint8_t {
  /// Those whose result is one of their operands, but for the sign.
  Moves,
  /// All but sums over a dimension, which are never exact.
  Arithmetic,
};

using Tensors = SetVector<TensorOp>;

/// Whether a layer has a product of more than one term. An outer product has only one.
bool sumsProducts(LayerOp layer) {
  ContractOp contract = contractionOf(layer);
  return contract &&
         any_of(contract.getOver(), [&](int64_t dim) { return layer.getSizes()[dim] != 1; });
}

bool passes(Operation *op, Through through) {
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return is_contained({Reduction::Max, Reduction::Min}, reduce.getKind());
  if (through == Through::Arithmetic)
    return !isa<ContractOp>(op) || !sumsProducts(op->getParentOfType<LayerOp>());
  return isa<arith::SelectOp, arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
             arith::MinNumFOp, arith::NegFOp, math::AbsFOp>(op);
}

/// The loads in its own layer that a float comes from.
SmallVector<LoadOp> loadsBehind(Value value, Through through) {
  SmallVector<LoadOp> loads;
  SetVector<Value> values;
  values.insert(value);
  for (size_t next = 0; next < values.size(); ++next) {
    // An update of a recurrence has arguments instead of loads.
    Operation *op = values[next].getDefiningOp();
    if (!op || !values[next].getType().isF32())
      continue;
    if (auto load = dyn_cast<LoadOp>(op))
      loads.push_back(load);
    else if (passes(op, through))
      values.insert_range(op->getOperands());
  }
  return loads;
}

void insertTensorsOf(ArrayRef<LoadOp> loads, Tensors &tensors) {
  for (LoadOp load : loads)
    if (TensorOp tensor = tensorOf(load))
      tensors.insert(tensor);
}

/// The loads that the stores into a tensor come from.
SmallVector<LoadOp> loadsBehind(TensorOp tensor, Through through) {
  SmallVector<LoadOp> loads;
  for (Operation *user : tensor->getUsers())
    if (auto store = dyn_cast<StoreOp>(user))
      append_range(loads, loadsBehind(store.getValue(), through));
  return loads;
}

/// Adds the tensors that these come from, over any number of layers.
void addSources(Tensors &tensors, Through through) {
  for (size_t next = 0; next < tensors.size(); ++next)
    insertTensorsOf(loadsBehind(tensors[next], through), tensors);
}

/// Those of `among` that come from one of `roots`, and the roots themselves.
Tensors resultsOf(Tensors roots, const Tensors &among, Through through) {
  for (size_t next = 0; next < roots.size(); ++next)
    for (Operation *user : roots[next]->getUsers()) {
      if (!isa<LoadOp>(user))
        continue;
      StoreOp store = user->getParentOfType<LayerOp>().getStore();
      if (among.contains(tensorOf(store)) &&
          is_contained(loadsBehind(store.getValue(), through), cast<LoadOp>(user)))
        roots.insert(tensorOf(store));
    }
  return roots;
}

void widen(const Tensors &tensors) {
  for (TensorOp tensor : tensors)
    tensor.setWide(true);
}

/// Rounding keeps a sign, so a comparison with zero, as in LeakyRelu, needs nothing.
bool needsAllBits(arith::CmpFOp comparison) {
  return none_of(comparison.getOperands(),
                 [](Value operand) { return matchPattern(operand, m_AnyZeroFloat()); });
}

/// Two values that round to one would compare equal, and a value unequal to the constant that it
/// is.
void keepCompared(func::FuncOp function) {
  Tensors compared;
  function.walk([&](arith::CmpFOp comparison) {
    if (!needsAllBits(comparison))
      return;
    for (Value operand : comparison.getOperands())
      insertTensorsOf(loadsBehind(operand, Through::Arithmetic), compared);
    // For its constants, and for what one of its kernels hands to the next.
    if (auto layer = comparison->getParentOfType<LayerOp>(); !contractionOf(layer))
      layer.setPrecise(true);
  });
  addSources(compared, Through::Moves);
  widen(compared);
}

/// An input or a constant that only passes through to an f32 result arrives as it was.
void keepPassing(func::FuncOp function) {
  Tensors delivered, given;
  for (TensorOp tensor : function.getOps<TensorOp>())
    if (tensor.getBuffer() == Buffer::Outputs && tensor.getStorage() == kernel::Storage::F32)
      delivered.insert(tensor);
  addSources(delivered, Through::Moves);
  auto isConstant = [](LoadOp load) { return !tensorOf(load); };
  for (TensorOp tensor : delivered)
    if (tensor.getBuffer() == Buffer::Inputs ||
        any_of(loadsBehind(tensor, Through::Moves), isConstant))
      given.insert(tensor);
  widen(resultsOf(given, delivered, Through::Moves));
}

/// Nothing says how large an input is beside a difference that is taken of it, as with a mean, a
/// maximum or another input.
void keepSubtracted(arith::SubFOp difference) {
  for (Value operand : difference.getOperands())
    for (LoadOp load : loadsBehind(operand, Through::Moves))
      if (TensorOp tensor = tensorOf(load); tensor && tensor.getBuffer() == Buffer::Inputs)
        tensor.setWide(true);
}

/// A sine takes whole turns off its angle, so it needs the angle's last bits however large that is.
/// An angle that comes from a matrix product has lost them already.
void keepAngles(Operation *sine) {
  Tensors sources;
  insertTensorsOf(loadsBehind(sine->getOperand(0), Through::Arithmetic), sources);
  addSources(sources, Through::Arithmetic);
  SmallVector<LayerOp> producers;
  for (TensorOp tensor : sources)
    for (Operation *user : tensor->getUsers())
      if (isa<StoreOp>(user))
        producers.push_back(user->getParentOfType<LayerOp>());
  producers.push_back(sine->getParentOfType<LayerOp>());
  if (any_of(producers, sumsProducts))
    return;
  widen(sources);
  for (LayerOp layer : producers)
    std::ignore = precision::makeExact(layer);
}

/// A value that a logarithm's operand comes from, and how many products lie between the two.
struct Feeder {
  Value value;
  int products = 0;
};

/// A logarithm tells a small value from a tiny one, so each must have its own bits however large
/// its neighbours are. A spectrogram is two products away from the sound: a transform and a filter
/// bank.
void keepSmallValues(Operation *logarithm) {
  constexpr int kMostProducts = 2;
  // A larger product would take over a millisecond without the multiplier.
  constexpr double kMostExactMacs = 6e7;
  SmallVector<Feeder> pending = {{logarithm->getOperand(0)}};
  DenseSet<Value> seen;
  Tensors tensors;
  SetVector<LayerOp> products;
  while (!pending.empty()) {
    auto [value, passed] = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    // After one of these functions, only its operand's absolute error counts.
    if (!value.getType().isF32() || !seen.insert(value).second ||
        isa<math::ExpOp, math::TanhOp, math::ErfOp, math::LogOp, math::SinOp, math::CosOp>(op))
      continue;
    if (isa<ContractOp>(op)) {
      if (passed++ == kMostProducts)
        continue;
      products.insert(op->getParentOfType<LayerOp>());
    }
    if (!isa<LoadOp>(op)) {
      for (Value operand : op->getOperands())
        pending.push_back({operand, passed});
    } else if (TensorOp tensor = tensorOf(op)) {
      tensors.insert(tensor);
      for (Operation *user : tensor->getUsers())
        if (auto store = dyn_cast<StoreOp>(user))
          pending.push_back({store.getValue(), passed});
    }
  }
  if (products.empty())
    return;
  widen(tensors);
  for (LayerOp layer : products)
    if (pointsOf(layer) > kMostExactMacs || failed(precision::makeExact(layer)))
      for (Value factor : contractionOf(layer).getOperands())
        factor.getDefiningOp<LoadOp>().setSplit(true);
}

/// The tensors on the way from what a state held to what it holds next.
Tensors cycleOf(TensorOp state) {
  Tensors start;
  start.insert(state);
  Tensors sources = start;
  addSources(sources, Through::Arithmetic);
  return resultsOf(start, sources, Through::Arithmetic);
}

/// A state that is computed from itself is rounded in every run, and stops growing once a step is
/// less than half a unit of its last place. One that is only moved, as a cache is, is rounded once.
void keepAccumulated(func::FuncOp function) {
  for (TensorOp state : function.getOps<TensorOp>()) {
    if (!state.getState())
      continue;
    Tensors cycle = cycleOf(state);
    auto isComputed = [&](TensorOp tensor) {
      SmallVector<LoadOp> moved = loadsBehind(tensor, Through::Moves);
      return any_of(loadsBehind(tensor, Through::Arithmetic), [&](LoadOp load) {
        return cycle.contains(tensorOf(load)) && !is_contained(moved, load);
      });
    };
    if (any_of(cycle, isComputed))
      widen(cycle);
  }
}

/// Whether a value is a sum over a dimension, from its own layer or from another.
bool isSum(Value value) {
  if (auto reduce = value.getDefiningOp<ReduceOp>())
    return reduce.getKind() == Reduction::Sum;
  auto load = value.getDefiningOp<LoadOp>();
  return load && tensorOf(load) && any_of(tensorOf(load)->getUsers(), [](Operation *user) {
           auto store = dyn_cast<StoreOp>(user);
           return store && store.getValue().getDefiningOp<ReduceOp>() && isSum(store.getValue());
         });
}

/// A flat row less its mean must be zero, since a normalisation blows up whatever is left. 1/n is
/// rounded, and a product drops its operand's last bits, so only a quotient gives the row's value
/// back.
void keepMean(arith::MulFOp mean) {
  APFloat factor(0.0F);
  if (!matchPattern(mean.getRhs(), m_ConstantFloat(&factor)) || !isSum(mean.getLhs()) ||
      none_of(mean->getUsers(), llvm::IsaPred<arith::SubFOp>))
    return;
  float count = std::round(1 / factor.convertToFloat());
  if (count < 1 || 1 / count != factor.convertToFloat())
    return;
  IRRewriter rewriter(mean);
  Value divisor =
      arith::ConstantOp::create(rewriter, mean.getLoc(), rewriter.getF32FloatAttr(count));
  rewriter.replaceOpWithNewOp<arith::DivFOp>(mean, mean.getLhs(), divisor);
}

struct KeepBitsPass : array::impl::KeepBitsBase<KeepBitsPass> {
  void runOnOperation() override {
    keepCompared(getOperation());
    keepPassing(getOperation());
    // These change the layers before them, so the ops are listed first.
    SmallVector<Operation *> functions;
    getOperation().walk([&](Operation *op) {
      if (isa<math::SinOp, math::CosOp, math::LogOp>(op))
        functions.push_back(op);
    });
    for (Operation *op : functions)
      (isa<math::LogOp>(op) ? keepSmallValues : keepAngles)(op);
    keepAccumulated(getOperation());
    getOperation().walk(keepSubtracted);
    getOperation().walk(keepMean);
    for (LayerOp layer : getOperation().getOps<LayerOp>())
      layer.setFine(tensorOf(layer.getStore()).getWide() && staysCoarse(layer));
  }
};

} // namespace
