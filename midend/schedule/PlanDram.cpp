// Gives each tensor its address in one of the dispatch's buffers.

#include "midend/Passes.h"
#include "midend/tiling/Arena.h"

namespace deploy::array {
#define GEN_PASS_DEF_PLANDRAM
#include "midend/Passes.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// The longest burst of a shim.
constexpr int64_t kTensorAlignment = 256;

/// In layers. A tensor outlives its last reader by one: the next layer may start on some columns
/// while others are still reading.
DenseMap<Operation *, Lifetime> lifetimesIn(func::FuncOp function) {
  DenseMap<Operation *, Lifetime> lifetimes;
  for (auto [index, layer] : enumerate(function.getOps<LayerOp>())) {
    auto now = int64_t(index);
    for (Operation &op : *layer.getBody())
      for (Value operand : op.getOperands())
        if (auto tensor = operand.getDefiningOp<TensorOp>())
          lifetimes.try_emplace(tensor, Lifetime{now}).first->second.last = now + 1;
  }
  return lifetimes;
}

struct PlanDramPass : array::impl::PlanDramBase<PlanDramPass> {
  void runOnOperation() override {
    std::array<int64_t, xdna::kMaxBuffers> ends = {};
    DenseMap<uint64_t, TensorOp> states;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      DenseMap<Operation *, Lifetime> lifetimes = lifetimesIn(function);
      SmallVector<TensorOp> scratch;
      for (TensorOp tensor : function.getOps<TensorOp>()) {
        int64_t &end = ends[static_cast<int>(tensor.getBuffer())];
        TensorOp first = tensor.getState()
                             ? states.try_emplace(*tensor.getState(), tensor).first->second
                             : tensor;
        if (tensor.getBuffer() == Buffer::Scratch)
          scratch.push_back(tensor);
        else if (first != tensor)
          tensor.setAddress(first.getAddress());
        else
          tensor.setAddress(std::exchange(end, end + alignUp(tensor.getBytes(), kTensorAlignment)));
      }

      // First fit, in the order of birth.
      stable_sort(scratch, [&](TensorOp lhs, TensorOp rhs) {
        return lifetimes.lookup(lhs).first < lifetimes.lookup(rhs).first;
      });
      Arena arena({0, INT64_MAX}, kTensorAlignment);
      for (TensorOp tensor : scratch) {
        Lifetime lifetime = lifetimes.lookup(tensor);
        arena.advanceTo(lifetime.first);
        tensor.setAddress(arena.allocate(tensor.getBytes(), lifetime));
      }
    }
  }
};

} // namespace
