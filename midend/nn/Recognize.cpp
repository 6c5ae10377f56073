// nn-recognize: finds LayerNorm, softmax, GELU and attention where a graph writes them out.
//
// A *term* is a tensor, or a scalar in the body of a map. The matchers look through the borders
// of maps, so it does not matter how a formula is cut into them. They return null on a mismatch,
// and take null as one, so that they nest.

#include "midend/nn/Builder.h"
#include "midend/nn/Passes.h"
#include "midend/nn/Scales.h"
#include "midend/nn/SpaceToDepth.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <numbers>

using namespace mlir;

namespace deploy::nn {

#define GEN_PASS_DEF_RECOGNIZE
#include "midend/nn/Passes.h.inc"

// Exporters write these constants in the model's own type, which may be f16.
constexpr double kConstantTolerance = 1e-3;
// No formula here has more factors. The bound keeps a chain of squarings from taking for ever.
constexpr int kMaxProductDepth = 4;

static bool isNear(double actual, double expected, double tolerance = kConstantTolerance) {
  return std::abs(actual - expected) <= tolerance * std::abs(expected);
}

static bool isTensor(Value term) { return term && isa<RankedTensorType>(term.getType()); }

/// A body's argument stands for the map's input.
static Value resolve(Value scalar) {
  if (auto argument = dyn_cast<BlockArgument>(scalar))
    if (auto map = dyn_cast<MapOp>(argument.getOwner()->getParentOp()))
      return map.getInputs()[argument.getArgNumber()];
  return scalar;
}

/// The operands of the scalar op that computes a term, if that is an `Op`.
template <typename Op>
static std::pair<Value, Value> operandsOf(Value term) {
  if (auto map = term ? term.getDefiningOp<MapOp>() : MapOp())
    term = map.getYielded();
  auto op = term ? term.getDefiningOp<Op>() : Op();
  if (!op)
    return {};
  return {resolve(op->getOperands().front()), resolve(op->getOperands().back())};
}

template <typename Op>
static Value operandOf(Value term) {
  return operandsOf<Op>(term).first;
}

static std::optional<double> numberOf(Value term) {
  FloatAttr number;
  if (term && matchPattern(term, m_Constant(&number)))
    return number.getValueAsDouble();
  return std::nullopt;
}

/// Matches `term + number` in either order.
static std::pair<Value, double> splitSum(Value term) {
  auto [lhs, rhs] = operandsOf<arith::AddFOp>(term);
  if (std::optional<double> number = numberOf(rhs))
    return {lhs, *number};
  if (std::optional<double> number = numberOf(lhs))
    return {rhs, *number};
  return {};
}

namespace {
/// A term as a constant times some terms, divided by some more.
struct Product {
  explicit Product(Value term, int depth = kMaxProductDepth, Value atom = {}) : atom(atom) {
    collect(term, depth, /*inverted=*/false);
  }

  /// The only factor, if there is no divisor.
  Value single() const { return factors.size() == 1 && divisors.empty() ? factors[0] : Value(); }
  bool isPowerOf(Value base, size_t exponent) const {
    return divisors.empty() && factors == SmallVector<Value>(exponent, base);
  }

  double coefficient = 1;
  SmallVector<Value> factors;
  SmallVector<Value> divisors;

private:
  void collect(Value term, int depth, bool inverted) {
    if (std::optional<double> number = numberOf(term)) {
      coefficient *= inverted ? 1 / *number : *number;
      return;
    }
    auto [lhs, rhs] = operandsOf<arith::MulFOp>(term);
    bool divides = !lhs;
    if (divides)
      std::tie(lhs, rhs) = operandsOf<arith::DivFOp>(term);
    if (!lhs || depth == 0 || term == atom) {
      (inverted ? divisors : factors).push_back(term);
      return;
    }
    collect(lhs, depth - 1, inverted);
    collect(rhs, depth - 1, inverted != divides);
  }

  Value atom; ///< A term that is not taken apart.
};
} // namespace

/// Strips constant factors from a term, multiplying `coefficient` by them.
static Value unscale(Value term, double &coefficient) {
  while (true) {
    Product product(term, 1);
    if (!product.single() || product.single() == term)
      return term;
    coefficient *= product.coefficient;
    term = product.single();
  }
}

static ReduceOp asReduction(Value term, Reduction kind) {
  auto op = term ? term.getDefiningOp<ReduceOp>() : ReduceOp();
  return op && op.getKind() == kind ? op : ReduceOp();
}

static ReduceOp asMean(Value term) {
  double coefficient = 1;
  ReduceOp sum = asReduction(unscale(term, coefficient), Reduction::Sum);
  if (!sum)
    return {};
  int64_t count = product(shapeOf(sum.getInput())) / product(shapeOf(sum));
  return isNear(coefficient * static_cast<double>(count), 1, 1e-6) ? sum : ReduceOp();
}

/// Matches `numerator / denominator`, or a product with the denominator's reciprocal.
static std::pair<Value, Value> asQuotient(Value term) {
  if (auto quotient = operandsOf<arith::DivFOp>(term); quotient.first)
    return quotient;
  auto [lhs, rhs] = operandsOf<arith::MulFOp>(term);
  for (auto [numerator, factor] : {std::pair(lhs, rhs), std::pair(rhs, lhs)})
    if (auto [one, denominator] = operandsOf<arith::DivFOp>(factor); numberOf(one) == 1.0)
      return {numerator, denominator};
  return {};
}

/// Names the nodes of all ops on the way from `input` to `root`.
static Location locationOfAll(Value input, Operation *root) {
  llvm::SetVector<Operation *> ops;
  ops.insert(root);
  for (size_t next = 0; next < ops.size(); ++next)
    for (Value operand : ops[next]->getOperands())
      if (Operation *producer = operand.getDefiningOp();
          operand != input && producer && producer->getNumOperands() != 0)
        ops.insert(producer);
  return FusedLoc::get(root->getContext(),
                       llvm::map_to_vector(ops, [](Operation *op) { return op->getLoc(); }));
}

/// (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon)
static LogicalResult recognizeLayerNorm(MapOp op, PatternRewriter &rewriter) {
  auto [centred, deviation] = asQuotient(op);
  auto [input, mean] = operandsOf<arith::SubFOp>(centred);
  auto [variance, epsilon] = splitSum(operandOf<math::SqrtOp>(deviation));
  ReduceOp sum = asMean(mean);
  ReduceOp squares = asMean(variance);
  if (!sum || !squares || sum.getInput() != input || input.getType() != op.getType() ||
      squares.getInput().getType() != op.getType() || squares.getAxes() != sum.getAxes() ||
      operandsOf<arith::MulFOp>(squares.getInput()) != std::pair(centred, centred))
    return failure();
  int64_t axis = sum.getAxes().front();
  if (product(shapeOf(sum).drop_front(axis)) != 1)
    return failure();
  rewriter.replaceOp(op, LayerNormOp::create(rewriter, locationOfAll(input, op), op.getType(),
                                             input, axis, APFloat(static_cast<float>(epsilon))));
  return success();
}

/// exp(x - max(x)) / sum(exp(x - max(x)))
static LogicalResult recognizeSoftmax(MapOp op, PatternRewriter &rewriter) {
  auto [powers, total] = asQuotient(op);
  auto [input, largest] = operandsOf<arith::SubFOp>(operandOf<math::ExpOp>(powers));
  ReduceOp sum = asReduction(total, Reduction::Sum);
  ReduceOp max = asReduction(largest, Reduction::Max);
  if (!sum || !max || sum.getInput() != powers || max.getInput() != input ||
      input.getType() != op.getType() || powers.getType() != op.getType() ||
      sum.getAxes() != max.getAxes() || sum.getAxes().size() != 1)
    return failure();
  rewriter.replaceOp(op, SoftmaxOp::create(rewriter, locationOfAll(input, op), op.getType(), input,
                                           sum.getAxes().front()));
  return success();
}

static bool isMultipleOfPower(Value term, double coefficient, Value x, size_t exponent) {
  Product product(term, kMaxProductDepth, x);
  return product.isPowerOf(x, exponent) && isNear(product.coefficient, coefficient);
}

/// The x of erf(x / sqrt(2)).
static Value erfGateInput(Value term) {
  Product argument(operandOf<math::ErfOp>(term), 1);
  return isNear(argument.coefficient, 1 / std::numbers::sqrt2) ? argument.single() : Value();
}

/// The x of tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)).
static Value tanhGateInput(Value term) {
  Product argument(operandOf<math::TanhOp>(term), 1);
  if (!isNear(argument.coefficient, std::sqrt(2 / std::numbers::pi)))
    return {};
  auto [lhs, rhs] = operandsOf<arith::AddFOp>(argument.single());
  for (auto [x, cube] : {std::pair(lhs, rhs), std::pair(rhs, lhs)})
    if (x && isMultipleOfPower(cube, 0.044715, x, 3))
      return x;
  return {};
}

/// 0.5 * x * (1 + gate(x)), with the factors in any order.
static LogicalResult recognizeGelu(MapOp op, PatternRewriter &rewriter) {
  // A map that holds the whole formula is this pattern's own result.
  if (!op.getOps<math::ErfOp>().empty() || !op.getOps<math::TanhOp>().empty())
    return failure();
  for (Value factor : Product(op, 2).factors) {
    auto [gate, one] = splitSum(factor);
    Value exact = erfGateInput(gate);
    Value x = exact ? exact : tanhGateInput(gate);
    if (one != 1 || !isTensor(x) || x.getType() != op.getType())
      continue;
    Product whole(op, 2, x);
    if (whole.coefficient != 0.5 || !whole.divisors.empty() || whole.factors.size() != 2 ||
        !llvm::is_contained(whole.factors, x))
      continue;
    Builder b(locationOfAll(x, op), rewriter);
    rewriter.replaceOp(op, b.map({x}, exact ? gelu : geluByTanh));
    return success();
  }
  return failure();
}

/// The tensor that a chain of maps scales, if only the chain reads it.
static Value unscaleTensor(Value tensor, double &scale) {
  while (tensor.hasOneUse()) {
    Product product(tensor, 1);
    Value source = product.single();
    if (!isTensor(source) || source == tensor || source.getType() != tensor.getType())
      break;
    scale *= product.coefficient;
    tensor = source;
  }
  return tensor;
}

/// The product within `scale * (query x keys)`, if nothing else reads it.
static MatmulOp asScores(Value term, double &scale) {
  if (!isTensor(term))
    return {};
  Value product = unscaleTensor(term, scale);
  return product.hasOneUse() ? product.getDefiningOp<MatmulOp>() : MatmulOp();
}

/// softmax(scale * (query x keys) + mask) x value. The scale may also lie on the query or the keys.
static LogicalResult recognizeAttention(MatmulOp op, PatternRewriter &rewriter) {
  auto softmax = op.getLhs().getDefiningOp<SoftmaxOp>();
  if (!softmax || !softmax->hasOneUse() || softmax.getAxisAttr().getInt() != rankOf(op) - 1 ||
      !softmax.getInput().hasOneUse())
    return failure();
  auto [lhs, rhs] = operandsOf<arith::AddFOp>(softmax.getInput());
  for (auto [scaled, mask] :
       {std::pair<Value, Value>(softmax.getInput(), {}), {lhs, rhs}, {rhs, lhs}}) {
    // Adding a constant to a whole row does not change its softmax.
    if (std::optional<double> number = numberOf(mask); number && std::abs(*number) < 1)
      mask = {};
    double scale = 1;
    MatmulOp scores = asScores(scaled, scale);
    if (!scores || scores.getType() != softmax.getType() || (mask && !isTensor(mask)))
      continue;
    Builder b(rewriter.getFusedLoc({softmax.getLoc(), scores.getLoc(), op.getLoc()}), rewriter);
    Value query = unscaleTensor(scores.getLhs(), scale);
    Value key = b.transposeMatrices(unscaleTensor(scores.getRhs(), scale));
    rewriter.replaceOp(op, b.create<AttentionOp>(op.getType(), query, key, op.getRhs(), mask,
                                                 APFloat(static_cast<float>(scale))));
    return success();
  }
  return failure();
}

namespace {
struct RecognizePass : impl::RecognizeBase<RecognizePass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    for (auto *pattern : {recognizeLayerNorm, recognizeSoftmax, recognizeGelu})
      patterns.add(pattern);
    patterns.add(recognizeAttention);
    patterns.add(foldSpaceToDepth);
    patterns.add(foldScales);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace

} // namespace deploy::nn
