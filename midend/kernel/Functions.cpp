// Elementary functions from range reduction, polynomials and Newton steps.
//
// The coefficients are minimax fits (Lawson's algorithm) to the function's relative error. Most
// were rounded to bf16 one at a time, with the others fitted again, since a bf16 constant takes
// fewer instructions.
#include "midend/kernel/Functions.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace mlir::arith;

namespace deploy::kernel {

constexpr float kLn2 = std::numbers::ln2_v<float>;
constexpr Precision kBf16 = Precision::Bf16;
constexpr Precision kWide = Precision::Wide;
constexpr Precision kFull = Precision::Full;

using Coefficients = ArrayRef<float>;

//===------------------------------------------------------------------------------------------===//
// Special cases. A condition is null where the range analysis rules it out.
//===------------------------------------------------------------------------------------------===//

/// Zero or subnormal.
Value Functions::isTiny(Value x) {
  constexpr float kMinNormal = std::numeric_limits<float>::min();
  if (m.rangeOf(x).low >= kMinNormal)
    return {};
  Value magnitude = m.bf16Bits(m.abs(m.round(x)));
  return m.compare(CmpIPredicate::ult, magnitude, m.bf16Bits(m.constant(kMinNormal)));
}

Value Functions::isBelow(Value x, float bound) {
  if (m.rangeOf(x).low >= bound)
    return {};
  Value rounded = m.round(x);
  return m.less(rounded, m.constant(bound));
}

Value Functions::isAbove(Value x, float bound) {
  if (m.rangeOf(x).high <= bound)
    return {};
  Value rounded = m.round(x);
  return m.less(m.constant(bound), rounded);
}

/// Whether |x| < bound. This one is never null.
Value Functions::isWithin(Value x, float bound) {
  Value magnitude = m.abs(m.round(x));
  return m.less(magnitude, m.constant(bound));
}

Value Functions::replace(Value condition, float replacement, Value value) {
  return condition ? m.select(condition, m.constant(replacement), value) : value;
}

/// base + x^2 * p(x).
Value Functions::addCurve(Value base, Value x, Coefficients coefficients, size_t wideSteps) {
  Value square = m.multiply(x, x, precision);
  if (isWide)
    return m.multiply(square, m.polynomial(x, coefficients, wideSteps), kWide, {.addend = base});
  // A quadratic p with every coefficient as a factor: that is cheaper than loading an accumulator
  // for each step of Horner's rule.
  Value rest = m.multiply(x, m.constant(coefficients[1]), kBf16);
  rest = m.multiply(square, m.constant(coefficients[2]), kBf16, {.addend = rest});
  base = m.multiply(square, m.constant(coefficients[0]), kBf16, {.addend = base});
  return m.multiply(square, rest, kBf16, {.addend = base});
}

/// x + x^3 * p(x^2).
Value Functions::oddPolynomial(Value x, Coefficients coefficients, size_t wideSteps) {
  Value square = m.multiply(x, x, precision);
  Value cube = m.multiply(square, x, precision);
  return m.multiply(cube, m.polynomial(square, coefficients, wideSteps), precision, {.addend = x});
}

//===------------------------------------------------------------------------------------------===//
// Quotients and roots
//===------------------------------------------------------------------------------------------===//

/// A numerator must be exact, and is not guarded against infinities.
Value Functions::reciprocal(Value x, Value numerator) {
  // Subtracting the bits from a constant negates the exponent: 1/x within 5%.
  constexpr int kGuess = 0x7EF3;
  // The same from infinity's bits exchanges zero and infinity.
  constexpr int kInfinityBits = 0x7F80;
  // Above this the guess, and soon the result, would be subnormal.
  constexpr float kLargest = 0x1.E6p125F;

  Value tiny = isTiny(x);
  Value huge = m.rangeOf(x).isWithin(kLargest) ? Value() : isAbove(m.abs(m.round(x)), kLargest);
  Value special = tiny && huge ? m.create<OrIOp>(tiny, huge) : tiny ? tiny : huge;
  Value base = m.integer(kGuess, 16);
  if (special)
    base = m.select(special, m.integer(kInfinityBits, 16), base);
  Value y = m.fromBits(m.create<SubIOp>(base, m.bf16Bits(x)));

  // With e = 1 - xy, 1/x = y (1 + e + e^2 + ...). Each step cubes the error.
  for (int step = 0; step < (isWide ? 2 : 1); ++step) {
    y = m.round(y);
    Value e = m.multiply({x, isWide && step > 0 ? kFull : kWide}, {y, kBf16},
                         {.addend = m.constant(1), .subtract = true});
    Value correction = m.round(m.multiply(e, e, kBf16, {.addend = e}));
    correction = replace(huge, -1, replace(tiny, 1, correction));
    if (numerator)
      y = m.multiply(y, numerator, kBf16);
    y = m.multiply(y, correction, kBf16, {.addend = y});
  }
  return y;
}

/// Adds the remainder's share, so that a quotient which is an integer or a half comes out exact.
Value Functions::refineQuotient(Value quotient, Value a, Value b, Value inverse) {
  Value remainder = m.multiply(quotient, b, kFull, {.addend = a, .subtract = true});
  Value share = m.multiply(remainder, inverse, kWide);
  Value isFinite = isWithin(share, INFINITY);
  return m.add(quotient, m.select(isFinite, share, m.constant(0)));
}

/// As precise as a refined quotient, and shorter, if nothing can overflow. The first two digits are
/// bf16 numbers, so they need not be split to give their remainders.
Value Functions::longDivision(Value a, Value b, Value inverse) {
  auto takeDigit = [&] {
    Value digit = m.round(m.multiply(a, inverse, kBf16));
    a = m.multiply({digit, kBf16}, {b, kFull}, {.addend = a, .subtract = true});
    return digit;
  };
  Value first = takeDigit();
  Value second = takeDigit();
  return m.add(first, m.multiply(a, inverse, kWide, {.addend = second}));
}

Value Functions::divide(Value a, Value b) {
  std::optional<float> divisor = floatConstant(b);
  Value inverse = divisor ? m.constant(1 / *divisor) : reciprocal(b);
  if (Range range = m.rangeOf(b); range.low > 0)
    m.assume(inverse, {0, 2 / range.low});
  if (divisor && m.isExact(b) && m.isExact(inverse) && std::isfinite(*divisor) &&
      *divisor * (1 / *divisor) == 1)
    return m.multiply(a, inverse, isFull ? kFull : precision, {.guardInfinities = true});

  constexpr double kModerate = 0x1p40;
  if (isFull && divisor && std::abs(*divisor) < kModerate && std::abs(*divisor) > 1 / kModerate &&
      m.rangeOf(a).isWithin(kModerate))
    return longDivision(a, b, inverse);

  Precision parts = floatConstant(a) ? kWide : precision;
  Value quotient = floatConstant(a) == 1.0F
                       ? inverse
                       : m.multiply({a, parts}, {inverse, kWide}, {.guardInfinities = true});
  return isFull ? refineQuotient(quotient, a, b, inverse) : quotient;
}

/// 1/sqrt(x), but twice the given numbers at zero and at infinity.
Value Functions::inverseRoot(Value x, float atZero, float atInfinity) {
  // Halving the bits halves the exponent: 1/sqrt(x) within 4%.
  constexpr int kGuess = 0x5F37;
  Value halved = m.create<NarrowOp>(m.bits(x), 17);
  Value y = m.fromBits(m.create<SubIOp>(m.integer(kGuess, 16), halved));

  Value tiny = isTiny(x);
  Value infinite = isAbove(x, kMaxBf16);
  y = replace(isBelow(x, 0), NAN, y);
  y = replace(tiny, atZero, replace(infinite, atInfinity, y));

  // With e = 1 - xyy, 1/sqrt(x) = y (1 + e/2 + 3e^2/8 + ...). Each step cubes the error.
  for (int step = 0; step < (isWide ? 2 : 1); ++step) {
    y = m.round(y);
    Value root = m.multiply(x, y, precision);
    Value e = m.multiply(root, y, kWide, {.addend = m.constant(1), .subtract = true});
    Value half = m.multiply(e, m.constant(0.5), kBf16);
    Value square = m.multiply(e, e, kBf16);
    Value correction = m.round(m.multiply(square, m.constant(0.375), kBf16, {.addend = half}));
    correction = replace(tiny, 1, replace(infinite, 1, correction));
    y = m.multiply(y, correction, kBf16, {.addend = y});
  }
  return y;
}

Value Functions::rsqrt(Value x) { return inverseRoot(x, INFINITY, 0); }

Value Functions::sqrt(Value x) {
  x = m.roundFor(x, precision);
  Value inverse = m.assume(inverseRoot(x, 0, 1), {0, 0x1p64});
  return m.multiply({x, precision}, {inverse, kWide}, {.guardInfinities = true});
}

//===------------------------------------------------------------------------------------------===//
// Exponentials and logarithms
//===------------------------------------------------------------------------------------------===//

/// (e^r - 1 - r) / r^2, for |r| < 0.72 and for |r| < 0.36.
constexpr float kExp[] = {0.5F, 0.169921875F, 0.0415039062F};
constexpr float kExpWide[] = {0.499983013F, 0.166653395F, 0.0419921875F, 0.00848388672F};

/// Adding n to the exponent field multiplies by 2^n. `shifted` is n plus the magic number.
Value Functions::scaleUp(Value x, Value shifted) {
  Value exponent = m.widen(m.lowHalf(m.bits(shifted)), true, 23);
  return m.fromBits(m.create<AddIOp>(m.bits(x), exponent));
}

Value Functions::exp(Value x) {
  // e^x = 2^n e^r. A coarse n only widens the range of r.
  Value magic = m.constant(kRoundingMagic);
  Value log2e = m.constant(std::numbers::log2e_v<float>);
  Value shifted = isWide ? m.add(m.multiply(x, log2e, kWide), magic)
                         : m.multiply(x, log2e, kBf16, {.addend = magic});
  // Above what any rounding of x and of log2(e) makes of their product.
  constexpr double kSlope = 1.451;
  Range range = m.rangeOf(x);
  Value n = m.assume(m.round(m.subtract(shifted, magic)),
                     {std::min(std::round(kSlope * range.low), -1.0),
                      std::max(std::round(kSlope * range.high), 1.0), true});
  Value r =
      m.multiply(n, m.constant(kLn2), isWide ? kFull : kWide, {.addend = x, .subtract = true});

  Value power = addCurve(m.add(r, m.constant(1)), r, choose(kExp, kExpWide), 1);

  if (isWide) {
    power = scaleUp(power, shifted);
  } else {
    Value exponent = m.lowHalf(m.bits(m.multiply(n, m.constant(128), kBf16, {.addend = magic})));
    power = m.fromBits(m.create<AddIOp>(m.bf16Bits(power), exponent));
  }
  // Where the field would leave its range, all of the above may be nonsense. Testing n keeps the
  // masks in registers for less time, but a wide n is NaN if x is infinite.
  power = replace(isWide ? isBelow(x, -87) : isBelow(n, -126), 0, power);
  power = replace(isWide ? isAbove(x, 88) : isAbove(n, 127), INFINITY, power);
  return m.assume(power, {0, kInfinity});
}

/// The bits of the bf16 whose exponent and fraction are those of the number x - lowering, or of 0.
/// That is a straight line between the powers of two (Schraudolph, Neural Computation 11, 1999).
Value Functions::fromExponent(Value x, float lowering) {
  constexpr float kBias = 127, kFractionMagic = kRoundingMagic / 128;
  Value bits = m.lowHalf(m.bits(m.add(x, m.constant(kFractionMagic + kBias - lowering))));
  Value isTooLow = isBelow(x, std::ceil(lowering) + 1 - kBias), zero = m.integer(0, 16);
  if (!isTooLow)
    return bits;
  bool wraps = 128 * (m.rangeOf(x).low + kBias - lowering) < INT16_MIN;
  return wraps ? m.select(isTooLow, zero, bits) : m.create<MaxSIOp>(bits, zero);
}

/// For s from 1 to 2, s^3 + kBendLinear s + kBendConstant is 2^(s - 1 + kBendScale), within 0.07%.
constexpr float kBendLinear = 6.09375F, kBendConstant = 6, kBendScale = 475.0F / 128;

Value Functions::exp2(Value x, bool isRough) {
  if (isRough)
    return bend(fromExponent(x, kBendScale));
  // The whole part comes off exactly, so a large x loses no bits.
  Value magic = m.constant(kRoundingMagic), shifted = m.add(x, magic);
  Value r = m.multiply(m.subtract(x, m.subtract(shifted, magic)), m.constant(kLn2), kWide);
  Value power = scaleUp(wide().addCurve(m.add(r, m.constant(1)), r, kExpWide, 1), shifted);
  return replace(isBelow(x, -125), 0, power);
}

/// Bends the straight line for x - kBendScale into 2^x.
Value Functions::bend(Value line, Value addend) {
  Value power = m.create<AndIOp>(line, m.bf16Bits(m.constant(INFINITY)));
  Value s = m.fromBits(m.create<AddIOp>(m.create<SubIOp>(line, power), m.bf16Bits(m.constant(1))));
  Value sum = m.multiply(m.fromBits(power), m.constant(kBendConstant), kBf16, {.addend = addend});
  sum = m.multiply(m.fromBits(line), m.constant(kBendLinear), kBf16, {.addend = sum});
  return m.multiply(m.fromBits(line), m.multiply(s, s, kBf16), kBf16, {.addend = sum});
}

Value Functions::expm1(Value x) {
  Value small = m.roundFor(addCurve(x, x, choose(kExp, kExpWide), 1), precision);
  Value large = m.roundFor(m.subtract(wide().exp(x), m.constant(1)), precision);
  return m.select(isWithin(x, 0.25), small, large);
}

/// (log(1 + f) - f) / f^2, for f from -1/4 to 1/2.
constexpr float kLog[] = {-0.50390625F, 0.341796875F, -0.18359375F};
constexpr float kLogWide[] = {-0.499983758F, 0.333211482F,  -0.250756443F,
                              0.206054688F,  -0.166015625F, 0.0815429688F};

Value Functions::log(Value x) {
  // x = 2^k (1 + f). Rounding the exponent field to nearest centres f on 0.
  constexpr int kBias = 127;
  Value bits = m.bits(x);
  Value field = m.create<NarrowOp>(bits, 23);
  Value k = m.create<SubIOp>(field, m.integer(kBias, 16));
  Value mantissa = m.fromBits(m.create<SubIOp>(bits, m.widen(k, true, 23)));
  Value f = m.subtract(mantissa, m.constant(1));
  Value fraction = addCurve(f, f, choose(kLog, kLogWide), 3);
  Value exponent = m.round(m.toFloat(m.widen(k, true), true));
  Value result =
      m.multiply(exponent, m.constant(kLn2), isWide ? kFull : kWide, {.addend = fraction});

  // That is finite whatever x is, so a special value need only be added.
  Value zero = m.constant(0);
  Value isFinite = isWithin(x, INFINITY);
  Value special = m.select(isFinite, zero, m.round(x));
  special = replace(isBelow(x, 0), NAN, special);
  return m.add(result, replace(isTiny(x), -INFINITY, special));
}

Value Functions::log1p(Value x) {
  Value small = m.roundFor(addCurve(x, x, choose(kLog, kLogWide), 3), precision);
  Value large = m.roundFor(log(m.add(x, m.constant(1))), precision);
  return m.select(isWithin(x, 0.25), small, large);
}

Value Functions::pow(Value x, Value y) {
  Value magnitude = m.abs(x);
  Value exponent = m.multiply(y, wide().log(magnitude), kWide, {.guardInfinities = true});
  Value power = exp(exponent);
  // Either factor of the exponent may be zero while the other is infinite.
  Value one = m.constant(1);
  power = m.select(m.compare(CmpFPredicate::OEQ, y, m.constant(0)), one, power);
  power = m.select(m.compare(CmpFPredicate::OEQ, magnitude, one), one, power);
  Value negative = isBelow(x, 0);
  if (!negative)
    return power;

  Value isOdd;
  Value hasFraction;
  if (std::optional<float> known = floatConstant(y)) {
    isOdd = m.integer(std::abs(std::fmod(*known, 2)) == 1, 1);
    hasFraction = m.integer(*known != std::floor(*known), 1);
  } else {
    Value half = m.multiply(y, m.constant(0.5), kFull);
    isOdd = m.compare(CmpFPredicate::ONE, m.roundToEven(half), half);
    hasFraction = m.compare(CmpFPredicate::ONE, m.roundToEven(y), y);
  }
  Value flip = m.create<AndIOp>(negative, isOdd);
  power = m.select(flip, m.negate(power), power);
  Value isFinite = isWithin(x, INFINITY);
  Value isComplex = m.create<AndIOp>(m.create<AndIOp>(negative, hasFraction), isFinite);
  return replace(isComplex, NAN, power);
}

//===------------------------------------------------------------------------------------------===//
// Sigmoid shapes
//===------------------------------------------------------------------------------------------===//

/// (tanh(x) - x) / x^3 in x^2, for |x| < 1.
constexpr float kTanh[] = {-0.33203125F, 0.122070312F, -0.0284423828F};
constexpr float kTanhWide[] = {-0.33330223F, 0.132874668F, -0.0517265722F, 0.0168457031F,
                               -0.00309753418F};

Value Functions::tanh(Value x) {
  // From here on tanh is 1 in f32.
  constexpr float kSaturated = 10;
  x = m.roundFor(x, precision);
  Value small = oddPolynomial(x, choose(kTanh, kTanhWide), isWide ? 3 : 0);
  small = m.roundFor(small, precision);

  Value magnitude = m.abs(x);
  Value a = m.min(magnitude, m.constant(kSaturated));
  Value one = m.constant(1);
  Value twice = m.assume(m.add(a, a), {0, 2 * kSaturated});
  Value denominator = m.assume(m.add(exp(twice), one), {2, 0x1p30});
  Value inverse = reciprocal(denominator);
  Value large = m.roundFor(m.subtract(m.subtract(one, inverse), inverse), precision);
  large = m.copySign(large, x);
  // The polynomial takes NaN too.
  Value isLarge = m.less(one, m.abs(m.round(x)));
  return m.select(isLarge, large, small);
}

/// 1 + exp(-x).
Value Functions::logisticDivisor(Value x, bool keepsNan) {
  // Between these the exponential stays among the normal numbers. At the lower one it is within a
  // factor of two of the reciprocal's constant, whose guess is then subnormal, and counts as 0.
  constexpr float kLowest = -87.5F, kHighest = 80;
  Value leading = m.round(x), one = m.constant(1);
  Value bounded = m.min(m.max(leading, m.constant(kLowest)), m.constant(kHighest));
  Value rest = m.isExact(x)
                   ? Value()
                   : replace(isAbove(m.abs(leading), kHighest), 0, m.round(m.subtract(x, leading)));
  // These ranges leave out only that, so that no function guards against it.
  Value sum;
  if (isWide) {
    Value exponent = rest ? m.subtract(m.negate(bounded), rest) : m.negate(bounded);
    sum = m.add(exp(m.assume(exponent, {-kHighest - 1, 87})), one);
  } else {
    Value slope = m.constant(-std::numbers::log2e_v<float>);
    Value exponent = m.multiply(bounded, slope, kWide);
    if (rest)
      exponent = m.multiply(rest, slope, kBf16, {.addend = exponent});
    // The bits of a NaN make a number, but its product with zero is NaN.
    if (keepsNan)
      one = m.add(m.multiply(bounded, m.constant(0), kBf16), one);
    sum = bend(fromExponent(m.assume(exponent, {-120, 127}), kBendScale), one);
  }
  return m.assume(sum, {1, 0x1.Ep125});
}

Value Functions::sigmoid(Value x) { return reciprocal(logisticDivisor(x, /*keepsNan=*/true)); }

Value Functions::silu(Value x) {
  if (isWide)
    return m.multiply(x, m.assume(sigmoid(x), {0, 1}), kWide, {.guardInfinities = true});
  x = m.round(x);
  return reciprocal(logisticDivisor(x, /*keepsNan=*/false), x);
}

/// log P(N > a) for a standard normal N. The fit is close where P matters, and beyond that keeps
/// falling until the exponential underflows, before kTailEnd.
constexpr float kTailWide[] = {-kLn2,          -0.797773004F,    -0.318739027F,  -0.0359664448F,
                               0.00496683642F, -0.000375490374F, 1.10268593e-05F};
/// The same for (log2 P(N > a) + 1) / a.
constexpr float kTail[] = {-1.140625F, -0.48828125F, -0.0277099609F};
constexpr float kTailEnd = 14;

/// P(N > a), for a from 0 to kTailEnd.
Value Functions::normalTail(Value a) {
  if (isWide) {
    Value line =
        m.multiply(a, m.constant(kTailWide[1]), kWide, {.addend = m.constant(kTailWide[0])});
    Value logarithm = addCurve(line, a, Coefficients(kTailWide).drop_front(2), 3);
    return exp(m.assume(logarithm, {-kInfinity, 0}));
  }
  Value sum, power;
  for (float coefficient : kTail) {
    power = power ? m.multiply(power, a, kBf16) : a;
    sum = m.multiply(power, m.constant(coefficient), kBf16, {.addend = sum});
  }
  return bend(fromExponent(m.assume(sum, {-190, 0}), kBendScale + 1));
}

/// (erf(x) - x) / x in x^2, for |x| < 1.
constexpr float kErf[] = {0.127929688F, -0.365234375F, 0.0805664062F};
constexpr float kErfWide[] = {0.128377736F, -0.37605828F, 0.112308934F, -0.025390625F,
                              0.00346374512F};

Value Functions::erf(Value x) {
  x = m.roundFor(x, precision);
  Value square = m.multiply(x, x, precision);
  Value rest = isWide ? m.polynomial(square, kErfWide, 3) : m.polynomial(square, kErf);
  Value small = m.roundFor(m.multiply(x, rest, precision, {.addend = x}), precision);

  Value magnitude = m.abs(x);
  Value bounded = m.min(magnitude, m.constant(kTailEnd / 2));
  Value tail = normalTail(
      m.multiply({bounded, precision}, {m.constant(std::numbers::sqrt2_v<float>), kWide}));
  Value one = m.constant(1);
  Value large = m.copySign(m.roundFor(m.subtract(m.subtract(one, tail), tail), precision), x);
  Value isLarge = m.less(one, m.abs(m.round(x)));
  return m.select(isLarge, large, small);
}

Value Functions::gelu(Value x) {
  // x P(N < x) = max(x, 0) - |x| P(N > |x|), in which nothing cancels.
  x = m.roundFor(x, precision);
  Value magnitude = m.abs(x);
  Value a = m.min(magnitude, m.constant(kTailEnd));
  Value tail = normalTail(a);
  return m.multiply(a, tail, precision, {.addend = m.max(x, m.constant(0)), .subtract = true});
}

//===------------------------------------------------------------------------------------------===//
// Sine and cosine
//===------------------------------------------------------------------------------------------===//

/// (sin(r) - r) / r^3 in r^2, for |r| < 1.6.
constexpr float kSin[] = {-0.16665785F, 0.00831310451F, -0.000185012817F};

Value Functions::sine(Value x, bool isCosine) {
  // Beyond this the reduction is no longer good to the result's precision.
  constexpr float kLargest = 0x1p17F;
  constexpr float kPi = std::numbers::pi_v<float>;
  constexpr auto kPiRest = static_cast<float>(std::numbers::pi - kPi);

  // sin x = (-1)^n sin(x - n pi), and cos x = (-1)^n sin(x - (n - 1/2) pi).
  Value magic = m.constant(kRoundingMagic);
  Value half = isCosine ? m.constant(0.5) : Value();
  Value turns = m.multiply(x, m.constant(1 / kPi), kFull, {.addend = half});
  Value shifted = m.add(turns, magic);
  Value n = m.subtract(shifted, magic);
  if (isCosine)
    n = m.subtract(n, half);
  Value r = x;
  // Each part of pi takes all of n before the next, so that every partial sum is exact.
  for (float rest = kPi; rest != 0;) {
    Value part = m.round(m.constant(rest));
    r = m.multiply(n, part, kWide, {.addend = r, .subtract = true});
    rest -= floatConstant(part).value_or(rest);
  }
  r = m.multiply(n, m.constant(kPiRest), precision, {.addend = r, .subtract = true});

  Value result = wide().oddPolynomial(r, kSin, 2);
  Value sign = m.widen(m.lowHalf(m.bits(shifted)), true, 31);
  result = m.roundFor(m.fromBits(m.create<AddIOp>(m.bits(result), sign)), precision);
  return replace(isAbove(m.abs(m.round(x)), kLargest), NAN, result);
}

} // namespace deploy::kernel
