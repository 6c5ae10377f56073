// Writes the body of an nn.map as a C++ expression.

#include "midend/nn/Scalar.h"

#include "midend/nn/Constants.h"

#include <numbers>

using namespace mlir;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

namespace deploy::nn {

Scalar Scalar::constant(double number) const {
  return append<arith::ConstantOp>(makeScalar(inner.getType(), number));
}

Scalar Scalar::toFloat() const {
  if (isFloat())
    return *this;
  return append<arith::SIToFPOp>(Float32Type::get(inner.getContext()), toInteger().inner);
}

Scalar Scalar::toInteger() const {
  Type i32 = IntegerType::get(inner.getContext(), 32);
  if (inner.getType() == i32)
    return *this;
  return isFloat() ? append<arith::FPToSIOp>(i32, inner) : append<arith::ExtUIOp>(i32, inner);
}

Scalar Operand::beside(const Operand &other) const {
  return scalar ? *scalar : other.scalar.value().constant(number);
}

template <typename FloatOp, typename IntegerOp>
static Scalar binary(Operand lhs, Operand rhs) {
  Scalar a = lhs.beside(rhs);
  Scalar b = rhs.beside(lhs);
  return a.isFloat() ? a.apply<FloatOp>(b) : a.apply<IntegerOp>(b);
}

Scalar operator+(Operand lhs, Operand rhs) {
  return binary<arith::AddFOp, arith::AddIOp>(lhs, rhs);
}
Scalar operator-(Operand lhs, Operand rhs) {
  return binary<arith::SubFOp, arith::SubIOp>(lhs, rhs);
}
Scalar operator*(Operand lhs, Operand rhs) {
  return binary<arith::MulFOp, arith::MulIOp>(lhs, rhs);
}
Scalar operator/(Operand lhs, Operand rhs) {
  return binary<arith::DivFOp, arith::DivSIOp>(lhs, rhs);
}
Scalar operator-(Scalar x) { return x.isFloat() ? x.apply<arith::NegFOp>() : 0 - x; }
Scalar max(Operand lhs, Operand rhs) { return binary<arith::MaximumFOp, arith::MaxSIOp>(lhs, rhs); }
Scalar min(Operand lhs, Operand rhs) { return binary<arith::MinimumFOp, arith::MinSIOp>(lhs, rhs); }
Scalar clamp(Scalar x, Operand low, Operand high) { return min(max(x, low), high); }
Scalar abs(Scalar x) { return x.isFloat() ? x.apply<math::AbsFOp>() : max(x, -x); }

static Scalar compare(CmpFPredicate forFloats, CmpIPredicate forIntegers, Operand lhs,
                      Operand rhs) {
  Scalar a = lhs.beside(rhs);
  Scalar b = rhs.beside(lhs);
  return a.isFloat() ? a.append<arith::CmpFOp>(forFloats, a.value(), b.value())
                     : a.append<arith::CmpIOp>(forIntegers, a.value(), b.value());
}

Scalar less(Operand lhs, Operand rhs) {
  return compare(CmpFPredicate::OLT, CmpIPredicate::slt, lhs, rhs);
}
Scalar lessOrEqual(Operand lhs, Operand rhs) {
  return compare(CmpFPredicate::OLE, CmpIPredicate::sle, lhs, rhs);
}
Scalar equal(Operand lhs, Operand rhs) {
  return compare(CmpFPredicate::OEQ, CmpIPredicate::eq, lhs, rhs);
}
Scalar notEqual(Operand lhs, Operand rhs) {
  return compare(CmpFPredicate::UNE, CmpIPredicate::ne, lhs, rhs);
}

Scalar select(Scalar condition, Operand ifTrue, Operand ifFalse) {
  Value a = ifTrue.beside(ifFalse).value();
  Value b = ifFalse.beside(ifTrue).value();
  return condition.append<arith::SelectOp>(condition.value(), a, b);
}

// A power up to this is multiplied out, which is exact for negative bases and quicker than pow.
constexpr int kMaxMultipliedPower = 16;

static Scalar multiplyOut(Scalar x, int exponent) {
  if (exponent <= 1)
    return exponent == 1 ? x : x.constant(1);
  if (exponent % 2 == 1)
    return multiplyOut(x, exponent - 1) * x;
  Scalar half = multiplyOut(x, exponent / 2);
  return half * half;
}

Scalar power(Scalar x, double exponent) {
  if (std::abs(exponent) == 0.5)
    return exponent > 0 ? sqrt(x) : rsqrt(x);
  if (exponent != std::trunc(exponent) || !(std::abs(exponent) <= kMaxMultipliedPower))
    return x.apply<math::PowFOp>(x.constant(exponent));
  Scalar result = multiplyOut(x, static_cast<int>(std::abs(exponent)));
  return exponent < 0 ? 1 / result : result;
}

Scalar sigmoid(Scalar x) { return 1 / (exp(-x) + 1); }

Scalar gelu(Scalar x) {
  Scalar gate = erf(x * (1 / std::numbers::sqrt2)) + 1;
  return x * 0.5 * gate;
}

// Hendrycks and Gimpel, "Gaussian Error Linear Units", as ONNX's Gelu gives it.
Scalar geluByTanh(Scalar x) {
  const double scale = std::sqrt(2 / std::numbers::pi);
  Scalar gate = tanh(x * (x * x * (0.044715 * scale) + scale)) + 1;
  return x * 0.5 * gate;
}

} // namespace deploy::nn
