// Finds the sliding windows of a convolution or a pool, which the cores can form from a patch.

#include "midend/layers/Windows.h"

#include "midend/layers/Cuts.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// Beyond this a patch would hold more pixels that a tile skips than it saves.
constexpr int64_t kLongestStep = 4;
/// A patch of a wider window, or a product's weights for a higher one, would crowd a core.
constexpr int64_t kWidestWindow = 32, kHighestProductWindow = 7;

std::optional<Window> windowAlong(const View &view, int64_t dim, int64_t tap) {
  int64_t pitch = std::gcd(view.strides[dim], view.strides[tap]);
  if (view.strides[dim] == 0 || view.strides[tap] == 0)
    return std::nullopt;
  Window window{tap, view.strides[dim] / pitch, view.strides[tap] / pitch};
  bool leavesGaps = window.stride > (view.shape[tap] - 1) * window.dilation + 1;
  if (leavesGaps || std::max(window.stride, window.dilation) > kLongestStep)
    return std::nullopt;
  return window;
}

/// The one load that varies along the taps and over the image. Any other that varies along the taps
/// holds weights.
LoadOp findPixels(LayerOp layer, DimSet taps, int64_t lanes) {
  SmallVector<LoadOp> found(make_filter_range(layer.getOps<LoadOp>(), [&](LoadOp load) {
    return (accessDims(load) & taps) != 0 && !includes(taps | dimBit(lanes), accessDims(load));
  }));
  return found.size() == 1 && tensorOf(found[0]) &&
                 includes(accessDims(found[0]), taps | dimBit(lanes))
             ? found[0]
             : nullptr;
}

} // namespace

std::optional<RowWindows> RowWindows::of(LayerOp layer, const Roles &roles) {
  if (roles.kind != Roles::Kind::Rows || roles.streamed == 0 || std::popcount(roles.streamed) > 2 ||
      contains(roles.streamed, roles.rowDims.back()))
    return std::nullopt;
  int64_t lanes = roles.rowDims.back();
  RowWindows found{findPixels(layer, roles.streamed, lanes)};
  auto keepsTaps = [&](const Cut &cut) {
    return (cut.dims & roles.streamed) != 0 && !cut.root.getDefiningOp<ReduceOp>();
  };
  if (!found.pixels || any_of(cutBody(layer, roles), keepsTaps))
    return std::nullopt;

  View view = viewOf(found.pixels);
  Shape dims = toDims(accessDims(found.pixels) & ~dimBit(lanes));
  stable_sort(dims,
              [&](int64_t lhs, int64_t rhs) { return view.strides[lhs] < view.strides[rhs]; });
  Shape free(make_filter_range(dims, [&](int64_t dim) { return !contains(roles.streamed, dim); }));
  erase_if(dims, [&](int64_t dim) { return !contains(roles.streamed, dim); });
  for (auto [index, tap] : enumerate(dims)) {
    auto *dim = find_if(free, [&](int64_t other) { return windowAlong(view, other, tap); });
    if (dim == free.end() || view.shape[dims.front()] > kWidestWindow)
      return std::nullopt;
    found.dims[1 - index] = *dim;
    found.windows[1 - index] = *windowAlong(view, *dim, tap);
    free.erase(dim);
  }
  if (found.dims[0] < 0 && !free.empty())
    found.dims[0] = free.front();
  return found;
}

std::optional<Window> array::productWindowOf(LayerOp layer, const Roles &roles) {
  if (roles.kind != Roles::Kind::Product || !tensorOf(roles.a) || tensorOf(roles.b) ||
      roles.m.dims.size() != 2 || layer.getSizes()[roles.m.dims[1]] < roles.m.granule ||
      roles.k.dims.empty() || roles.innerDim(roles.a) != roles.k.dims.front())
    return std::nullopt;
  View view = viewOf(roles.a);
  for (int64_t tap : toDims(roles.streamed & accessDims(roles.b) & ~roles.k.dimSet()))
    if (std::optional<Window> window = windowAlong(view, roles.m.dims[0], tap);
        window && window->stride < view.shape[tap] && view.shape[tap] <= kHighestProductWindow)
      return window;
  return std::nullopt;
}
