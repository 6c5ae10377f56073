// Rewrites a map's body into the forms that expand best.
#include "midend/kernel/Passes.h"

#include "midend/kernel/Quantization.h"
#include "midend/kernel/Range.h"

#include "mlir/Dialect/Math/Transforms/Passes.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace deploy::kernel {
namespace {

/// A product, with its constant factors and divisors gathered into one number.
struct Product {
  double scale = 1;
  SmallVector<Value, 2> factors;

  explicit Product(Value value) { gather(value, kMaxDepth); }

  /// Exporters write their constants in f16 and bf16 too.
  bool hasScale(double expected) const { return std::abs(scale / expected - 1) < 1e-3; }

private:
  static constexpr int kMaxDepth = 3;

  void gather(Value value, int depth) {
    auto product = value.getDefiningOp<arith::MulFOp>();
    auto quotient = value.getDefiningOp<arith::DivFOp>();
    std::optional<float> divisor = quotient ? floatConstant(quotient.getRhs()) : std::nullopt;
    if (std::optional<float> known = floatConstant(value)) {
      scale *= *known;
    } else if (depth > 0 && product && value.hasOneUse()) {
      gather(product.getLhs(), depth - 1);
      gather(product.getRhs(), depth - 1);
    } else if (depth > 0 && divisor && value.hasOneUse()) {
      scale /= *divisor;
      gather(quotient.getLhs(), depth - 1);
    } else {
      factors.push_back(value);
    }
  }
};

/// The operand of `Function` in 1 + Function(operand).
template <typename Function>
Value matchOnePlus(Value value) {
  auto sum = value.getDefiningOp<arith::AddFOp>();
  if (!sum || floatConstant(sum.getRhs()) != 1.0F)
    return {};
  auto function = sum.getLhs().getDefiningOp<Function>();
  return function ? function.getOperand() : Value();
}

LogicalResult recogniseGelu(arith::MulFOp op, PatternRewriter &rewriter) {
  Product left(op.getLhs());
  Product right(op.getRhs());
  left.scale *= right.scale;
  left.factors.append(right.factors);
  if (left.factors.size() != 2 || !left.hasScale(0.5))
    return failure();
  for (int side : {0, 1}) {
    Value x = left.factors[side];
    Value argument = matchOnePlus<math::ErfOp>(left.factors[1 - side]);
    if (!argument)
      continue;
    Product scaled(argument);
    if (scaled.hasScale(1 / std::numbers::sqrt2) && ArrayRef(scaled.factors) == ArrayRef(x)) {
      rewriter.replaceOpWithNewOp<GeluOp>(op, x);
      return success();
    }
  }
  return failure();
}

/// 1 + tanh(z) = 2 sigmoid(2z), which is shorter and does not cancel.
LogicalResult recogniseShiftedTanh(arith::AddFOp op, PatternRewriter &rewriter) {
  Value z = matchOnePlus<math::TanhOp>(op);
  if (!z)
    return failure();
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  Value sigmoid = builder.create<SigmoidOp>(builder.create<arith::AddFOp>(z, z));
  rewriter.replaceOpWithNewOp<arith::AddFOp>(op, sigmoid, sigmoid);
  return success();
}

LogicalResult recogniseSigmoid(arith::DivFOp op, PatternRewriter &rewriter) {
  Value exponent = matchOnePlus<math::ExpOp>(op.getRhs());
  auto negation = exponent ? exponent.getDefiningOp<arith::NegFOp>() : nullptr;
  if (!negation || floatConstant(op.getLhs()) != 1.0F)
    return failure();
  rewriter.replaceOpWithNewOp<SigmoidOp>(op, negation.getOperand());
  return success();
}

LogicalResult recogniseSilu(arith::MulFOp op, PatternRewriter &rewriter) {
  for (int side : {0, 1}) {
    Value x = op->getOperand(side);
    auto sigmoid = op->getOperand(1 - side).getDefiningOp<SigmoidOp>();
    if (sigmoid && sigmoid.getOperand() == x && sigmoid->hasOneUse()) {
      rewriter.replaceOpWithNewOp<SiluOp>(op, x);
      return success();
    }
  }
  return failure();
}

/// Upstream stops at cubes. A few more products are still far shorter than a general power.
LogicalResult expandIntegerPower(math::PowFOp op, PatternRewriter &rewriter) {
  constexpr float kMaxExponent = 16;
  float exponent = floatConstant(op.getRhs()).value_or(0);
  if (exponent < 4 || exponent > kMaxExponent || exponent != std::floor(exponent))
    return failure();
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  Value half = builder.create<arith::ConstantOp>(builder.getF32FloatAttr(std::floor(exponent / 2)));
  Value root = builder.create<math::PowFOp>(op.getLhs(), half);
  Value power = builder.create<arith::MulFOp>(root, root);
  if (std::fmod(exponent, 2) == 1)
    power = builder.create<arith::MulFOp>(power, op.getLhs());
  rewriter.replaceOp(op, power);
  return success();
}

/// The expansion fuses again, and decides the precision of the two halves apart.
LogicalResult splitFma(math::FmaOp op, PatternRewriter &rewriter) {
  Value product =
      rewriter.create<arith::MulFOp>(op.getLoc(), op.getA(), op.getB(), op.getFastmath());
  rewriter.replaceOpWithNewOp<arith::AddFOp>(op, product, op.getC());
  return success();
}

} // namespace

void simplifyBody(MapOp map) {
  RewritePatternSet patterns(map.getContext());
  populateMathAlgebraicSimplificationPatterns(patterns);
  populateQuantizationPatterns(patterns);
  patterns.add(recogniseGelu);
  patterns.add(recogniseShiftedTanh);
  patterns.add(recogniseSigmoid);
  patterns.add(recogniseSilu);
  patterns.add(expandIntegerPower);
  patterns.add(splitFma);
  // The body is correct whether or not the patterns converge.
  (void)applyPatternsGreedily(map.getRegion(), std::move(patterns));
}

} // namespace deploy::kernel
