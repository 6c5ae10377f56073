// Makes one layer of attention's three, where the cost model finds that faster.

#include "midend/Passes.h"
#include "midend/layers/Fit.h"
#include "midend/layers/HiddenKeys.h"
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
    // Between two layers, a short one would keep the first from hiding the second's set-up.
    bool isGiven = tensor.getBuffer() == Buffer::Inputs;
    ImplicitLocOpBuilder b(mask.getLoc(),
                           isGiven ? *tensor->getBlock()->op_begin<LayerOp>() : layerOf(mask));
    auto copy = cast<TensorOp>(b.clone(*tensor));
    copy.setBuffer(Buffer::Scratch);
    copy.removeBorderAttr();
    copy.removeStateAttr();
    copy.getResult().setType(
        MemRefType::get(sizes.front() * to.strides.front(), getElementTypeOrSelf(tensor)));
    auto layer = LayerOp::create(b, sizes, /*precise=*/false);
    b.setInsertionPointToEnd(layer.getBody());
    Value value = LoadOp::create(b, mask.getType(), from.source, from.offset, strides);
    store = StoreOp::create(b, value, copy, 0, to.strides, sizes.back(), /*shift=*/nullptr);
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

/// Inserts copies of fused attention for so many runs of its queries, each with only the keys that
/// those can see. None if that would leave out no key.
SmallVector<LayerOp> cutAlongMask(LayerOp layer, const Attention &attention,
                                  const HiddenKeys &hidden, int64_t count) {
  int64_t queryDim = attention.query.dims.front(), keyDim = attention.key.dims.front();
  int64_t queries = layer.getSizes()[queryDim], keys = layer.getSizes()[keyDim];
  int64_t length = alignUp(divideUp(queries, count), attention.query.granule),
          granule = attention.key.granule;
  SmallVector<std::array<Section, 2>> sections;
  for (int64_t first = 0; first < queries; first += length) {
    int64_t size = std::min(length, queries - first);
    HiddenKeys::Keys seen = hidden.seenBy(first, size);
    int64_t begin = alignDown(seen.first, granule),
            end = std::min(keys, alignUp(seen.end, granule));
    sections.push_back({{{queryDim, first, size}, {keyDim, begin, end - begin}}});
  }
  if (all_of(sections, [&](const auto &both) { return both[1].size == keys; }))
    return {};
  return map_to_vector(sections, [&](const auto &both) { return pieceOf(layer, both); });
}

/// Replaces a layer by as many pieces as are fastest, if any are faster.
void skipHiddenKeys(LayerOp layer, const Attention &attention, tile::Trials &trials) {
  constexpr int64_t kMostPieces = 16;
  if (attention.query.dims.empty())
    return;
  HiddenKeys hidden(attention);
  SmallVector<LayerOp> best = {layer};
  double least = trials.cyclesOf(layer);
  for (int64_t count = 2; count <= kMostPieces && count <= 2 * std::ssize(best); count *= 2) {
    SmallVector<LayerOp> pieces = cutAlongMask(layer, attention, hidden, count);
    double cycles = 0;
    for (LayerOp piece : pieces)
      cycles += Attention::of(piece) && suitsStorage(piece) ? trials.cyclesOf(piece) : INFINITY;
    if (!pieces.empty() && cycles < least) {
      least = cycles;
      std::swap(best, pieces);
    }
    for (LayerOp loser : pieces)
      if (loser != layer)
        loser.erase();
  }
  if (best.front() != layer)
    layer.erase();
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
      for (LayerOp layer : to_vector(function.getOps<LayerOp>()))
        if (!contractionOf(layer) && fitsKernels(layer) && !fitsCores(layer))
          cutAtReductions(layer);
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
      apart += contractionOf(layer) || fitsCores(layer) ? trials.cyclesOf(layer) : INFINITY;
    if (!attention.suitsStorage() || trials.cyclesOf(fused) >= apart)
      return fused.erase();
    parts.erase();
    skipHiddenKeys(fused, attention, trials);
  }
};

} // namespace
