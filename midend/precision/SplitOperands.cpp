// Chooses the operands of products that are multiplied as two bfp16 parts.

#include "midend/Passes.h"
#include "midend/layers/Roles.h"

namespace deploy::array {
#define GEN_PASS_DEF_SPLITOPERANDS
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy::array;

namespace {

/// Whether a tensor has an access of this kind in a layer that scales rows by their own statistics,
/// as softmax and the normalisations do.
template <typename Access>
bool touchesNormalisation(TensorOp tensor) {
  return tensor && any_of(tensor->getUsers(), [](Operation *user) {
           std::optional<Roles> roles =
               isa<Access>(user) ? assignRoles(user->getParentOfType<LayerOp>()) : std::nullopt;
           return roles && roles->whole != 0;
         });
}

struct SplitOperandsPass : deploy::array::impl::SplitOperandsBase<SplitOperandsPass> {
  void runOnOperation() override {
    for (LayerOp layer : getOperation().getOps<LayerOp>()) {
      ContractOp contract = contractionOf(layer);
      if (!contract || !contract.getType().isF32())
        continue;
      std::array operands = {contract.getLhs().getDefiningOp<LoadOp>(),
                             contract.getRhs().getDefiningOp<LoadOp>()};
      auto isNormalised = [](LoadOp load) { return touchesNormalisation<StoreOp>(tensorOf(load)); };
      bool isAttention = all_of(operands, [](LoadOp load) { return tensorOf(load) != nullptr; }) &&
                         (any_of(operands, isNormalised) ||
                          touchesNormalisation<LoadOp>(tensorOf(layer.getStore())));
      for (LoadOp load : operands)
        load.setSplit(load.getSplit() || layer.getPrecise() || isAttention || isNormalised(load));
    }
  }
};

} // namespace
