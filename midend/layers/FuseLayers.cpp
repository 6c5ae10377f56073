// Merges layers, so that what passes between them stays in the cores.

#include "midend/Passes.h"
#include "midend/layers/Fit.h"
#include "midend/layers/Join.h"
#include "midend/layers/Roles.h"

namespace deploy::array {
#define GEN_PASS_DEF_FUSELAYERS
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// Whether a layer is the end of a softmax that only a product reads. As part of attention it will
/// take its rows piece by piece, and array-fuse-attention cuts it up again otherwise.
bool endsSoftmaxForProduct(LayerOp layer) {
  auto hasExponential = [](LayerOp some) { return !some.getOps<math::ExpOp>().empty(); };
  auto readsExponentials = [&](LoadOp load) {
    return any_of(load.getSource().getUsers(), [&](Operation *user) {
      return isa<StoreOp>(user) && hasExponential(layerOf(user));
    });
  };
  auto isFactor = [](Operation *user) {
    return isa<StoreOp>(user) ||
           (isa<LoadOp>(user) && any_of(user->getUsers(), IsaPred<ContractOp>));
  };
  TensorOp result = tensorOf(layer.getStore());
  return result.getBuffer() == Buffer::Scratch && all_of(result->getUsers(), isFactor) &&
         (hasExponential(layer) || any_of(layer.getOps<LoadOp>(), readsExponentials));
}

/// Replaces the layers of a store and a load by one, and gives it; or gives null and changes
/// nothing.
LayerOp fuse(StoreOp store, LoadOp load) {
  LayerOp fused = any_of(load->getUsers(), IsaPred<ContractOp>) ? nullptr : joinLayers(store, load);
  if (!fused)
    return nullptr;
  if (!(endsSoftmaxForProduct(fused) ? fitsKernels : fitsCores)(fused)) {
    fused.erase();
    return nullptr;
  }
  TensorOp tensor = tensorOf(load);
  layerOf(load).erase();
  layerOf(store).erase();
  tensor.erase();
  return fused;
}

using Policy = function_ref<bool(LayerOp producer, LayerOp consumer)>;

/// Lets each layer, from the last to the first, take in producers for as long as it can.
void fuseAll(Block &body, Policy allows) {
  auto fuseAny = [&](LayerOp consumer) -> LayerOp {
    for (LoadOp load : to_vector(consumer.getOps<LoadOp>()))
      if (StoreOp store = soleProducer(load); store && allows(layerOf(store), consumer))
        if (LayerOp fused = fuse(store, load))
          return fused;
    return nullptr;
  };
  for (Operation *op = &body.back(); op; op = op->getPrevNode())
    for (auto layer = dyn_cast<LayerOp>(op); layer; layer = fuseAny(layer))
      op = layer;
}

bool isElementwise(LayerOp layer) {
  return none_of(*layer.getBody(), IsaPred<ContractOp, ReduceOp>);
}

/// Whether several later layers are the same norm as this one. It then shares their kernels, of
/// which a norm has many, and program memory is worth more than one layer.
bool isCommonNorm(LayerOp layer) {
  constexpr int64_t kSeveral = 3;
  if (assignRoles(layer)->whole == 0)
    return false;
  const Shape signature = signatureOf(layer);
  int64_t twins = 0;
  for (Operation *op = layer->getNextNode(); op && twins < kSeveral; op = op->getNextNode())
    if (auto other = dyn_cast<LayerOp>(op))
      twins += int64_t(other.getSizes() == layer.getSizes() && signatureOf(other) == signature);
  return twins == kSeveral;
}

struct FuseLayersPass : array::impl::FuseLayersBase<FuseLayersPass> {
  void runOnOperation() override {
    Block &body = getOperation().front();
    // A product has the first claim on the chain after it: its sums are still in f32.
    // A chain that turns out too long for it is best cut where its values are bytes.
    fuseAll(body, [](LayerOp producer, LayerOp consumer) {
      return isElementwise(producer) && isElementwise(consumer) &&
             !getElementTypeOrSelf(producer.getStore().getTensor()).isInteger(8);
    });
    fuseAll(body, [](LayerOp producer, LayerOp) { return contractionOf(producer) != nullptr; });
    fuseAll(body, [](LayerOp, LayerOp consumer) { return !isCommonNorm(consumer); });
  }
};

} // namespace
