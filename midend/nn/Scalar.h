// Writes the body of an nn.map as a C++ expression.
#pragma once

#include "midend/nn/NnOps.h"

namespace deploy::nn {

/// An f32, i32 or i1 value in a body that is being built. Each operation on it appends an op to
/// that body, the float or the signed integer kind as its type asks.
class Scalar {
public:
  explicit Scalar(mlir::Value value) : inner(value) {}

  mlir::Value value() const { return inner; }
  bool isFloat() const { return inner.getType().isF32(); }

  /// A constant of this scalar's type.
  Scalar constant(double number) const;

  template <typename Op, typename... Args>
  Scalar append(Args &&...args) const {
    mlir::OpBuilder builder(inner.getContext());
    builder.setInsertionPointToEnd(value().getParentBlock());
    return Scalar(builder.create<Op>(inner.getLoc(), std::forward<Args>(args)...));
  }
  template <typename Op>
  Scalar apply() const {
    return append<Op>(inner);
  }
  template <typename Op>
  Scalar apply(Scalar other) const {
    return append<Op>(inner, other.inner);
  }

  Scalar toFloat() const;
  /// Rounds a float toward zero. False and true become 0 and 1.
  Scalar toInteger() const;

private:
  mlir::Value inner;
};

/// An operand: a scalar, or a number that takes the type of the other operand.
class Operand {
public:
  Operand(Scalar scalar) : scalar(scalar) {}
  Operand(double number) : number(number) {}

  /// This operand as a scalar. It or `other` must already be one.
  Scalar beside(const Operand &other) const;

private:
  std::optional<Scalar> scalar;
  double number = 0;
};

Scalar operator+(Operand lhs, Operand rhs);
Scalar operator-(Operand lhs, Operand rhs);
Scalar operator*(Operand lhs, Operand rhs);
Scalar operator/(Operand lhs, Operand rhs);
Scalar operator-(Scalar x);
/// These two give NaN if either operand is NaN.
Scalar max(Operand lhs, Operand rhs);
Scalar min(Operand lhs, Operand rhs);
Scalar clamp(Scalar x, Operand low, Operand high);

Scalar less(Operand lhs, Operand rhs);
Scalar lessOrEqual(Operand lhs, Operand rhs);
Scalar equal(Operand lhs, Operand rhs);
Scalar notEqual(Operand lhs, Operand rhs);
Scalar select(Scalar condition, Operand ifTrue, Operand ifFalse);

Scalar abs(Scalar x);
Scalar power(Scalar x, double exponent);
inline Scalar exp(Scalar x) { return x.apply<mlir::math::ExpOp>(); }
inline Scalar log(Scalar x) { return x.apply<mlir::math::LogOp>(); }
inline Scalar sqrt(Scalar x) { return x.apply<mlir::math::SqrtOp>(); }
inline Scalar rsqrt(Scalar x) { return x.apply<mlir::math::RsqrtOp>(); }
inline Scalar tanh(Scalar x) { return x.apply<mlir::math::TanhOp>(); }
inline Scalar erf(Scalar x) { return x.apply<mlir::math::ErfOp>(); }
inline Scalar roundEven(Scalar x) { return x.apply<mlir::math::RoundEvenOp>(); }

// The one spelling of each of these, so that equal layers share a kernel.
Scalar sigmoid(Scalar x);
Scalar gelu(Scalar x);
Scalar geluByTanh(Scalar x);

} // namespace deploy::nn
