// Interval analysis of a map's body: what spares a guard, a split or a wide conversion.
#include "midend/kernel/Range.h"

#include <cmath>

using namespace mlir;

namespace deploy::kernel {

std::optional<float> floatConstant(Value value) {
  FloatAttr attribute;
  if (!matchPattern(value, m_Constant(&attribute)))
    return std::nullopt;
  return static_cast<float>(attribute.getValueAsDouble());
}

static Range integerRange(unsigned bits, bool isSigned) {
  double count = std::ldexp(1.0, static_cast<int>(bits));
  return isSigned ? Range{-count / 2, count / 2 - 1, true} : Range{0, count - 1, true};
}

static Range rangeOfType(Type type) {
  return type.isInteger() ? integerRange(type.getIntOrFloatBitWidth(), true) : Range{};
}

static Range negate(Range a) { return {-a.high, -a.low, a.isInteger}; }

static Range add(Range a, Range b) {
  return {a.low + b.low, a.high + b.high, a.isInteger && b.isInteger};
}

static Range multiply(Range a, Range b) {
  auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high, a.isInteger && b.isInteger};
}

static Range maximum(Range a, Range b) {
  return {std::max(a.low, b.low), std::max(a.high, b.high), a.isInteger && b.isInteger};
}

static Range magnitude(Range a) {
  return {std::max({0.0, a.low, -a.high}), std::max(a.high, -a.low), a.isInteger};
}

static Range reciprocal(Range a) { return a.low > 0 ? Range{1 / a.high, 1 / a.low} : Range{}; }

static Range rounded(Range a) { return {std::floor(a.low), std::ceil(a.high), true}; }

RangeAnalysis::RangeAnalysis(MapOp map) {
  for (auto [input, argument] : llvm::zip(map.getInputs(), map.getBody().getArguments()))
    if (elementBytes(input.storage) == 1)
      known[argument] = integerRange(8, input.storage == Storage::I8);
}

Range RangeAnalysis::get(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Range whole = rangeOfType(value.getType());
  Range range = value.getDefiningOp() ? derive(value.getDefiningOp()) : whole;
  // An integer that leaves its type wraps. A bound is NaN after infinity minus infinity.
  if (!range.isWithin(whole.low, whole.high))
    range = whole;
  return known[value] = range;
}

void RangeAnalysis::assume(Value value, Range range) {
  Range old = get(value);
  known[value] = {std::max(old.low, range.low), std::min(old.high, range.high),
                  old.isInteger || range.isInteger};
}

Range RangeAnalysis::derive(Operation *op) {
  using namespace arith;
  using namespace math;
  auto in = [&](unsigned index) { return get(op->getOperand(index)); };
  auto extended = [&](bool isSigned) {
    return isSigned || in(0).isNonNegative()
               ? in(0)
               : integerRange(op->getOperand(0).getType().getIntOrFloatBitWidth(), false);
  };
  return TypeSwitch<Operation *, Range>(op)
      .Case([](arith::ConstantOp constant) {
        auto integer = dyn_cast<IntegerAttr>(constant.getValue());
        double value = integer ? static_cast<double>(integer.getValue().getSExtValue())
                               : cast<FloatAttr>(constant.getValue()).getValueAsDouble();
        return Range{value, value, value == std::floor(value)};
      })
      .Case<AddFOp, AddIOp>([&](auto) { return add(in(0), in(1)); })
      .Case<SubFOp, SubIOp>([&](auto) { return add(in(0), negate(in(1))); })
      .Case<MulFOp, MulIOp>([&](auto product) {
        Range range = multiply(in(0), in(1));
        return product.getLhs() == product.getRhs() ? maximum(range, {0, 0, true}) : range;
      })
      .Case([&](DivFOp) { return multiply(in(0), reciprocal(in(1))); })
      .Case([&](NegFOp) { return negate(in(0)); })
      .Case<AbsFOp, AbsIOp>([&](auto) { return magnitude(in(0)); })
      .Case<MaximumFOp, MaxNumFOp, MaxSIOp>([&](auto) { return maximum(in(0), in(1)); })
      .Case<MinimumFOp, MinNumFOp, MinSIOp>(
          [&](auto) { return negate(maximum(negate(in(0)), negate(in(1)))); })
      .Case([&](SelectOp) {
        Range a = in(1);
        Range b = in(2);
        return Range{std::min(a.low, b.low), std::max(a.high, b.high), a.isInteger && b.isInteger};
      })
      .Case<ExtFOp, TruncFOp, TruncIOp>([&](auto) { return in(0); })
      .Case<ExtSIOp, SIToFPOp>([&](auto) { return extended(true); })
      .Case<ExtUIOp, UIToFPOp>([&](auto) { return extended(false); })
      .Case<RoundEvenOp, FloorOp, CeilOp, math::TruncOp, FPToSIOp, FPToUIOp>(
          [&](auto) { return rounded(in(0)); })
      .Case([&](ExpOp) { return Range{std::exp(in(0).low), std::exp(in(0).high)}; })
      .Case([](Exp2Op) { return Range{0, kInfinity}; })
      .Case([](SigmoidOp) { return Range{0, 1}; })
      .Case([&](SqrtOp) { return Range{0, std::sqrt(in(0).high)}; })
      .Case([&](RsqrtOp) { return Range{0, in(0).low > 0 ? 1 / std::sqrt(in(0).low) : kInfinity}; })
      .Case<TanhOp, ErfOp, SinOp, CosOp>([](auto) { return Range{-1, 1}; })
      .Default([&](auto) { return rangeOfType(op->getResult(0).getType()); });
}

} // namespace deploy::kernel
