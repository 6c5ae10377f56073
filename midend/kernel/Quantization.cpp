// Recognises quantisation in a map's body, which is far shorter as a whole than op by op.
#include "midend/kernel/Quantization.h"

#include "midend/kernel/Range.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <cmath>

using namespace mlir;
using namespace mlir::arith;

namespace deploy::kernel {
namespace {

bool isSmallInteger(std::optional<float> number) {
  return number && *number == std::floor(*number) && std::abs(*number) <= kMaxExactInteger;
}

Value floatValue(ImplicitLocOpBuilder &builder, double number) {
  return builder.create<ConstantOp>(builder.getF32FloatAttr(static_cast<float>(number)));
}

/// The first operand, if `value` is an `Op` whose second is the constant `number`.
template <typename Op>
Value matchWith(Value value, int64_t number) {
  auto op = value ? value.getDefiningOp<Op>() : nullptr;
  return op && getConstantIntValue(op.getRhs()) == number ? op.getLhs() : Value();
}

std::optional<Saturation> matchQuantized(Value integer) {
  auto conversion = integer ? integer.getDefiningOp<FPToSIOp>() : nullptr;
  if (!conversion || !integer.getType().isInteger(32))
    return std::nullopt;
  return matchSaturation(conversion.getIn());
}

/// Fusion wraps a value as storing it in a byte would, which does nothing to a saturated one.
LogicalResult dropWrap(Operation *op, Value inner, float low, PatternRewriter &rewriter) {
  std::optional<Saturation> saturation = matchQuantized(inner);
  if (!saturation || saturation->low < low || saturation->high > low + UINT8_MAX)
    return failure();
  rewriter.replaceOp(op, inner);
  return success();
}

LogicalResult dropUnsignedWrap(AndIOp op, PatternRewriter &rewriter) {
  return dropWrap(op, matchWith<AndIOp>(op, UINT8_MAX), 0, rewriter);
}

LogicalResult dropSignedWrap(SubIOp op, PatternRewriter &rewriter) {
  Value byte = matchWith<XOrIOp>(matchWith<SubIOp>(op, -INT8_MIN), -INT8_MIN);
  return dropWrap(op, matchWith<AndIOp>(byte, UINT8_MAX), INT8_MIN, rewriter);
}

/// sitofp(fptosi(saturation) - zero) is a saturation with its bounds moved.
LogicalResult keepAsFloat(SIToFPOp op, PatternRewriter &rewriter) {
  auto difference = op.getIn().getDefiningOp<SubIOp>();
  std::optional<int64_t> zero = difference ? getConstantIntValue(difference.getRhs()) : 0;
  std::optional<Saturation> saturation =
      matchQuantized(difference ? difference.getLhs() : op.getIn());
  if (!zero || !saturation || !op.getType().isF32())
    return failure();
  auto shift = static_cast<float>(*zero);
  if (!isSmallInteger(saturation->low - shift) || !isSmallInteger(saturation->high - shift))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value value = saturation->rounding;
  if (saturation->offset != shift)
    value = b.create<AddFOp>(value, floatValue(b, saturation->offset - shift));
  value = b.create<MaximumFOp>(value, floatValue(b, saturation->low - shift));
  rewriter.replaceOpWithNewOp<MinimumFOp>(op, value, floatValue(b, saturation->high - shift));
  return success();
}

/// An integer times a scale, or a sum with such a term. Scales and biases are finite.
bool isDequantized(Value value) {
  if (auto sum = value.getDefiningOp<AddFOp>(); sum && value.hasOneUse())
    return isDequantized(sum.getLhs()) &&
           (isa<BlockArgument>(sum.getRhs()) || isDequantized(sum.getRhs()));
  auto product = value.getDefiningOp<MulFOp>();
  return product &&
         (product.getLhs().getDefiningOp<SIToFPOp>() || matchSaturation(product.getLhs()));
}

/// A sum of products whose second factors are constants.
bool absorbsScale(Value value) {
  if (auto sum = value.getDefiningOp<AddFOp>(); sum && value.hasOneUse())
    return absorbsScale(sum.getLhs()) && absorbsScale(sum.getRhs());
  auto product = value.getDefiningOp<MulFOp>();
  return product && floatConstant(product.getRhs());
}

/// Copies the products and sums that the two tests above saw, with `flags` on the products and
/// their constants scaled.
Value rebuild(ImplicitLocOpBuilder &b, Value value, double scale, FastMathFlags flags) {
  if (auto sum = value.getDefiningOp<AddFOp>()) {
    Value first = rebuild(b, sum.getLhs(), scale, flags);
    return b.create<AddFOp>(first, rebuild(b, sum.getRhs(), scale, flags));
  }
  auto product = value.getDefiningOp<MulFOp>();
  if (!product)
    return value;
  std::optional<float> known = floatConstant(product.getRhs());
  return b.create<MulFOp>(product.getLhs(),
                          known ? floatValue(b, *known * scale) : product.getRhs(), flags);
}

LogicalResult relaxRequantization(MinimumFOp op, PatternRewriter &rewriter) {
  std::optional<Saturation> saturation = matchSaturation(op);
  if (!saturation || op->getParentOfType<MapOp>().getHigh())
    return failure();
  math::RoundEvenOp rounding = saturation->rounding;
  auto quotient = rounding.getOperand().getDefiningOp<DivFOp>();
  float step = quotient ? floatConstant(quotient.getRhs()).value_or(0) : 0;
  if (!std::isnormal(step) || isa<BlockArgument>(quotient.getLhs()))
    return failure();

  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(rounding);
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value steps = quotient.getLhs();
  bool isFinite = isDequantized(steps);
  FastMathFlags flags = isFinite ? FastMathFlags::ninf : FastMathFlags::none;
  if (absorbsScale(steps))
    steps = rebuild(b, steps, 1.0 / step, flags);
  else
    steps = b.create<MulFOp>(isFinite ? rebuild(b, steps, 1, flags) : steps,
                             floatValue(b, 1.0 / step), flags);
  rewriter.replaceOpWithNewOp<math::RoundEvenOp>(rounding, steps, FastMathFlags::afn);
  return success();
}

} // namespace

std::optional<Saturation> matchSaturation(Value value) {
  auto min = value.getDefiningOp<MinimumFOp>();
  auto max = min ? min.getLhs().getDefiningOp<MaximumFOp>() : nullptr;
  if (!max)
    return std::nullopt;
  auto sum = max.getLhs().getDefiningOp<AddFOp>();
  auto rounding = (sum ? sum.getLhs() : max.getLhs()).getDefiningOp<math::RoundEvenOp>();
  std::optional<float> offset = sum ? floatConstant(sum.getRhs()) : 0.0F;
  std::optional<float> low = floatConstant(max.getRhs());
  std::optional<float> high = floatConstant(min.getRhs());
  if (!rounding || !isSmallInteger(offset) || !isSmallInteger(low) || !isSmallInteger(high))
    return std::nullopt;
  return Saturation{rounding, offset.value_or(0), low.value_or(0), high.value_or(0)};
}

void populateQuantizationPatterns(RewritePatternSet &patterns) {
  patterns.add(dropUnsignedWrap);
  patterns.add(dropSignedWrap);
  patterns.add(keepAsFloat);
  patterns.add(relaxRequantization);
}

} // namespace deploy::kernel
