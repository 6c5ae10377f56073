// Gives each tensor its address in one of the dispatch's buffers.

#include "midend/Passes.h"
#include "midend/tiles/Lifetimes.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_ALLOCATEDRAM
#include "midend/TilePasses.h.inc"

namespace {

/// The longest burst of a shim.
constexpr int64_t kTensorAlignment = 256;

/// First fit, in the order of birth. A tensor outlives its last reader by one nest: the next may
/// start on some columns while others are still reading.
void allocateScratch(func::FuncOp function) {
  Arena arena({0, INT64_MAX}, kTensorAlignment);
  for (auto [value, lifetime] : lifetimesIn(function)) {
    auto tensor = value.getDefiningOp<TensorOp>();
    if (!tensor || tensor.getBuffer() != Buffer::Scratch)
      continue;
    arena.advanceTo(lifetime.first);
    tensor.setAddress(
        arena.allocate(tensor.getType().getBytes(), {lifetime.first, lifetime.last + 1}));
  }
}

struct AllocateDramPass : impl::AllocateDramBase<AllocateDramPass> {
  void runOnOperation() override {
    if (failed(require(getOperation(), {})))
      return signalPassFailure();
    std::array<int64_t, xdna::kMaxBuffers> ends = {};
    DenseMap<uint64_t, TensorOp> states;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      for (TensorOp tensor : function.getOps<TensorOp>()) {
        int64_t &end = ends[static_cast<int>(tensor.getBuffer())];
        int64_t bytes = alignUp(tensor.getType().getBytes(), kTensorAlignment);
        TensorOp first = tensor.getState()
                             ? states.try_emplace(*tensor.getState(), tensor).first->second
                             : tensor;
        if (tensor.getBuffer() == Buffer::Scratch)
          tensor.setAddress(0);
        else if (first != tensor)
          tensor.setAddress(first.getAddress());
        else
          tensor.setAddress(std::exchange(end, end + bytes));
      }
      allocateScratch(function);
    }
  }
};

} // namespace

} // namespace deploy::tile
