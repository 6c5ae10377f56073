// Where a NaN in a tensor would go.

#include "midend/nn/NanFlow.h"

using namespace mlir;

namespace deploy::nn {

/// An activation that selects by its operand's sign passes a NaN on. A Where may be there to drop
/// it, and so may a test for a value that is not finite.
static bool mayDropNan(MapOp map) {
  return llvm::any_of(map.getBody()->getOps<arith::SelectOp>(), [](arith::SelectOp select) {
    auto test = select.getCondition().getDefiningOp<arith::CmpFOp>();
    return !test || llvm::is_contained({arith::CmpFPredicate::OEQ, arith::CmpFPredicate::UNE},
                                       test.getPredicate());
  });
}

bool nanReachesProduct(Value tensor) {
  llvm::SetVector<Value> reached;
  reached.insert(tensor);
  for (size_t next = 0; next < reached.size(); ++next) {
    Value value = reached[next];
    if (!elementTypeOf(value).isF32())
      continue;
    int64_t sliced = 0;
    for (Operation *user : value.getUsers())
      sliced += isa<SliceOp>(user) ? typeOf(user->getResult(0)).getNumElements() : 0;
    for (Operation *user : value.getUsers()) {
      if (isa<MatmulOp, ConvOp, AttentionOp, AttendOp>(user))
        return true;
      auto map = dyn_cast<MapOp>(user);
      bool drops =
          isa<SliceOp>(user) ? sliced < typeOf(value).getNumElements() : map && mayDropNan(map);
      if (!drops)
        reached.insert_range(user->getResults());
    }
  }
  return false;
}

} // namespace deploy::nn
