// Selects the instructions for one vector of a map's expanded body.
#pragma once

#include "backend/kernels/map/VectorBuilder.h"

namespace deploy::backend {

/// Works backwards from what is asked for: a value is computed when first needed, in the registers
/// that its user wants if there is a choice, and is moved to others at most once. The body must
/// hold only the ops that midend/kernel/Arithmetic.h lists.
class Selector {
public:
  using Value = mlir::Value;

  /// There is a cursor for each input, and each that the body uses is stepped once. `parameters`
  /// has an r register for each constant whose value comes with the call.
  Selector(VectorBuilder &vectors, llvm::ArrayRef<kernel::MapInput> inputs,
           llvm::MutableArrayRef<Cursor> cursors, const llvm::DenseMap<Value, Value> &parameters)
      : v(vectors), inputs(inputs), cursors(cursors), parameters(parameters) {}

  /// For a bf16 or an i16.
  Value getShort(Value value);
  /// For an f32 or an i32.
  Value getAccumulator(Value value);
  Halves getHalves(Value value);

  void store(Value value, kernel::Storage storage, Cursor &cursor);

private:
  /// Where 32-bit lanes can be had without a move.
  enum class Home : uint8_t { Either, Accumulator, Halves };

  struct Registers {
    Value single; ///< A short, an accumulator or a mask.
    Halves halves;
  };

  Home homeOf(Value value);
  Value getMask(Value value);
  Halves getHalfMasks(Value value);

  Value selectShort(mlir::Operation *op);
  Value selectTruncation(Value wide);
  Value selectAccumulator(Value value);
  Value widenedByLoad(mlir::arith::ExtFOp extension);
  bool isShortTerm(Value value);
  Value selectSum(mlir::Operation *op, bool subtracts);
  Value selectProduct(mlir::Operation *op, Value addend);
  Halves selectHalves(Value value);
  Halves selectIntegerProduct(mlir::Operation *op);
  Value selectMask(mlir::Operation *op);
  Value emitOnShorts(const llvm::Twine &form, mlir::Operation *op);
  Halves emitOnHalves(const llvm::Twine &form, mlir::Operation *op);

  std::optional<kernel::Storage> unloadedStorage(Value value);
  Cursor &cursorOf(Value argument);

  VectorBuilder &v;
  llvm::ArrayRef<kernel::MapInput> inputs;
  llvm::MutableArrayRef<Cursor> cursors;
  const llvm::DenseMap<Value, Value> &parameters;
  llvm::DenseMap<Value, Registers> registers;
  /// The arguments of 16 bits or fewer that were loaded as shorts.
  llvm::DenseMap<Value, Value> loadedShorts;
};

} // namespace deploy::backend
