// Expands each op of a map's body into the arithmetic that a core has.
#include "midend/kernel/Body.h"
#include "midend/kernel/Functions.h"
#include "midend/kernel/Passes.h"
#include "midend/kernel/Quantization.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

#include <cmath>

using namespace mlir;
using namespace mlir::arith;

namespace deploy::kernel {
namespace {

/// Builds the new body after the old one. An old bf16 becomes an exact f32, and an old i8 or i16
/// becomes an i32 whose upper bits mean nothing.
class Expansion {
public:
  explicit Expansion(MapOp map)
      : map(map), ranges(map), needs(analysePrecision(map, ranges)),
        builder(map.getLoc(), map.getBody().getTerminator()), m(builder, ranges) {}

  /// Returns the value for the body to yield.
  Value run();

private:
  Value expand(Operation *op);
  Value expandFloat(Operation *op, Precision precision);
  Value expandInteger(Operation *op);
  Value expandCast(Operation *op);
  Value expandSum(Operation *op);
  Value expandProduct(MulFOp op, ProductOptions options);
  Value extend(Value old, bool isSigned);
  bool isUniform(Value old);

  /// The new value for an operand of an old op.
  Value in(Operation *op, unsigned index = 0) { return expanded.at(op->getOperand(index)); }

  MapOp map;
  RangeAnalysis ranges;
  DenseMap<Value, Precision> needs;
  DenseMap<Value, Value> expanded;
  ImplicitLocOpBuilder builder;
  Arithmetic m;
};

Value Expansion::run() {
  SmallVector<Operation *> old(llvm::make_pointer_range(map.getBody().without_terminator()));
  for (auto [input, argument] : llvm::zip(map.getInputs(), map.getBody().getArguments()))
    expanded[argument] = input.storage == Storage::BF16 ? m.round(argument) : argument;
  for (Operation *op : old) {
    Value result = op->getResult(0);
    builder.setLoc(op->getLoc());
    Value value = expand(op);
    if (result.getType().isBF16())
      value = m.round(value);
    if (value.getType() == result.getType() && !floatConstant(value))
      m.assume(value, ranges.get(result));
    expanded[result] = value;
  }
  return expanded.at(map.getYielded());
}

Value Expansion::expand(Operation *op) {
  Value result = op->getResult(0);
  if (isa<ConstantOp>(op))
    return result;
  if (isa<CastOpInterface>(op))
    return expandCast(op);
  if (std::optional<Saturation> whole = matchSaturation(result))
    return m.saturate(in(whole->rounding), whole->offset, whole->low, whole->high);
  Precision precision = std::max(needs.lookup(result), Precision::Bf16);
  if (op->getOperands().back().getType().isF32())
    return expandFloat(op, precision);
  return expandInteger(op);
}

Value Expansion::expandFloat(Operation *op, Precision precision) {
  using namespace math;
  Functions functions(m, precision);
  SmallVector<Value, 3> x;
  // These ops commute with rounding, and are much shorter in bf16.
  bool roundFirst =
      isa<AbsFOp, CopySignOp, MaximumFOp, MaxNumFOp, MinimumFOp, MinNumFOp, NegFOp, SelectOp>(op);
  for (Value operand : op->getOperands()) {
    Value value = expanded.at(operand);
    x.push_back(roundFirst && value.getType().isF32() ? m.roundFor(value, precision) : value);
  }
  auto isInfinite = [&](CmpFPredicate predicate) {
    Value magnitude = m.abs(x[0]);
    return m.compare(predicate, m.constant(std::numeric_limits<float>::max()), magnitude);
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case<AddFOp, SubFOp>([&](auto) { return expandSum(op); })
      .Case([&](MulFOp product) { return expandProduct(product, {}); })
      .Case([&](DivFOp) { return functions.divide(x[0], x[1]); })
      .Case([&](NegFOp) { return m.negate(x[0]); })
      .Case([&](AbsFOp) { return m.abs(x[0]); })
      .Case([&](CopySignOp) { return m.copySign(x[0], x[1]); })
      .Case<MaximumFOp, MaxNumFOp>([&](auto) { return m.max(x[0], x[1]); })
      .Case<MinimumFOp, MinNumFOp>([&](auto) { return m.min(x[0], x[1]); })
      .Case([&](CmpFOp comparison) { return m.compare(comparison.getPredicate(), x[0], x[1]); })
      .Case([&](SelectOp) { return m.select(x[0], x[1], x[2]); })
      .Case([&](IsNaNOp) { return m.isNaN(x[0]); })
      .Case([&](IsInfOp) { return isInfinite(CmpFPredicate::OLT); })
      .Case([&](IsFiniteOp) { return isInfinite(CmpFPredicate::OGE); })
      .Case([&](RoundEvenOp) { return m.roundToEven(x[0]); })
      .Case([&](FloorOp) { return m.floor(x[0]); })
      .Case([&](CeilOp) { return m.ceil(x[0]); })
      .Case([&](math::TruncOp) { return m.truncate(x[0]); })
      .Case([&](SqrtOp) { return functions.sqrt(x[0]); })
      .Case([&](RsqrtOp) { return functions.rsqrt(x[0]); })
      .Case([&](ExpOp) { return functions.exp(x[0]); })
      .Case([&](Exp2Op power) {
        return functions.exp2(x[0], bitEnumContainsAll(power.getFastmath(), FastMathFlags::afn));
      })
      .Case([&](ExpM1Op) { return functions.expm1(x[0]); })
      .Case([&](LogOp) { return functions.log(x[0]); })
      .Case([&](Log1pOp) { return functions.log1p(x[0]); })
      .Case([&](PowFOp) { return functions.pow(x[0], x[1]); })
      .Case([&](TanhOp) { return functions.tanh(x[0]); })
      .Case([&](ErfOp) { return functions.erf(x[0]); })
      .Case([&](SigmoidOp) { return functions.sigmoid(x[0]); })
      .Case([&](SiluOp) { return functions.silu(x[0]); })
      .Case([&](GeluOp) { return functions.gelu(x[0]); })
      .Case([&](SinOp) { return functions.sin(x[0]); })
      .Case([&](CosOp) { return functions.cos(x[0]); });
}

/// A product that only this sum uses accumulates onto the other term. Its own expansion dies.
Value Expansion::expandSum(Operation *op) {
  auto fusible = [&](unsigned index) {
    auto product = op->getOperand(index).getDefiningOp<MulFOp>();
    // At full precision the sum must see the product rounded once, as the reference does.
    return product && product->hasOneUse() && needs.lookup(product) != Precision::Full ? product
                                                                                       : nullptr;
  };
  bool subtract = isa<SubFOp>(op);
  if (MulFOp product = fusible(1))
    return expandProduct(product, {.addend = in(op, 0), .subtract = subtract});
  if (MulFOp product = fusible(0); product && !subtract)
    return expandProduct(product, {.addend = in(op, 1)});
  return subtract ? m.subtract(in(op, 0), in(op, 1)) : m.add(in(op, 0), in(op, 1));
}

bool Expansion::isUniform(Value old) {
  auto argument = dyn_cast<BlockArgument>(old);
  return argument ? map.getInputIsScalar()[argument.getArgNumber()]
                  : floatConstant(old).has_value();
}

Value Expansion::expandProduct(MulFOp op, ProductOptions options) {
  Precision precision = std::max(needs.lookup(op), Precision::Bf16);
  Factor a{in(op, 0), precision};
  Factor b{in(op, 1), precision};
  // x / c * d takes one product, unless something will show its last bit.
  auto quotient = op.getLhs().getDefiningOp<DivFOp>();
  if (quotient && quotient->hasOneUse() && precision != Precision::Full) {
    float ratio =
        floatConstant(op.getRhs()).value_or(0) / floatConstant(quotient.getRhs()).value_or(0);
    if (std::isnormal(ratio))
      std::tie(a.value, b.value) = std::pair(in(quotient, 0), m.constant(ratio));
  }
  // One factor may be rounded, but not one that many lanes share: that would bias them all.
  if (precision == Precision::Bf16 && a.value != b.value) {
    if (isUniform(op.getLhs()))
      a.precision = Precision::Wide;
    if (isUniform(op.getRhs()) || (a.precision == Precision::Bf16 && !m.isExact(a.value)))
      b.precision = Precision::Wide;
  }
  options.guardInfinities = !bitEnumContainsAll(op.getFastmath(), FastMathFlags::ninf);
  return m.multiply(a, b, options);
}

Value Expansion::expandInteger(Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](MulIOp) { return m.multiplyIntegers(in(op, 0), in(op, 1)); })
      .Case([&](XOrIOp) { return m.exclusiveOr(in(op, 0), in(op, 1)); })
      .Case([&](math::AbsIOp) {
        return m.create<MaxSIOp>(in(op), m.create<SubIOp>(m.integer(0, 32), in(op)));
      })
      .Case([&](CmpIOp comparison) {
        return m.compare(comparison.getPredicate(), in(op, 0), in(op, 1));
      })
      .Case([&](SelectOp) { return m.select(in(op, 0), in(op, 1), in(op, 2)); })
      .Default([&](auto) {
        Operation *copy = builder.clone(*op);
        copy->setOperands({in(op, 0), in(op, 1)});
        return copy->getResult(0);
      });
}

/// The i32 that an old integer of any width stands for.
Value Expansion::extend(Value old, bool isSigned) {
  Value value = expanded.at(old);
  unsigned width = old.getType().getIntOrFloatBitWidth();
  if (width == 32)
    return value;
  if (width == 1) {
    Value one = m.integer(isSigned ? -1 : 1, 16);
    return m.widen(m.select(value, one, m.integer(0, 16)), true);
  }
  int64_t count = int64_t{1} << width;
  int64_t lowest = isSigned ? -count / 2 : 0;
  Range range{static_cast<double>(lowest), static_cast<double>(lowest + count - 1), true};
  if (m.rangeOf(value).isWithin(range.low, range.high))
    return value;
  Value offset = m.integer(lowest, 32);
  Value shifted = builder.createOrFold<SubIOp>(value, offset);
  Value wrapped = m.create<AndIOp>(shifted, m.integer(count - 1, 32));
  return m.assume(builder.createOrFold<AddIOp>(wrapped, offset), range);
}

Value Expansion::expandCast(Operation *op) {
  Value old = op->getOperand(0);
  Type type = op->getResult(0).getType();
  auto narrow = [&](Value value) {
    if (!type.isInteger(1))
      return value;
    Value bit = m.create<AndIOp>(value, m.integer(1, 32));
    return m.compare(CmpIPredicate::ne, bit, m.integer(0, 32));
  };
  auto toFloat = [&](bool isSigned) {
    if (!old.getType().isInteger(1))
      return m.toFloat(extend(old, isSigned), isSigned);
    Value one = m.constant(isSigned ? -1 : 1);
    return m.select(in(op), one, m.constant(0));
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case<ExtFOp, TruncFOp>([&](auto) { return in(op); })
      .Case([&](TruncIOp) { return narrow(in(op)); })
      .Case([&](ExtSIOp) { return extend(old, true); })
      .Case([&](ExtUIOp) { return extend(old, false); })
      .Case([&](SIToFPOp) { return toFloat(true); })
      .Case([&](UIToFPOp) { return toFloat(false); })
      .Case<FPToSIOp, FPToUIOp>([&](auto) { return narrow(m.toInteger(in(op))); })
      .Case([&](BitcastOp) { return builder.createOrFold<BitcastOp>(type, in(op)); });
}

struct ExpandMathPass : PassWrapper<ExpandMathPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ExpandMathPass)

  StringRef getArgument() const override { return "kernel-expand-math"; }
  StringRef getDescription() const override {
    return "Expands the body of each kernel.map into the arithmetic that a core has";
  }
  void runOnOperation() override {
    for (MapOp map : getOperation().getOps<MapOp>())
      if (failed(expandMath(map)))
        signalPassFailure();
  }
};

} // namespace

LogicalResult expandMath(MapOp map) {
  if (std::optional<std::string> reason = whyUnsupported(map.getBody()))
    return map.emitError(*reason);
  simplifyBody(map);
  Value result = Expansion(map).run();
  map.getBody().getTerminator()->setOperand(0, result);

  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(map.getBody())))
    if (isOpTriviallyDead(&op))
      op.erase();
  IRRewriter rewriter(map.getContext());
  DominanceInfo dominance(map);
  eliminateCommonSubExpressions(rewriter, dominance, map);
  return success();
}

std::unique_ptr<Pass> createExpandMathPass() { return std::make_unique<ExpandMathPass>(); }

} // namespace deploy::kernel
