// The steps that any nest is made of: buffers, loads, products and the store.
#pragma once

#include "midend/tiles/Selection.h"

namespace deploy::tile {

class NestWriter {
public:
  using Value = mlir::Value;
  /// The panels whose sum is an operand of a product, or its one buffer of integers.
  using Factor = llvm::SmallVector<Value, 2>;

  /// Kernels get their names when they are declared.
  static constexpr llvm::StringLiteral kUnnamed = "kernel";

  NestWriter(mlir::OpBuilder &builder, mlir::Location location, const mlir::IRMapping &tensors,
             KernelTable &kernels)
      : b(location, builder), detached(location, location.getContext()), tensors(tensors),
        kernels(kernels) {}

  static Layout layoutOf(Value buffer) { return allocOf(buffer).getLayout(); }
  static Layout transposed(Layout layout) {
    std::swap(layout.axes[0], layout.axes[1]);
    return layout;
  }

  /// A vector, for a nest that has not begun.
  Value constant(ArrayRef<float> elements);
  /// The function's tile.scalar of that name.
  Value scalar(RunTimeAttr value, int64_t least);
  /// The ONNX nodes that the nest comes from.
  mlir::ArrayAttr nodeNames();

  /// Makes the nest, in which all that follows goes.
  NestOp begin(ArrayRef<int64_t> sizes, DimSet streamed, DimSet whole, WorkAttr work);

  Value alloc(const Layout &layout) { return AllocOp::create(b, layout); }
  /// From an array.tensor or a constant. Strides that are left out are 0.
  Value load(Value source, Indexing indexing, const Layout &layout);
  /// Zeroes what lies past the end of an axis.
  void clear(Value buffer, const Axis &axis);
  /// Converts blocks to one panel or two.
  Value packPart(Value blocks, bool isTransposed, Encoding part);
  Factor pack(Value blocks, bool isTransposed, bool isSplit);
  void multiply(const Factor &lhs, const Factor &rhs, Value sums);
  void rebase(Value scores, mlir::ValueRange sums, Value base);
  CallOp call(mlir::Operation *kernel, mlir::ValueRange inputs, Value result) {
    return CallOp::create(b, kernels.declare(kernel), inputs, result);
  }

  using Body = llvm::function_ref<Value(mlir::ImplicitLocOpBuilder &, mlir::ValueRange)>;
  /// Calls a map that no layer's body spells out. Beside blocks, rows hold a single number.
  CallOp map(mlir::ValueRange inputs, Value result, Body body, bool isHigh = false);
  static Value constantOf(mlir::ImplicitLocOpBuilder &body, float number) {
    return mlir::arith::ConstantOp::create(body, body.getF32FloatAttr(number));
  }

  /// Into an array.tensor.
  void store(Value buffer, Value tensor, Indexing indexing, RunTimeAttr shift = nullptr);

protected:
  /// The second makes kernels, which are in no block until they are declared.
  mlir::ImplicitLocOpBuilder b, detached;

private:
  const mlir::IRMapping &tensors;
  KernelTable &kernels;
  NestOp nest;
};

} // namespace deploy::tile
