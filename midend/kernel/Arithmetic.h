// Builds f32 and i32 arithmetic from the few scalar ops that the core has for whole vectors.
//
// These are all that an expanded body holds, beside constants, selects and bitcasts:
//
//   f32    addf, subf; mulf and fma whose factors are extf of bf16, the first perhaps under a
//          negf; extf from and truncf to bf16
//   bf16   cmpf olt, maximumf, minimumf
//   i16    addi, subi, andi, ori, cmpi (slt, ult), and the four minima and maxima
//   i32    the same; muli; trunci to i16, perhaps of a shrui by 16; kernel.narrow; extsi and extui
//          from i16, perhaps under a shli by a constant
//   i1     andi, ori, xori
#pragma once

#include "midend/kernel/Precision.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace deploy::kernel {

/// Adding this to a number below 2^22 rounds it to an integer, which then lies in the low bits.
constexpr float kRoundingMagic = 0x1.8p23F;

struct Factor {
  mlir::Value value;
  Precision precision;
};

struct ProductOptions {
  mlir::Value addend;
  /// Compute addend - product.
  bool subtract = false;
  /// Without this, a factor that is infinite may give NaN if either factor is split.
  bool guardInfinities = false;
};

/// Values are f32 unless a comment says otherwise. An operation on exact values, which a bf16
/// holds without rounding, is done in bf16: that takes one instruction, and f32 several.
class Arithmetic {
public:
  using Value = mlir::Value;

  Arithmetic(mlir::ImplicitLocOpBuilder &builder, RangeAnalysis &ranges)
      : builder(builder), ranges(ranges) {}

  template <typename Op, typename... Arguments>
  Value create(Arguments &&...arguments) {
    return builder.create<Op>(std::forward<Arguments>(arguments)...);
  }
  Range rangeOf(Value value) { return ranges.get(value); }
  Value assume(Value value, Range range);

  Value constant(float value);
  Value integer(int64_t value, unsigned bits);

  bool isExact(Value value);
  /// Rounds to bf16, and widens again.
  Value round(Value value);
  /// Rounds only if `precision` is that of bf16.
  Value roundFor(Value value, Precision precision);

  /// The i32 bits of a value, and the i16 bits of its rounding.
  Value bits(Value value);
  Value bf16Bits(Value value);
  /// Takes either.
  Value fromBits(Value bits);

  Value add(Value a, Value b);
  Value subtract(Value a, Value b);
  Value multiply(Factor a, Factor b, ProductOptions options = {});
  Value multiply(Value a, Value b, Precision precision, ProductOptions options = {}) {
    return multiply({a, precision}, {b, precision}, options);
  }
  /// By Horner's rule, from the constant term up. The last `wideSteps` steps split their factors.
  Value polynomial(Value x, llvm::ArrayRef<float> coefficients, size_t wideSteps = 0);

  Value negate(Value value);
  Value abs(Value value);
  Value copySign(Value magnitude, Value sign);
  /// If an operand is NaN, the result is one of the operands.
  Value max(Value a, Value b) { return extremum(a, b, true); }
  Value min(Value a, Value b) { return extremum(a, b, false); }

  /// These give an i1.
  Value less(Value a, Value b);
  Value compare(mlir::arith::CmpFPredicate predicate, Value a, Value b);
  Value isNaN(Value value);
  /// Operands may be of any one integer type.
  Value compare(mlir::arith::CmpIPredicate predicate, Value a, Value b);
  Value logicalNot(Value condition);

  /// The choices may be of any one type.
  Value select(Value condition, Value ifTrue, Value ifFalse);
  /// Of any one integer type.
  Value exclusiveOr(Value a, Value b);
  /// Of i32.
  Value multiplyIntegers(Value a, Value b);

  /// From an i32 to an i16.
  Value lowHalf(Value value);
  Value highHalf(Value value);
  /// From an i16 to an i32.
  Value widen(Value value, bool isSigned, unsigned shift = 0);

  Value roundToEven(Value value);
  /// roundToEven(value) + offset, between bounds up to kMaxExactInteger. The result is exact.
  Value saturate(Value value, float offset, float low, float high);
  Value floor(Value value);
  Value ceil(Value value);
  Value truncate(Value value);
  /// From an i32, rounding to nearest even.
  Value toFloat(Value value, bool isSigned);
  /// To an i32, rounding toward zero.
  Value toInteger(Value value);

private:
  Value toBf16(Value value);
  Value fromBf16(Value value);
  Value finite(Value exact);
  llvm::SmallVector<Value, 3> split(Factor factor, bool guardInfinities);
  Value multiplyExact(Value a, Value b, Value addend, bool subtract);
  Value extremum(Value a, Value b, bool isMax);
  Value intoMagic(Value integer, float magic);

  mlir::ImplicitLocOpBuilder &builder;
  RangeAnalysis &ranges;
};

} // namespace deploy::kernel
