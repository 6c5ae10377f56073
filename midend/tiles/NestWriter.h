// The steps that any layer's nest is made of: buffers, loads, products and the store.
#pragma once

#include "midend/layers/Nest.h"
#include "midend/tiles/Selection.h"

namespace deploy::tile {

class NestWriter {
protected:
  using Value = mlir::Value;
  /// The panels whose sum is an operand of a product, or its one buffer of integers.
  using Factor = llvm::SmallVector<Value, 2>;

  /// Kernels get their names when they are declared.
  static constexpr llvm::StringLiteral kUnnamed = "kernel";

  NestWriter(mlir::OpBuilder &builder, LayerOp layer, const mlir::IRMapping &tensors,
             KernelTable &kernels)
      : b(layer.getLoc(), builder), detached(layer.getLoc(), layer.getContext()), layer(layer),
        dims(analyseDims(layer)), tensors(tensors), kernels(kernels) {}

  static Layout layoutOf(Value buffer) { return allocOf(buffer).getLayout(); }
  static Layout transposed(Layout layout) {
    std::swap(layout.axes[0], layout.axes[1]);
    return layout;
  }

  /// Makes the nest, in which all that follows goes.
  NestOp begin(DimSet streamed, DimSet whole);
  Value load(array::LoadOp source, const Layout &layout);
  Value load(Value constant, const Layout &layout);
  /// In blocks. A constant repeats along an axis in which it does not vary.
  Value loadBlocks(array::LoadOp source, kernel::Storage storage, const Axis &rows,
                   const Axis &lanes);
  /// An operand of a product as it arrives, with what lies past the end of k zeroed.
  Value loadRawFactor(array::LoadOp source, const Axis &rows, const Axis &k, bool isTransposed);
  /// Converts blocks to one panel or two.
  Value packPart(Value blocks, bool isTransposed, Encoding part);
  Factor pack(Value blocks, bool isTransposed, bool isSplit);
  void multiply(const Factor &lhs, const Factor &rhs, Value sums);
  CallOp call(mlir::Operation *kernel, mlir::ValueRange inputs, Value result) {
    return CallOp::create(b, kernels.declare(kernel), inputs, result);
  }
  using Body = llvm::function_ref<Value(mlir::ImplicitLocOpBuilder &, mlir::ValueRange)>;
  /// Calls a map that the layer's body does not spell out.
  CallOp map(mlir::ValueRange inputs, Value result, Body body, bool isHigh = false,
             kernel::MapKind kind = kernel::MapKind::Elementwise);
  static Value constantOf(mlir::ImplicitLocOpBuilder &body, float number) {
    return mlir::arith::ConstantOp::create(body, body.getF32FloatAttr(number));
  }
  /// Whether a map that leads to the result must keep two parts of each value.
  bool needsHighMaps();
  void store(Value buffer);

  /// The second makes kernels, which are in no block until they are declared.
  mlir::ImplicitLocOpBuilder b, detached;
  LayerOp layer;
  llvm::DenseMap<Value, DimSet> dims;

private:
  mlir::AffineMap mapOf(mlir::Operation *access) const;

  const mlir::IRMapping &tensors;
  KernelTable &kernels;
};

} // namespace deploy::tile
