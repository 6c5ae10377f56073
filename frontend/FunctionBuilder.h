// Turns nodes into a function of nn ops, by their rules.
#pragma once

#include "frontend/Graph.h"
#include "frontend/rules/Quantized.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace deploy::frontend {

class FunctionBuilder {
public:
  FunctionBuilder(mlir::MLIRContext &context, llvm::StringRef name);

  /// Throws Unsupported, or InputError for a malformed node.
  void add(const Node &node);

  /// The nn value for an ONNX value. One that no added node computes becomes an argument, unless it
  /// is constant. It must have a static shape and a type that the NPU holds.
  mlir::Value valueOf(const GraphValue &value);

  /// The integers that a float tensor was dequantised from, if it was.
  std::optional<Quantized> quantizedFormOf(mlir::Value tensor) const;
  void setQuantizedForm(mlir::Value tensor, const Quantized &form) {
    quantizedForms[tensor] = form;
  }

  /// Says that a value holds indices into axes of these sizes, as bundle::Binding has them.
  void limitIndices(const GraphValue &value, llvm::ArrayRef<int64_t> sizes) {
    indexLimits[&value] = sizes.vec();
  }
  Shape indexLimitsOf(const GraphValue &value) const { return indexLimits.lookup(&value); }

  mlir::Block &body() { return function->front(); }
  llvm::ArrayRef<const GraphValue *> arguments() const { return argumentValues; }
  mlir::OwningOpRef<mlir::func::FuncOp> finish(llvm::ArrayRef<const GraphValue *> results);

private:
  mlir::OwningOpRef<mlir::func::FuncOp> function;
  std::vector<const GraphValue *> argumentValues;
  llvm::DenseMap<const GraphValue *, mlir::Value> values;
  llvm::DenseMap<mlir::Value, Quantized> quantizedForms;
  llvm::DenseMap<const GraphValue *, Shape> indexLimits;
};

/// The nn element type for an ONNX type, or null if the NPU holds no such type.
mlir::Type toElementType(DataType type, mlir::MLIRContext &context);

/// Applies the node's rule in a scratch function. If that works it sets the node's `work` and the
/// types of its outputs, and otherwise its `cpuReason`. Throws InputError for a malformed node.
void tryRule(Node &node, mlir::MLIRContext &context);

} // namespace deploy::frontend
