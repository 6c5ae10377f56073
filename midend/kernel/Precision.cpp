// Decides how many good bits each value of a map's body needs.
#include "midend/kernel/Precision.h"

using namespace mlir;

namespace deploy::kernel {

static Precision precisionOfResult(MapOp map, RangeAnalysis &ranges) {
  if (map.getExact())
    return Precision::Full;
  if (map.getHigh())
    return Precision::Wide;
  // The rounding errors of terms with one sign average out in their sum.
  bool averages =
      map.getCombiner() == Combiner::Add && ranges.get(map.getYielded()).isNonNegative();
  return map.getResultStorage() == Storage::BF16 || averages ? Precision::Bf16 : Precision::Wide;
}

static bool mayCancel(Operation *sum, RangeAnalysis &ranges) {
  Range a = ranges.get(sum->getOperand(0));
  Range b = ranges.get(sum->getOperand(1));
  if (isa<arith::SubFOp>(sum))
    b = {-b.high, -b.low};
  return !(a.isNonNegative() && b.isNonNegative()) && !(a.isNonPositive() && b.isNonPositive());
}

/// A wide sigmoid takes three times as long. Before a residual that lay in memory as bf16 it gains
/// nothing: where the two cancel, that is off by as much.
static bool addsResidual(Operation *sum, MapOp map) {
  return isa<arith::AddFOp>(sum) && sum->getResult(0) == map.getYielded() &&
         llvm::any_of(sum->getOperands(),
                      [&](Value term) {
                        auto input = dyn_cast<BlockArgument>(term);
                        return input && input.hasOneUse() &&
                               map.getInputs()[input.getArgNumber()].storage == Storage::BF16;
                      }) &&
         llvm::any_of(map.getBody(), llvm::IsaPred<SigmoidOp, SiluOp>);
}

static Precision precisionOfOperands(Operation *op, Precision result, RangeAnalysis &ranges) {
  using namespace arith;
  using namespace math;
  Precision wide = std::max(result, Precision::Wide);
  return TypeSwitch<Operation *, Precision>(op)
      .Case<AddFOp, SubFOp>([&](auto) { return mayCancel(op, ranges) ? wide : result; })
      .Case<ExpOp, Exp2Op, SigmoidOp, ExpM1Op, LogOp, Log1pOp, PowFOp>([&](auto) { return wide; })
      .Case([](CmpFOp) { return Precision::Wide; })
      .Case([](RoundEvenOp rounding) {
        return bitEnumContainsAll(rounding.getFastmath(), FastMathFlags::afn) ? Precision::Wide
                                                                              : Precision::Full;
      })
      .Case<SinOp, CosOp, FloorOp, CeilOp, math::TruncOp, FPToSIOp, FPToUIOp, BitcastOp>(
          [](auto) { return Precision::Full; })
      .Default([&](auto) { return result; });
}

DenseMap<Value, Precision> analysePrecision(MapOp map, RangeAnalysis &ranges) {
  DenseMap<Value, Precision> needs;
  needs[map.getYielded()] = precisionOfResult(map, ranges);
  for (Operation &op : llvm::reverse(map.getBody().without_terminator())) {
    auto result = needs.find(op.getResult(0));
    if (result == needs.end())
      continue;
    Precision precision =
        addsResidual(&op, map) ? result->second : precisionOfOperands(&op, result->second, ranges);
    for (Value operand : op.getOperands())
      needs[operand] = std::max(needs.lookup(operand), precision);
  }
  return needs;
}

} // namespace deploy::kernel
