// Builds f32 and i32 arithmetic from the few scalar ops that the core has for whole vectors.
#include "midend/kernel/Arithmetic.h"

#include "xdna/numbers/Bf16.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace mlir::arith;

namespace deploy::kernel {

/// kRoundingMagic works below this.
constexpr double kMagicLimit = 0x1p22 - 1;
/// Does for multiples of 2^16 what kRoundingMagic does for integers.
constexpr float kHighHalfMagic = kRoundingMagic * 0x1p16F;

static float roundToBf16(float value) { return xdna::fromBf16(xdna::toBf16(value)); }

Value Arithmetic::assume(Value value, Range range) {
  ranges.assume(value, range);
  return value;
}

Value Arithmetic::constant(float value) {
  return create<ConstantOp>(builder.getF32FloatAttr(value));
}

Value Arithmetic::integer(int64_t value, unsigned bits) {
  APInt wrapped(bits, value, /*isSigned=*/true, /*implicitTrunc=*/true);
  return create<ConstantOp>(builder.getIntegerAttr(builder.getIntegerType(bits), wrapped));
}

//===------------------------------------------------------------------------------------------===//
// Between f32, bf16 and bits
//===------------------------------------------------------------------------------------------===//

bool Arithmetic::isExact(Value value) {
  if (std::optional<float> known = floatConstant(value))
    return std::isnan(*known) || roundToBf16(*known) == *known;
  Range range = rangeOf(value);
  return value.getDefiningOp<ExtFOp>() || (range.isInteger && range.isWithin(kMaxExactInteger));
}

Value Arithmetic::toBf16(Value value) {
  if (auto extension = value.getDefiningOp<ExtFOp>())
    return extension.getIn();
  if (std::optional<float> known = floatConstant(value))
    return create<ConstantOp>(builder.getFloatAttr(builder.getBF16Type(), roundToBf16(*known)));
  return create<TruncFOp>(builder.getBF16Type(), value);
}

Value Arithmetic::fromBf16(Value value) { return create<ExtFOp>(builder.getF32Type(), value); }

Value Arithmetic::round(Value value) {
  if (std::optional<float> known = floatConstant(value))
    return constant(roundToBf16(*known));
  return fromBf16(toBf16(value));
}

Value Arithmetic::roundFor(Value value, Precision precision) {
  return precision == Precision::Bf16 ? round(value) : value;
}

Value Arithmetic::bits(Value value) {
  return builder.createOrFold<BitcastOp>(builder.getI32Type(), value);
}

Value Arithmetic::bf16Bits(Value value) {
  return builder.createOrFold<BitcastOp>(builder.getI16Type(), toBf16(value));
}

Value Arithmetic::fromBits(Value bits) {
  if (bits.getType().isInteger(32))
    return builder.createOrFold<BitcastOp>(builder.getF32Type(), bits);
  return fromBf16(builder.createOrFold<BitcastOp>(builder.getBF16Type(), bits));
}

//===------------------------------------------------------------------------------------------===//
// Sums and products
//===------------------------------------------------------------------------------------------===//

Value Arithmetic::add(Value a, Value b) { return create<AddFOp>(a, b); }

Value Arithmetic::subtract(Value a, Value b) { return create<SubFOp>(a, b); }

Value Arithmetic::multiplyExact(Value a, Value b, Value addend, bool subtract) {
  a = fromBf16(toBf16(a));
  b = fromBf16(toBf16(b));
  if (subtract)
    a = create<NegFOp>(a);
  return addend ? create<math::FmaOp>(a, b, addend) : create<MulFOp>(a, b);
}

/// Replaces an infinity by the largest finite number of its sign.
Value Arithmetic::finite(Value exact) {
  if (std::optional<float> known = floatConstant(exact))
    return constant(std::clamp(*known, -kMaxBf16, kMaxBf16));
  Range range = rangeOf(exact);
  if (range.high > kMaxBf16)
    exact = min(exact, constant(kMaxBf16));
  return range.low < -kMaxBf16 ? max(exact, constant(-kMaxBf16)) : exact;
}

/// Exact values whose sum is the factor, largest first. With the guard only the last can be
/// infinite; without it an infinity leaves NaN there.
SmallVector<Value, 3> Arithmetic::split(Factor factor, bool guardInfinities) {
  SmallVector<Value, 3> parts;
  Value rest = factor.value;
  while (!isExact(rest) && parts.size() + 1 < static_cast<size_t>(factor.precision)) {
    std::optional<float> known = floatConstant(rest);
    Value part = guardInfinities || known ? finite(round(rest)) : round(rest);
    parts.push_back(part);
    bool wasFinite = rangeOf(rest).isWithin(kMaxBf16);
    rest = known ? constant(*known - *floatConstant(part)) : subtract(rest, part);
    if (wasFinite)
      assume(rest, {-kMaxBf16, kMaxBf16});
  }
  parts.push_back(round(rest));
  return parts;
}

Value Arithmetic::multiply(Factor a, Factor b, ProductOptions options) {
  SmallVector<Value, 3> as = split(a, options.guardInfinities);
  SmallVector<Value, 3> bs = split(b, options.guardInfinities);
  // A minor part may be zero or of either sign, so it must not meet an infinity.
  auto part = [&](ArrayRef<Value> parts, size_t index, bool meetsMinorPart) {
    bool guard = options.guardInfinities && meetsMinorPart && parts.size() == 1;
    return guard ? finite(parts[index]) : parts[index];
  };
  // The largest terms come first, so that an addend which cancels them does so exactly.
  Value sum = options.addend;
  for (size_t order = 0; order < static_cast<size_t>(std::max(a.precision, b.precision)); ++order)
    for (size_t i = 0; i <= order; ++i)
      if (size_t j = order - i; i < as.size() && j < bs.size()) {
        Value left = part(as, i, j > 0);
        sum = multiplyExact(left, part(bs, j, i > 0), sum, options.subtract);
      }
  return sum;
}

Value Arithmetic::polynomial(Value x, ArrayRef<float> coefficients, size_t wideSteps) {
  Value sum = constant(coefficients.back());
  for (size_t degree = coefficients.size() - 1; degree-- > 0;)
    sum = multiply(sum, x, degree < wideSteps ? Precision::Wide : Precision::Bf16,
                   {.addend = constant(coefficients[degree])});
  return sum;
}

Value Arithmetic::multiplyIntegers(Value a, Value b) {
  auto shorten = [&](Value value) {
    return rangeOf(value).isWithin(INT16_MIN, INT16_MAX) ? widen(lowHalf(value), true) : value;
  };
  a = shorten(a);
  return create<MulIOp>(a, shorten(b));
}

//===------------------------------------------------------------------------------------------===//
// Signs, comparisons and choices
//===------------------------------------------------------------------------------------------===//

static int64_t signBit(unsigned width) { return int64_t{1} << (width - 1); }

Value Arithmetic::negate(Value value) {
  if (std::optional<float> known = floatConstant(value))
    return constant(-*known);
  unsigned width = isExact(value) ? 16 : 32;
  Value raw = width == 16 ? bf16Bits(value) : bits(value);
  return fromBits(create<AddIOp>(raw, integer(signBit(width), width)));
}

Value Arithmetic::abs(Value value) {
  if (std::optional<float> known = floatConstant(value))
    return constant(std::abs(*known));
  unsigned width = isExact(value) ? 16 : 32;
  Value raw = width == 16 ? bf16Bits(value) : bits(value);
  return assume(fromBits(create<AndIOp>(raw, integer(signBit(width) - 1, width))), {0, kInfinity});
}

Value Arithmetic::copySign(Value magnitude, Value sign) {
  bool exact = isExact(magnitude);
  Value signOnly = create<AndIOp>(bf16Bits(sign), integer(signBit(16), 16));
  if (exact)
    return fromBits(create<OrIOp>(bf16Bits(abs(magnitude)), signOnly));
  Value positive = bits(abs(magnitude));
  return fromBits(create<AddIOp>(positive, widen(signOnly, true, 16)));
}

Value Arithmetic::extremum(Value a, Value b, bool isMax) {
  if (floatConstant(a))
    std::swap(a, b);
  if (isExact(a) && isExact(b)) {
    a = toBf16(a);
    b = toBf16(b);
    return fromBf16(isMax ? create<MaximumFOp>(a, b) : create<MinimumFOp>(a, b));
  }
  std::optional<float> bound = floatConstant(b);
  if (!bound || *bound == 0)
    return select(isMax ? less(a, b) : less(b, a), b, a);
  // Against a positive bound floats are ordered as signed integers are; against a negative one,
  // as unsigned integers in reverse. That is shorter, but does not always keep a NaN.
  a = bits(a);
  b = bits(b);
  if (std::signbit(*bound))
    return fromBits(isMax ? create<MinUIOp>(a, b) : create<MaxUIOp>(a, b));
  return fromBits(isMax ? create<MaxSIOp>(a, b) : create<MinSIOp>(a, b));
}

Value Arithmetic::less(Value a, Value b) {
  // Rounding keeps the sign of a difference, so that alone can be compared in bf16.
  if (!(isExact(a) && isExact(b)) && floatConstant(a) != 0.0F && floatConstant(b) != 0.0F) {
    a = subtract(a, b);
    b = constant(0);
  }
  a = toBf16(a);
  return create<CmpFOp>(CmpFPredicate::OLT, a, toBf16(b));
}

Value Arithmetic::isNaN(Value value) {
  if (std::optional<float> known = floatConstant(value))
    return integer(std::isnan(*known), 1);
  Value infinity = bf16Bits(constant(INFINITY));
  return create<CmpIOp>(CmpIPredicate::ult, infinity, bf16Bits(abs(round(value))));
}

Value Arithmetic::compare(CmpFPredicate predicate, Value a, Value b) {
  auto either = [&](Value p, Value q) { return builder.createOrFold<OrIOp>(p, q); };
  auto unordered = [&] {
    Value first = isNaN(a);
    return either(first, isNaN(b));
  };
  switch (predicate) {
  case CmpFPredicate::AlwaysFalse:
    return integer(0, 1);
  case CmpFPredicate::OLT:
    return less(a, b);
  case CmpFPredicate::OGT:
    return less(b, a);
  case CmpFPredicate::ONE: {
    Value below = less(a, b);
    return either(below, less(b, a));
  }
  case CmpFPredicate::UNO:
    return unordered();
  case CmpFPredicate::ULT:
  case CmpFPredicate::UGT:
  case CmpFPredicate::UNE: {
    Value ordered = compare(predicate == CmpFPredicate::ULT   ? CmpFPredicate::OLT
                            : predicate == CmpFPredicate::UGT ? CmpFPredicate::OGT
                                                              : CmpFPredicate::ONE,
                            a, b);
    return either(ordered, unordered());
  }
  case CmpFPredicate::AlwaysTrue:
    return integer(1, 1);
  case CmpFPredicate::OGE:
    return logicalNot(compare(CmpFPredicate::ULT, a, b));
  case CmpFPredicate::OLE:
    return logicalNot(compare(CmpFPredicate::UGT, a, b));
  case CmpFPredicate::OEQ:
    return logicalNot(compare(CmpFPredicate::UNE, a, b));
  case CmpFPredicate::UGE:
    return logicalNot(less(a, b));
  case CmpFPredicate::ULE:
    return logicalNot(less(b, a));
  case CmpFPredicate::UEQ:
    return logicalNot(compare(CmpFPredicate::ONE, a, b));
  case CmpFPredicate::ORD:
    return logicalNot(unordered());
  }
  llvm_unreachable("every predicate has a case");
}

Value Arithmetic::compare(CmpIPredicate predicate, Value a, Value b) {
  unsigned width = a.getType().getIntOrFloatBitWidth();
  // Half as many instructions compare 16-bit lanes, and sign extension keeps both orders.
  if (width == 32 && rangeOf(a).isWithin(INT16_MIN, INT16_MAX) &&
      rangeOf(b).isWithin(INT16_MIN, INT16_MAX)) {
    a = lowHalf(a);
    return compare(predicate, a, lowHalf(b));
  }
  switch (predicate) {
  case CmpIPredicate::slt:
  case CmpIPredicate::ult:
    return create<CmpIOp>(predicate, a, b);
  case CmpIPredicate::sgt:
    return create<CmpIOp>(CmpIPredicate::slt, b, a);
  case CmpIPredicate::ugt:
    return create<CmpIOp>(CmpIPredicate::ult, b, a);
  case CmpIPredicate::ne: {
    if (width == 1)
      return exclusiveOr(a, b);
    Value difference = builder.createOrFold<SubIOp>(a, b);
    return create<CmpIOp>(CmpIPredicate::ult, integer(0, width), difference);
  }
  default:
    return logicalNot(compare(invertPredicate(predicate), a, b));
  }
}

Value Arithmetic::logicalNot(Value condition) {
  return builder.createOrFold<XOrIOp>(condition, integer(1, 1));
}

Value Arithmetic::select(Value condition, Value ifTrue, Value ifFalse) {
  if (ifTrue.getType().isInteger(1)) {
    Value taken = create<AndIOp>(condition, ifTrue);
    return create<OrIOp>(taken, create<AndIOp>(logicalNot(condition), ifFalse));
  }
  if (auto inverse = condition.getDefiningOp<XOrIOp>();
      inverse && matchPattern(inverse.getRhs(), m_One()))
    return select(inverse.getLhs(), ifFalse, ifTrue);
  if (!ifTrue.getType().isF32() || !isExact(ifTrue) || !isExact(ifFalse))
    return create<SelectOp>(condition, ifTrue, ifFalse);
  ifTrue = toBf16(ifTrue);
  return fromBf16(create<SelectOp>(condition, ifTrue, toBf16(ifFalse)));
}

Value Arithmetic::exclusiveOr(Value a, Value b) {
  if (a.getType().isInteger(1))
    return create<XOrIOp>(a, b);
  Value any = create<OrIOp>(a, b);
  return create<SubIOp>(any, create<AndIOp>(a, b));
}

//===------------------------------------------------------------------------------------------===//
// Between floats and integers
//===------------------------------------------------------------------------------------------===//

Value Arithmetic::lowHalf(Value value) {
  return builder.createOrFold<TruncIOp>(builder.getI16Type(), value);
}

Value Arithmetic::highHalf(Value value) {
  return create<TruncIOp>(builder.getI16Type(), create<ShRUIOp>(value, integer(16, 32)));
}

Value Arithmetic::widen(Value value, bool isSigned, unsigned shift) {
  Type type = builder.getI32Type();
  Value wide = isSigned ? create<ExtSIOp>(type, value) : create<ExtUIOp>(type, value);
  return shift == 0 ? wide : create<ShLIOp>(wide, integer(shift, 32));
}

Value Arithmetic::roundToEven(Value value) {
  Range range = rangeOf(value);
  if (range.isInteger)
    return value;
  Value magic = constant(kRoundingMagic);
  if (!range.isWithin(kMagicLimit)) {
    // From 2^23 on every float is an integer. Below it, adding +-2^23 drops the fraction.
    Value leading = isExact(value) ? value : fromBits(highHalf(bits(value)));
    Value limit = constant(0x1p23F);
    Value hasFraction = less(abs(leading), limit);
    Value signedLimit = copySign(limit, leading);
    magic = select(hasFraction, signedLimit, constant(0));
  }
  return assume(subtract(add(value, magic), magic),
                {std::floor(range.low), std::ceil(range.high), true});
}

Value Arithmetic::saturate(Value value, float offset, float low, float high) {
  // Only numbers beyond the bounds are too large for the magic number, or for bf16.
  Value shifted = add(value, constant(kRoundingMagic));
  Value rounded = round(subtract(shifted, constant(kRoundingMagic - offset)));
  Value raised = max(rounded, constant(low));
  return min(raised, constant(high));
}

Value Arithmetic::floor(Value value) {
  Value nearest = roundToEven(value);
  Value one = constant(1);
  Value zero = constant(0);
  return subtract(nearest, select(less(value, nearest), one, zero));
}

Value Arithmetic::ceil(Value value) {
  Value nearest = roundToEven(value);
  Value one = constant(1);
  Value zero = constant(0);
  return add(nearest, select(less(nearest, value), one, zero));
}

Value Arithmetic::truncate(Value value) {
  if (rangeOf(value).isInteger)
    return value;
  Value nearest = roundToEven(value);
  Value zero = constant(0);
  Value one = constant(1);
  Value minusOne = constant(-1);
  Value up = select(less(nearest, value), one, zero);
  Value down = select(less(value, nearest), minusOne, zero);
  return add(nearest, select(less(value, zero), up, down));
}

/// The magic number, plus the integer times the weight of its last bit.
Value Arithmetic::intoMagic(Value value, float magic) {
  int64_t magicBits = std::bit_cast<int32_t>(magic);
  // A zero point costs nothing.
  if (auto difference = value.getDefiningOp<SubIOp>())
    if (std::optional<int64_t> zero = getConstantIntValue(difference.getRhs()))
      return fromBits(create<AddIOp>(difference.getLhs(), integer(magicBits - *zero, 32)));
  return fromBits(create<AddIOp>(value, integer(magicBits, 32)));
}

Value Arithmetic::toFloat(Value value, bool isSigned) {
  Range range = rangeOf(value);
  if (range.isWithin(isSigned ? -kMagicLimit : 0, kMagicLimit)) {
    Value shifted = intoMagic(value, kRoundingMagic);
    return assume(subtract(shifted, constant(kRoundingMagic)), range);
  }
  // Taking both magic numbers from the high half is exact, so only the last sum rounds.
  Value high = intoMagic(widen(highHalf(value), isSigned), kHighHalfMagic);
  high = subtract(high, constant(kHighHalfMagic + kRoundingMagic));
  Value low = intoMagic(widen(lowHalf(value), false), kRoundingMagic);
  return assume(add(high, low), {-0x1p32, 0x1p32, true});
}

Value Arithmetic::toInteger(Value value) {
  Range range = rangeOf(value);
  auto small = [&](Value integral) {
    Value magic = constant(kRoundingMagic);
    Value sum = bits(add(integral, magic));
    return create<SubIOp>(sum, bits(magic));
  };
  Value integral = truncate(value);
  if (range.isWithin(kMagicLimit))
    return assume(small(integral), {std::floor(range.low), std::ceil(range.high), true});
  Value magic = constant(kHighHalfMagic);
  Value high = add(integral, magic);
  Value low = small(subtract(integral, subtract(high, magic)));
  return create<AddIOp>(widen(lowHalf(bits(high)), true, 16), low);
}

} // namespace deploy::kernel
