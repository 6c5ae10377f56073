// Chooses between narrow and word-wide elements for each tensor.

#include "midend/Passes.h"
#include "midend/layers/Roles.h"
#include "xdna/numbers/Bf16.h"

namespace deploy::array {
#define GEN_PASS_DEF_ASSIGNSTORAGE
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// Rounding a model's input to bf16 first would often carry it across the next whole number.
bool isRoundedInput(TensorOp tensor, LayerOp layer) {
  return tensor.getBuffer() == Buffer::Inputs && getElementTypeOrSelf(tensor).isF32() &&
         any_of(*layer.getBody(),
                IsaPred<math::RoundEvenOp, math::FloorOp, math::CeilOp, arith::FPToSIOp>);
}

/// States, by their numbers.
using States = DenseSet<uint64_t>;

bool isAmong(TensorOp tensor, const States &states) {
  return tensor.getState() && states.contains(*tensor.getState());
}

/// The caches whose rows would not fit a core as f32. A bias makes a tile twice as long.
States findLongCaches(ModuleOp module) {
  constexpr int64_t kLongestWideRow = 256, kLongestBiasedRow = 64;
  States caches;
  module.walk([&](AttendOp attend) {
    ArrayRef<int64_t> sizes = attend.getSizes();
    auto cache = attend.getCache().getDefiningOp<TensorOp>();
    if (cache && cache.getState() &&
        sizes.end()[-2] + sizes.back() > (attend.getBias() ? kLongestBiasedRow : kLongestWideRow))
      caches.insert(*cache.getState());
  });
  return caches;
}

bool needsWideElements(Operation *access, LayerOp layer, const Roles &roles,
                       const States &longCaches) {
  if (layer.getPrecise() && getElementTypeOrSelf(tensorOf(access)).isF32() &&
      !isAmong(tensorOf(access), longCaches))
    return true;
  if (isRoundedInput(tensorOf(access), layer))
    return true;
  // A kernel broadcasts only words along its lanes.
  if (roles.kind == Roles::Kind::Rows && !roles.rowDims.empty() &&
      !contains(accessDims(access), roles.rowDims.back()))
    return true;
  return !movesWholeWords(access, roles);
}

/// Whether anything changed.
bool widenTensorsOf(LayerOp layer, const Roles &roles, const States &longCaches) {
  for (Operation *access : accessesOf(layer)) {
    TensorOp tensor = tensorOf(access);
    if (tensor && elementBytes(tensor.getStorage()) < xdna::kWordBytes &&
        needsWideElements(access, layer, roles, longCaches)) {
      tensor.setWide(true);
      return true;
    }
  }
  return false;
}

/// All functions must agree on how their state is stored. Whether anything changed.
bool widenState(ModuleOp module) {
  States wide;
  module.walk([&](TensorOp tensor) {
    if (tensor.getState() && tensor.getWide())
      wide.insert(*tensor.getState());
  });
  bool changed = false;
  module.walk([&](TensorOp tensor) {
    if (isAmong(tensor, wide) && !tensor.getWide()) {
      tensor.setWide(true);
      changed = true;
    }
  });
  return changed;
}

/// Narrow storage would have wrapped the integer.
void wrapWideIntegers(LayerOp layer) {
  StoreOp store = layer.getStore();
  OpBuilder builder(store);
  if (TensorOp tensor = tensorOf(store); tensor.getWide())
    store.getValueMutable().set(wrapTo(builder, store.getValue(), getElementTypeOrSelf(tensor)));
}

/// Masks are often float32's lowest value, which would become infinite in bf16, and then NaN.
void limitConstants(LayerOp layer) {
  for (auto constant : layer.getOps<arith::ConstantOp>())
    if (auto number = dyn_cast<FloatAttr>(constant.getValue()))
      constant.setValueAttr(FloatAttr::get(
          number.getType(), xdna::keepFiniteInBf16(number.getValue().convertToFloat())));
}

struct AssignStoragePass : array::impl::AssignStorageBase<AssignStoragePass> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<LayerOp> layers;
    getOperation().walk([&](LayerOp layer) { layers.push_back(layer); });
    const States longCaches = findLongCaches(getOperation());
    // Widening a tensor can change the roles in each layer that touches it.
    for (bool changed = true; std::exchange(changed, false);) {
      for (LayerOp layer : layers) {
        std::optional<Roles> roles = assignRoles(layer);
        if (!roles) {
          layer.emitOpError("has reductions that no arrangement of kernels can run");
          return signalPassFailure();
        }
        changed |= widenTensorsOf(layer, *roles, longCaches);
      }
      changed |= widenState(getOperation());
    }
    for (LayerOp layer : layers) {
      wrapWideIntegers(layer);
      limitConstants(layer);
      if (keepsBits && tensorOf(layer.getStore()).getWide() && staysCoarse(layer))
        layer.setFine(true);
    }
  }
};

} // namespace
