// Makes one layer of attention's three, where the cost model finds that faster.

#include "midend/Passes.h"
#include "midend/layers/Attention.h"
#include "midend/layers/Join.h"
#include "midend/layers/Pieces.h"
#include "midend/tiles/Trials.h"

namespace deploy::array {
#define GEN_PASS_DEF_FUSEATTENTION
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// No DMA and no kernel can repeat a row within a block. So a mask that is the same for all queries
/// is copied for each, once for all the layers that read it.
class MaskCopies {
public:
  void spread(LoadOp mask, const Attention &attention);
  void eraseUnread();

private:
  std::map<Shape, StoreOp> copies;
};

void MaskCopies::spread(LoadOp mask, const Attention &attention) {
  TensorOp tensor = tensorOf(mask);
  DimSet own = accessDims(mask);
  if (!tensor || includes(own, attention.query.dimSet()) || !includes(own, attention.key.dimSet()))
    return;
  View from = viewOf(mask);
  Shape dims = toDims(own & ~attention.key.dimSet());
  dims.append({attention.query.dims.front(), attention.key.dims.front()});
  auto select = [&](const Shape &all) {
    return map_to_vector<6>(dims, [&](int64_t dim) { return all[dim]; });
  };
  Shape sizes = select(from.shape), strides = select(from.strides);
  View to = View::dense(sizes, to_vector(seq(std::ssize(sizes))), xdna::kWordBytes);

  Shape key = {reinterpret_cast<intptr_t>(tensor.getOperation()), from.offset};
  append_range(key, concat<int64_t>(sizes, strides));
  StoreOp &store = copies[key];
  if (!store) {
    ImplicitLocOpBuilder b(mask.getLoc(), layerOf(mask));
    auto copy = cast<TensorOp>(b.clone(*tensor));
    copy.setBuffer(Buffer::Scratch);
    copy.removeBorderAttr();
    copy.removeStateAttr();
    copy.getResult().setType(
        MemRefType::get(sizes.front() * to.strides.front(), getElementTypeOrSelf(tensor)));
    auto layer = LayerOp::create(b, sizes, /*precise=*/false);
    b.setInsertionPointToEnd(layer.getBody());
    Value value = LoadOp::create(b, mask.getType(), from.source, from.offset, strides);
    store = StoreOp::create(b, value, copy, 0, to.strides, sizes.back());
  }
  if (!suitsStorage(layerOf(store)))
    return;
  for (auto [dim, stride] : zip_equal(dims, to.strides))
    from.strides[dim] = stride;
  mask.getSourceMutable().set(store.getTensor());
  mask.setOffset(0);
  mask.setStrides(from.strides);
}

void MaskCopies::eraseUnread() {
  for (StoreOp store : llvm::make_second_range(copies)) {
    if (TensorOp tensor = tensorOf(store); tensor->hasOneUse()) {
      layerOf(store).erase();
      tensor.erase();
    }
  }
}

struct FuseAttentionPass : array::impl::FuseAttentionBase<FuseAttentionPass> {
  void runOnOperation() override {
    tile::Trials trials(getOperation());
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      MaskCopies masks;
      for (LayerOp layer : to_vector(function.getOps<LayerOp>()))
        if (std::optional<AttentionLayers> parts = AttentionLayers::endingIn(layer))
          fuse(*parts, masks, trials);
      masks.eraseUnread();
    }
  }

  static void fuse(const AttentionLayers &parts, MaskCopies &masks, tile::Trials &trials) {
    LayerOp fused = all_of(parts.layers(), suitsStorage) ? parts.join() : nullptr;
    if (!fused)
      return;
    Attention attention = *Attention::of(fused);
    for (LoadOp mask : attention.masks)
      masks.spread(mask, attention);
    double apart = 0;
    for (LayerOp layer : parts.layers())
      apart += trials.cyclesOf(layer);
    if (attention.suitsStorage() && trials.cyclesOf(fused) < apart)
      parts.erase();
    else
      fused.erase();
  }
};

} // namespace
