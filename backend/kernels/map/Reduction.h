// The partial results of a map's reduction: how they start, grow and end.
#pragma once

#include "backend/kernels/map/Selector.h"

namespace deploy::backend {

class Reduction {
public:
  using Value = mlir::Value;
  /// One register, or two halves.
  using Vector = llvm::SmallVector<Value, 2>;

  /// `map` has been expanded.
  Reduction(VectorBuilder &vectors, kernel::MapOp map);

  /// Starts the lanes that `oldLanes` has set from the result's old value.
  void begin(Cursor result, Value oldLanes);
  /// The variables that step() assigns.
  llvm::SmallVector<Value *> carried();
  void step(Selector &selector);
  /// Stores the result. Along lanes, `lastLanes` is the mask of the last vector's real lanes.
  void end(Cursor result, Value lastLanes);

private:
  /// What the partial results are. The core has no maximum of f32, but Keys, integers that are
  /// ordered as the floats are, let it take the integer one.
  enum class Domain : uint8_t { FloatSum, Bf16, Integer, Keys };

  bool keepsBothOrders() const;
  Vector identity();
  Vector evaluate(Selector &selector);
  Vector combine(const Vector &first, const Vector &second);
  Value combineRegisters(Value first, Value second);
  Vector keep(Value mask, const Vector &vector);
  Vector fromHalves(Halves halves);
  Value flipKey(Value half);
  Value foldLanes();

  VectorBuilder &v;
  Value yielded;
  kernel::Combiner combiner;
  bool alongLanes;
  Domain domain;
  Vector total;
  /// Along lanes, each vector joins the total one step late. The last then needs no test in the
  /// loop: it is masked afterwards.
  Vector pending;
  /// The terms of a sum are bf16, and wait as that: accumulators are scarce.
  bool isPendingShort;
};

} // namespace deploy::backend
