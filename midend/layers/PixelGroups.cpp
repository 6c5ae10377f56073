// Rewrites a convolution to compute several neighbouring pixels from one wider window.

#include "midend/layers/PixelGroups.h"

#include "midend/layers/Pieces.h"
#include "midend/nn/Constants.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

SmallVector<Origin> sameDims(int64_t rank) {
  return map_to_vector(seq(rank), [](int64_t dim) { return Origin{dim}; });
}

LayerOp copyOf(LayerOp layer, ArrayRef<int64_t> sizes, ArrayRef<Origin> origins) {
  OpBuilder builder(layer);
  auto copy = LayerOp::create(builder, layer.getLoc(), sizes, layer.getPrecise());
  IRMapping values;
  cloneInto(copy, layer, origins, values, /*withStore=*/true);
  return copy;
}

/// Calls `visit` with the offsets of each pair of elements that two views of one shape have.
void forEachPair(const View &lhs, const View &rhs, function_ref<void(int64_t, int64_t)> visit) {
  std::vector<int64_t> offsets;
  lhs.forEachOffset([&](int64_t offset) { offsets.push_back(offset); });
  auto next = offsets.begin();
  rhs.forEachOffset([&](int64_t offset) { visit(*next++, offset); });
}

} // namespace

std::optional<SlidingWindows> SlidingWindows::of(LayerOp layer) {
  std::optional<Roles> roles = contractionOf(layer) ? assignRoles(layer) : std::nullopt;
  if (!roles || !tensorOf(roles->a) || tensorOf(roles->b) || roles->m.dims.empty() ||
      roles->n.dims.size() != 1)
    return std::nullopt;
  SlidingWindows windows(layer);
  windows.pixelDim = roles->m.dims.back();
  windows.filterDim = roles->n.dims.front();
  Shape strides = viewOf(roles->a).strides;
  for (int64_t dim : toDims(roles->streamed & accessDims(roles->a) & accessDims(roles->b))) {
    int64_t step = strides[windows.pixelDim] / strides[dim];
    if (step * strides[dim] == strides[windows.pixelDim] && step < windows.sizes[dim]) {
      windows.windowDim = dim;
      windows.windowStep = step;
      return windows;
    }
  }
  return std::nullopt;
}

/// A result's pixels may have a gap between them, to start on words. Filters of zeros close it.
int64_t SlidingWindows::spacedFilters() const {
  StoreOp store = LayerOp(layer).getStore();
  int64_t spaced =
      alignUp(filters(), xdna::kWordBytes / elementBytes(tensorOf(store).getStorage()));
  bool haveGaps = all_of(accessesOf(layer), [&](Operation *access) {
    return !includes(accessDims(access), dimBit(pixelDim) | dimBit(filterDim)) ||
           (tensorOf(access) && viewOf(access).strides[pixelDim] == spaced);
  });
  return haveGaps && int64_t(store.getSpill()) == filters() ? spaced : filters();
}

/// Gives a load in the grouped layer a constant of its own, in which each pixel's copy lies one
/// step further along the window.
void SlidingWindows::copyForEachPixel(LoadOp load) const {
  View from = viewOf(load);
  int64_t memberDim = std::ssize(sizes);
  Shape order = toDims(accessDims(load) & ~dimBit(filterDim));
  order.insert(order.begin(), {memberDim, filterDim});
  View to = View::dense(from.shape, order);
  nn::ConstantData data = *nn::ConstantData::of(from.source);
  auto type = data.type().clone(to.end());
  int64_t width = type.getElementTypeBitWidth() / 8;

  OpBuilder builder(load->getParentOp());
  load.setOffset(0);
  load.setStrides(to.strides);
  for (int64_t dim : seq(memberDim))
    from.shape[dim] = to.shape[dim] = to.strides[dim] == 0 ? 1 : sizes[dim];
  to.strides[memberDim] += windowStep * to.strides[windowDim];
  std::vector<char> bytes(type.getNumElements() * width);
  forEachPair(from, to, [&](int64_t source, int64_t target) {
    copy(data.bytes().slice(data.isSplat() ? 0 : source * width, width), &bytes[target * width]);
  });
  load.getSourceMutable().set(
      arith::ConstantOp::create(builder, load.getLoc(), nn::makeElements(type, std::move(bytes))));
}

/// The pixel's place in its group is a new last dimension.
LayerOp SlidingWindows::wholeGroups(int64_t pixels) const {
  Shape grouped = sizes;
  grouped[pixelDim] /= pixels;
  grouped[filterDim] = spacedFilters();
  grouped[windowDim] += (pixels - 1) * windowStep;
  grouped.push_back(pixels);
  SmallVector<Origin> origins = sameDims(std::ssize(sizes));
  origins[pixelDim].steps = pixels;
  origins.push_back({pixelDim});

  LayerOp copy = copyOf(layer, grouped, origins);
  for (LoadOp load : copy.getOps<LoadOp>()) {
    DimSet dims = accessDims(load);
    if (tensorOf(load) && contains(dims, windowDim)) {
      Shape sharedByGroup(load.getStrides());
      sharedByGroup.back() = 0;
      load.setStrides(sharedByGroup);
    } else if (!tensorOf(load) && contains(dims, filterDim) && !contains(dims, pixelDim)) {
      copyForEachPixel(load);
    }
  }
  return simplify(copy);
}

SmallVector<LayerOp, 2> SlidingWindows::group(int64_t pixels) const {
  SmallVector<LayerOp, 2> layers = {wholeGroups(pixels)};
  if (int64_t rest = pixelsInRow() % pixels; rest != 0)
    layers.push_back(pieceOf(layer, Section{pixelDim, pixelsInRow() - rest, rest}));
  if (all_of(layers, suitsStorage))
    return layers;
  for_each(layers, eraseWithConstants);
  return {};
}

void array::eraseWithConstants(LayerOp layer) {
  SetVector<Operation *> constants;
  for (LoadOp load : layer.getOps<LoadOp>())
    if (!tensorOf(load))
      constants.insert(load.getSource().getDefiningOp());
  layer.erase();
  for (Operation *constant : constants)
    if (constant->use_empty())
      constant->erase();
}
