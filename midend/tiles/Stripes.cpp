// How a copy walks its tensor, as far as that decides whether the tensor can be cut into stripes.

#include "midend/tiles/Stripes.h"

#include "midend/kernel/Panels.h"

using namespace mlir;

namespace deploy::tile {

std::optional<OuterWalk> OuterWalk::of(const Dataflow &flow, const Action &copy) {
  const Shape &strides = copy.indexing.strides;
  const Layout &layout = flow.layoutOf(copy);
  Shape dims = toDims(copy.indexing.dims() & ~flow.reducedDims());
  if (dims.empty() || copy.scalar || flow.countedDim >= 0 || layout.lanes().dims.empty())
    return std::nullopt;
  int64_t lanes = flow.sizes[layout.lanes().dims.back()];
  if ((copy.isStore() && lanes * elementBytes(layout.storage) % xdna::kWordBytes != 0) ||
      (layout.encoding != Encoding::Rows && lanes < kernel::kBlockSide))
    return std::nullopt;
  int64_t dim = std::ranges::max(dims, {}, [&](int64_t each) { return strides[each]; });
  OuterWalk walk{dim, flow.sizes[dim], strides[dim], copy.indexing.offset, copy.indexing.offset + 1,
                 1,   copy.isStore()};
  for (int64_t other : toDims(copy.indexing.dims() & ~dimBit(dim))) {
    walk.end += (flow.sizes[other] - 1) * strides[other];
    walk.points *= flow.sizes[other];
  }
  return walk;
}

std::optional<Halo> Halo::of(ArrayRef<OuterWalk> walks, kernel::Storage storage) {
  SmallVector<OuterWalk> stores = filter_to_vector(walks, std::mem_fn(&OuterWalk::isStore));
  if (stores.empty())
    return std::nullopt;
  int64_t row = stores.front().stride, begin = INT64_MAX, end = 0, points = 0;
  for (const OuterWalk &store : stores) {
    std::tie(begin, end) = std::pair(std::min(begin, store.begin), std::max(end, store.end));
    points += store.stride == row ? store.points : 0;
  }
  Halo halo{.run = end - begin,
            .gap = row - points,
            .above = begin / row,
            .shift = row - points - begin % row};
  for (const OuterWalk &walk : walks) {
    if (walk.stride % row != 0 || walk.size * walk.stride != stores.front().size * row)
      return std::nullopt;
    halo.below = std::max(halo.below, divideUp(walk.end, row) - walk.stride / row - halo.above);
  }
  auto isWords = [&](int64_t elements) {
    return elements * elementBytes(storage) % xdna::kWordBytes == 0;
  };
  // A descriptor must be able to walk the runs, and the gaps.
  auto canWalk = [&](int64_t elements) {
    Sweep sweep = Sweep::linear(0, elements * elementBytes(storage) / xdna::kWordBytes);
    sweep.repeat(2, row);
    return isWords(elements) && sweep.fitTo(xdna::TileKind::Memory);
  };
  return points == halo.run && halo.shift >= 0 && isWords(halo.shift) && canWalk(halo.run) &&
                 canWalk(halo.gap)
             ? std::optional(halo)
             : std::nullopt;
}

} // namespace deploy::tile
