// What a map's scalar body may contain, and roughly what it costs.
#include "midend/kernel/Body.h"

#include "midend/kernel/Call.h"
#include "midend/kernel/Quantization.h"
#include "midend/kernel/Range.h"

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
      .Case<DivFOp, SqrtOp, RsqrtOp, ExpOp, LogOp, GeluOp, SigmoidOp>([](auto) { return 35; })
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

/// The same, knowing what the expansion makes of quantisation and of a higher precision.
static int64_t cyclesInMap(Operation *op, bool isHigh) {
  constexpr int64_t kScalingCycles = 10, kSaturatedCastCycles = 2;
  if (isa<arith::FPToSIOp>(op) && matchSaturation(op->getOperand(0)))
    return kSaturatedCastCycles;
  bool scales = isa<arith::DivFOp>(op) && floatConstant(op->getOperand(1));
  int64_t cycles = scales ? kScalingCycles : cyclesPerVector(op).value_or(0);
  bool isExactAnyway = isa<CastOpInterface, math::RoundEvenOp>(op);
  return isHigh && !isExactAnyway ? 2 * cycles : cycles;
}

/// These take longer for any f32 result, and not only under `high`.
static bool isFunction(Operation &op) {
  return isa<arith::DivFOp, GeluOp, SigmoidOp>(op) || isa<math::MathDialect>(op.getDialect());
}

int64_t estimateMapCycles(MapOp map, std::array<int64_t, 3> sizes) {
  constexpr int64_t kCallCycles = 40;
  constexpr int64_t kLoopStartCycles = 30;
  constexpr int64_t kLaneFoldCycles = 50;

  int64_t arithmetic = 0;
  for (Operation &op : map.getBody().without_terminator())
    arithmetic += cyclesInMap(&op, map.getHigh() ||
                                       (map.getResultStorage() == Storage::F32 && isFunction(op)));
  int64_t transfers = 1;
  for (MapInput input : map.getInputs())
    transfers += elementBytes(input.storage) == 4 ? 2 : 1;
  int64_t perVector =
      std::max(arithmetic, transfers) * (map->hasAttr(kCompactAttribute) ? kCompactSlowdown : 1);
  int64_t perLoop = kLoopStartCycles + 2 * arithmetic;

  auto [d0, d1, lanes] = sizes;
  int64_t vectors = llvm::divideCeil(lanes, kMapLanes);
  int64_t loops = d0;
  if (map.getKind() == MapKind::ReduceLanes) {
    loops *= d1;
    perLoop += kLaneFoldCycles;
  } else if (map.getKind() != MapKind::Elementwise) {
    loops *= vectors;
    perLoop += map.getKind() == MapKind::ReduceBlocks ? kLaneFoldCycles : 0;
  }
  return kCallCycles + loops * perLoop + d0 * d1 * vectors * perVector;
}

int64_t estimateMapBytes(ArrayRef<Operation *> ops) {
  // The loops alone, and about the steepest ratio in docs/functions.md.
  constexpr int64_t kFrameBytes = 400, kBytesPerCycle = 30;
  int64_t bytes = kFrameBytes;
  for (Operation *op : ops)
    bytes += kBytesPerCycle * cyclesPerVector(op).value_or(0);
  return bytes;
}

int64_t likelyMapBytes(MapOp map) {
  // Fitted to the maps of five real models.
  constexpr int64_t kFrameBytes = 200, kInputBytes = 50, kLaneFoldBytes = 120;
  int64_t bytesPerCycle = map.getHigh() || map.getResultStorage() == Storage::F32 ? 18 : 11;
  bool foldsLanes = map.getKind() == MapKind::ReduceLanes || map.getKind() == MapKind::ReduceBlocks;
  int64_t bytes = kFrameBytes + kInputBytes * map.getBody().getNumArguments() +
                  (foldsLanes ? kLaneFoldBytes : 0);
  for (Operation &op : map.getBody().without_terminator())
    bytes += bytesPerCycle * cyclesInMap(&op, /*isHigh=*/false);
  return bytes;
}

} // namespace deploy::kernel
