// What a map's scalar body may contain, and roughly what it costs.
#include "midend/kernel/Body.h"

using namespace mlir;

namespace deploy::kernel {

/// The cycles that `op` adds to one vector of a pipelined loop, or nothing if it is unsupported.
static std::optional<int64_t> cyclesPerVector(Operation *op) {
  using namespace arith;
  using namespace math;
  return TypeSwitch<Operation *, std::optional<int64_t>>(op)
      .Case<arith::ConstantOp, BitcastOp, ExtSIOp, ExtUIOp, TruncIOp>([](auto) { return 0; })
      .Case<AddFOp, SubFOp, NegFOp, AddIOp, SubIOp, AndIOp, OrIOp, XOrIOp, ExtFOp, TruncFOp>(
          [](auto) { return 1; })
      .Case<AbsFOp, AbsIOp, CopySignOp, MaximumFOp, MinimumFOp, MaxNumFOp, MinNumFOp, MaxSIOp,
            MinSIOp, MaxUIOp, MinUIOp, CmpFOp, CmpIOp, SelectOp, IsNaNOp, IsInfOp, IsFiniteOp>(
          [](auto) { return 3; })
      .Case<MulFOp, FmaOp, RoundEvenOp>([](auto) { return 6; })
      .Case<MulIOp, SIToFPOp, UIToFPOp, FPToSIOp, FPToUIOp, FloorOp, CeilOp, math::TruncOp>(
          [](auto) { return 12; })
      .Case<DivFOp, SqrtOp, RsqrtOp, ExpOp, LogOp, GeluOp, SigmoidOp, SiluOp>(
          [](auto) { return 35; })
      .Case([](Exp2Op power) {
        return bitEnumContainsAll(power.getFastmath(), FastMathFlags::afn) ? 8 : 35;
      })
      .Case<ErfOp, TanhOp, Log1pOp, ExpM1Op, SinOp, CosOp>([](auto) { return 60; })
      .Case<PowFOp>([](auto) { return 120; })
      .Default([](auto) { return std::nullopt; });
}

static bool isSupportedType(Operation *op, Type type) {
  using namespace arith;
  if (type.isF32() || type.isSignlessInteger(32))
    return true;
  if (type.isSignlessInteger(1)) {
    auto comparison = dyn_cast<CmpIOp>(op);
    if (comparison && comparison.getLhs().getType() == type)
      return llvm::is_contained({CmpIPredicate::eq, CmpIPredicate::ne}, comparison.getPredicate());
    return !isa<AddIOp, SubIOp, MulIOp, MaxSIOp, MinSIOp, MaxUIOp, MinUIOp, math::AbsIOp>(op);
  }
  // Narrower types only pass from one conversion to the next.
  return (type.isBF16() || type.isSignlessInteger(8) || type.isSignlessInteger(16)) &&
         isa<CastOpInterface>(op) && !isa<BitcastOp>(op);
}

std::optional<std::string> whyUnsupported(Block &body) {
  for (Operation &op : body.without_terminator()) {
    if (!cyclesPerVector(&op))
      return llvm::formatv("the cores have no vector code for {0}", op.getName());
    for (Type type : llvm::concat<Type>(op.getOperandTypes(), op.getResultTypes()))
      if (!isSupportedType(&op, type))
        return llvm::formatv("the cores have no vector code for {0} on {1}", op.getName(), type);
  }
  return std::nullopt;
}

int64_t estimateMapBytes(ArrayRef<Operation *> ops) {
  // The loops alone, and about the steepest ratio in docs/functions.md.
  constexpr int64_t kFrameBytes = 400, kBytesPerCycle = 30;
  int64_t bytes = kFrameBytes;
  for (Operation *op : ops)
    bytes += kBytesPerCycle * cyclesPerVector(op).value_or(0);
  return bytes;
}

} // namespace deploy::kernel
