// The sequences of words that DMA engines walk to move a tile.

#include "midend/tiles/model/TileWalk.h"

#include "midend/kernel/Panels.h"

using namespace mlir;

namespace deploy::tile {

using xdna::kWordBytes;

TileWalk::TileWalk(const TiledNest &nest, const Action &copy)
    : nest(nest), flow(nest.flow), copy(copy), layout(nest.flow.layoutOf(copy)),
      tile(nest.tiling.tile), perWord(kWordBytes / elementBytes(layout.storage)) {
  if (copy.isCoded)
    return;
  for (const Axis &axis : reverse(layout.axes)) {
    for (int64_t dim : reverse(axis.dims))
      spans.push_back({dim, axis.extentOf(dim, tile), axis.windowOn(dim).stride});
    if (spans.empty())
      spans.push_back({-1, 1});
  }
  if (layout.encoding == Encoding::Blocks) {
    spans.front().count = alignUp(spans.front().count, kernel::kBlockSide);
    return;
  }
  int64_t lanes = spans.front().dim;
  stable_sort(spans, [&](Span lhs, Span rhs) { return pitchOf(lhs) < pitchOf(rhs); });
  // A row that is too long for a dimension of the core's descriptor must join the next one.
  Span &first = spans.front();
  bool isLong = divideUp(first.count, perWord) > xdna::kCoreTileLimits.maxDimensionSize &&
                any_of(drop_begin(spans), [](Span span) { return span.count > 1; });
  if (first.dim == lanes && isLong)
    first.count = layout.axes.back().padded(tile);
}

int64_t TileWalk::unitsOf(size_t span, int64_t elements) const {
  return span == 0 ? divideUp(elements, perWord) : elements;
}

int64_t TileWalk::keptElements(const Span &span, ArrayRef<int64_t> origin) const {
  if (!copy.isStore())
    return span.count;
  if (span.dim < 0)
    return 1;
  return std::min(tile[span.dim], flow.endOf(copy, span.dim, origin) - origin[span.dim]);
}

int64_t wordsIntoCodes(const TiledNest &nest, const Action &load, int64_t element) {
  ArrayRef<int64_t> shape = cast<mlir::ShapedType>(load.tensor.getType()).getShape();
  int64_t units = element % shape[1] / kernel::kUnitDepth * divideUp(shape[0], kernel::kBlockSide) +
                  element / shape[1] / kernel::kBlockSide;
  return units * nest.flow.layoutOf(load).codes.unitBytes() / kWordBytes;
}

Sweep TileWalk::inCodes(ArrayRef<int64_t> origin) const {
  auto wordsTo = [&](int64_t element) { return wordsIntoCodes(nest, copy, element); };
  ArrayRef<int64_t> rows = layout.axes[0].dims;
  Sweep sweep = Sweep::linear(wordsTo(flow.elementAt(copy, origin)),
                              divideUp(tile[rows.back()], kernel::kBlockSide) *
                                  layout.codes.unitBytes() / kWordBytes);
  for (int64_t outer : reverse(rows.drop_back()))
    sweep.repeat(tile[outer], wordsTo(copy.indexing.strides[outer]));
  sweep.repeat(layout.grid(tile)[1] / kernel::kMatmulKGranule, wordsTo(kernel::kUnitDepth));
  return sweep;
}

int64_t TileWalk::streamWords() const {
  if (copy.isCoded)
    return layout.bytes(tile) / layout.codes.pitchBytes() * layout.codes.unitBytes() / kWordBytes;
  int64_t words = 1;
  for (auto [index, span] : enumerate(spans))
    words *= unitsOf(index, span.count);
  return words;
}

bool TileWalk::isExact() const {
  const Span &first = spans.front();
  bool isPadded = first.dim == (layout.lanes().dims.empty() ? -1 : layout.lanes().dims.back()) &&
                  first.count != (first.dim < 0 ? 1 : tile[first.dim]);
  return first.count % perWord == 0 && !isPadded;
}

Sweep TileWalk::inCore() const {
  Sweep sweep;
  if (copy.isCoded) {
    sweep.repeat(layout.codes.unitBytes() / kWordBytes, 1);
    sweep.repeat(layout.bytes(tile) / layout.codes.pitchBytes(),
                 layout.codes.pitchBytes() / kWordBytes);
    return sweep;
  }
  if (layout.encoding == Encoding::Blocks) {
    int64_t rowWords = kernel::kBlockSide / perWord;
    sweep.repeat(rowWords, 1);
    sweep.repeat(divideUp(layout.axes[1].extent(tile), kernel::kBlockSide),
                 layout.blockStrides(tile)[1] / kWordBytes);
    sweep.repeat(layout.axes[0].extent(tile), rowWords);
    return sweep;
  }
  for (auto [index, span] : enumerate(spans))
    sweep.repeat(unitsOf(index, span.count),
                 divideUp(layout.rowStride(span.dim, tile) / span.stride, kWordBytes));
  return sweep;
}

Sweep TileWalk::inTensor(ArrayRef<int64_t> origin) const {
  if (copy.isCoded)
    return inCodes(origin);
  Sweep sweep{flow.elementAt(copy, origin) / perWord};
  for (auto [index, span] : enumerate(spans))
    sweep.repeat(unitsOf(index, keptElements(span, origin)),
                 span.dim < 0 ? 1 : divideUp(pitchOf(span), perWord));
  return sweep;
}

Sweep TileWalk::keptWords(ArrayRef<int64_t> origin) const {
  Sweep sweep;
  int64_t step = 1;
  for (auto [index, span] : enumerate(spans)) {
    sweep.repeat(unitsOf(index, keptElements(span, origin)), step);
    step *= unitsOf(index, span.count);
  }
  return sweep;
}

int64_t streamWordsOf(const TiledNest &nest, const Action &copy) {
  return copy.isLaidOut() ? nest.flow.layoutOf(copy).bytes(nest.tiling.tile) / kWordBytes
                          : TileWalk(nest, copy).streamWords();
}

} // namespace deploy::tile
