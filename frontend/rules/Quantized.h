// Tensors of integers that stand for floats, and the products of two of them.
#pragma once

#include "midend/nn/Builder.h"

namespace deploy::frontend {

class Lowering;

/// The tensor `(data - zeroPoint) * scale`. All three have one rank, and broadcast.
struct Quantized {
  mlir::Value data;
  mlir::Value scale;     ///< Null if the integers stand for themselves.
  mlir::Value zeroPoint; ///< Null if it is zero.

  /// Whether the scale and the zero point stay the same along an axis.
  bool isUniformAlong(int64_t axis) const;
  /// Whether one scale and one zero point, both constant, serve all elements and keep their order.
  bool hasOnePositiveScale() const;
  /// The zero point, if it is one constant for all elements.
  std::optional<double> uniformZeroPoint() const;

  /// Other data under the same scale and zero point, which must be single values.
  Quantized withData(nn::Builder &builder, mlir::Value other) const;
  /// The result of applying `change` to each of the three tensors.
  Quantized transform(llvm::function_ref<mlir::Value(mlir::Value)> change) const;
};

/// The positions among a node's inputs of the parts of a quantised tensor. -1 stands for none.
struct QuantizedInputs {
  int data;
  int scale;
  int zeroPoint;
};

/// A scale or zero point that is a vector lies along `axis`, which may count from the end.
Quantized readQuantized(Lowering &n, QuantizedInputs inputs, int64_t axis);

mlir::Value dequantize(Lowering &n, const Quantized &tensor);

/// Quantises by the node's inputs at `scale` and the position after it.
mlir::Value quantize(Lowering &n, mlir::Value input, int scale, int64_t axis = 1);

} // namespace deploy::frontend
