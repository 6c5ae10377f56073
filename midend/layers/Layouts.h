// Chooses where each tensor of a function lies in DRAM, and in what order.
#pragma once

#include "midend/layers/View.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace deploy::array {

/// The view that an nn.reshape, nn.transpose or nn.slice makes of its input's. Nothing for any
/// other op, or if the elements would have to move.
std::optional<View> viewThrough(mlir::Operation *op, const View &input);

/// The part of an nn.concat's or an nn.pad's result that holds one of its operands.
View partFor(mlir::OpOperand &operand, const View &result);

/// Hands out views so that data movement needs no work: a tensor is written straight into the
/// concatenation or padding that takes it, in an order that its reshapes can view.
///
/// Values are placed in program order, so the choice for each follows from those for its operands.
class Layouts {
public:
  /// New tensors are declared at the start of the function.
  explicit Layouts(mlir::func::FuncOp function);

  /// The order of a convolution's or a pool's tensors. The cores want channels side by side, and
  /// each column a stripe of the outer side, which is therefore the width if the images are low and
  /// wide.
  const Shape imageOrder;

  /// The view of an argument, or of the result of an op that writes memory.
  View place(mlir::Value value);
  /// A tensor of its own with the type of `value`, for a copy.
  View allocate(mlir::Value value, View layout, Buffer buffer = Buffer::Scratch);

  /// Whether a view has all of its tensor's elements, and no border lies among them.
  bool isWhole(const View &view) const;
  /// The `spill` of a store to a view.
  int64_t spill(const View &view) const;

  void set(mlir::Value value, const View &view) { views[value] = view; }
  View operator[](mlir::Value value) const { return views.at(value); }

private:
  Shape preferredOrder(mlir::Value value) const;
  View place(mlir::Value value, ArrayRef<int64_t> order, bool isArgument);
  std::optional<View> placeInUser(mlir::Value value, ArrayRef<int64_t> order, bool isArgument);
  std::optional<View> placeThroughReshape(mlir::Value value, ArrayRef<int64_t> order);

  mlir::OpBuilder declarations;
  llvm::DenseMap<mlir::Value, View> views;
  /// For each tensor, the view that it was allocated for.
  llvm::DenseMap<mlir::Value, View> allocations;
};

} // namespace deploy::array
