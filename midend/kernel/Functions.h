// Elementary functions from range reduction, polynomials and Newton steps.
//
// The core's own vexp2 and vtanh are several percent off, and are never used. docs/functions.md
// gives each function's measured error, and what it makes of infinities and NaN.
#pragma once

#include "midend/kernel/Arithmetic.h"

namespace deploy::kernel {

/// Builds functions of f32 values to one precision.
class Functions {
public:
  using Value = mlir::Value;

  Functions(Arithmetic &arithmetic, Precision precision)
      : m(arithmetic), precision(std::min(precision, Precision::Wide)),
        isWide(precision != Precision::Bf16), isFull(precision == Precision::Full) {}

  Value divide(Value a, Value b);
  Value sqrt(Value x);
  Value rsqrt(Value x);
  Value exp(Value x);
  /// It takes no x above 120. A `rough` one is within 0.35% before it is rounded.
  Value exp2(Value x, bool isRough);
  Value expm1(Value x);
  Value log(Value x);
  Value log1p(Value x);
  Value pow(Value x, Value y);
  Value tanh(Value x);
  Value erf(Value x);
  Value sigmoid(Value x);
  Value silu(Value x);
  Value gelu(Value x);
  Value sin(Value x) { return sine(x, false); }
  Value cos(Value x) { return sine(x, true); }

private:
  Value reciprocal(Value x, Value numerator = {});
  Value refineQuotient(Value quotient, Value a, Value b, Value inverse);
  Value longDivision(Value a, Value b, Value inverse);
  Value inverseRoot(Value x, float atZero, float atInfinity);
  Value scaleUp(Value x, Value shifted);
  Value fromExponent(Value x, float lowering);
  Value bend(Value line, Value addend = {});
  Value logisticDivisor(Value x, bool keepsNan);
  Value normalTail(Value a);
  Value sine(Value x, bool isCosine);

  Value isTiny(Value x);
  Value isBelow(Value x, float bound);
  Value isAbove(Value x, float bound);
  Value isWithin(Value x, float bound);
  Value replace(Value condition, float replacement, Value value);
  llvm::ArrayRef<float> choose(llvm::ArrayRef<float> coarse, llvm::ArrayRef<float> fine) const {
    return isWide ? fine : coarse;
  }
  Value addCurve(Value base, Value x, llvm::ArrayRef<float> coefficients, size_t wideSteps);
  Value oddPolynomial(Value x, llvm::ArrayRef<float> coefficients, size_t wideSteps);
  Functions wide() { return {m, Precision::Wide}; }

  Arithmetic &m;
  Precision precision;
  bool isWide;
  bool isFull;
};

} // namespace deploy::kernel
