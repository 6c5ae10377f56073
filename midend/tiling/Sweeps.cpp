// The sequences of words that DMA engines walk to move a tile.

#include "midend/tiling/Sweeps.h"

#include "xdna/array/Costs.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using xdna::kWordBytes;

Sweep Sweep::linear(int64_t offset, int64_t words) {
  Sweep sweep{offset};
  sweep.repeat(words, 1);
  return sweep;
}

void Sweep::repeat(int64_t count, int64_t step) {
  if (count == 1)
    return;
  if (!walks.empty() && walks.back().count * walks.back().step == step)
    walks.back().count *= count;
  else
    walks.push_back({count, step});
}

int64_t Sweep::words() const {
  int64_t product = 1;
  for (Walk walk : walks)
    product *= walk.count;
  return product;
}

int64_t Sweep::end() const {
  int64_t last = offset;
  for (Walk walk : walks)
    last += (walk.count - 1) * walk.step;
  return last + 1;
}

std::optional<Sweep> Sweep::fitTo(xdna::TileKind kind) const {
  const xdna::TileLimits &limits = xdna::limits(kind);
  Sweep fitted{offset};
  for (auto [index, original] : enumerate(walks)) {
    Walk walk = original;
    // Only the outermost walk may be of any length. A longer one inside is split by a factor.
    while (index + 1 < walks.size() && walk.count > limits.maxDimensionSize) {
      int64_t factor = limits.maxDimensionSize;
      while (walk.count % factor != 0)
        --factor;
      if (factor == 1)
        return std::nullopt;
      fitted.walks.push_back({factor, walk.step});
      walk = {walk.count / factor, walk.step * factor};
    }
    fitted.walks.push_back(walk);
  }
  auto stepFits = [&](Walk walk) { return fitsStep(kind, walk.step); };
  if (std::ssize(fitted.walks) > limits.dimensions || !all_of(fitted.walks, stepFits) ||
      words() > limits.maxLengthWords)
    return std::nullopt;
  return fitted;
}

DenseI64ArrayAttr Sweep::toAttribute(MLIRContext *context) const {
  if (isLinear())
    return nullptr;
  SmallVector<int64_t, 8> pairs;
  for (Walk walk : walks)
    pairs.append({walk.count, walk.step});
  return DenseI64ArrayAttr::get(context, pairs);
}

bool array::fitsStep(xdna::TileKind kind, int64_t words) {
  // A shim can encode one step more, but is eight times slower with it.
  int64_t most = kind == xdna::TileKind::Shim ? xdna::Costs::kDramLargeStepWords - 1
                                              : xdna::limits(kind).maxStepWords;
  return words >= 1 && words <= most;
}

TileTraffic::TileTraffic(const Slot &slot, ArrayRef<int64_t> tile)
    : slot(slot), tile(tile), perWord(kWordBytes / elementBytes(slot.storage)) {
  for (const Axis &axis : reverse(slot.axes)) {
    for (int64_t dim : reverse(axis.dims))
      spans.push_back({dim, tile[dim]});
    if (spans.empty())
      spans.push_back({-1, 1});
  }
  if (slot.format == Slot::Format::Blocks) {
    spans.front().count = alignUp(spans.front().count, kernel::kBlockSide);
    return;
  }
  int64_t lanes = spans.front().dim;
  stable_sort(spans, [&](Span lhs, Span rhs) {
    return slot.view.strides[lhs.dim] < slot.view.strides[rhs.dim];
  });
  // A row that is too long for a dimension of the core's descriptor must join the next one.
  Span &first = spans.front();
  bool isLong = divideUp(first.count, perWord) > xdna::kCoreTileLimits.maxDimensionSize &&
                any_of(drop_begin(spans), [](Span span) { return span.count > 1; });
  if (first.dim == lanes && isLong)
    first.count = slot.axes.back().padded(tile);
}

int64_t TileTraffic::unitsOf(size_t span, int64_t elements) const {
  return span == 0 ? divideUp(elements, perWord) : elements;
}

int64_t TileTraffic::keptElements(const Span &span, ArrayRef<int64_t> origin) const {
  if (slot.kind != Slot::Kind::Result)
    return span.count;
  return span.dim < 0 ? 1 : std::min(tile[span.dim], slot.view.shape[span.dim] - origin[span.dim]);
}

int64_t TileTraffic::streamWords() const {
  int64_t words = 1;
  for (auto [index, span] : enumerate(spans))
    words *= unitsOf(index, span.count);
  return words;
}

Sweep TileTraffic::inCore() const {
  Sweep sweep;
  if (slot.format == Slot::Format::Blocks) {
    int64_t rowWords = kernel::kBlockSide / perWord;
    sweep.repeat(rowWords, 1);
    sweep.repeat(divideUp(slot.axes[1].extent(tile), kernel::kBlockSide),
                 slot.blockStrides(tile)[1] / kWordBytes);
    sweep.repeat(slot.axes[0].extent(tile), rowWords);
    return sweep;
  }
  for (auto [index, span] : enumerate(spans))
    sweep.repeat(unitsOf(index, span.count), divideUp(slot.rowStride(span.dim, tile), kWordBytes));
  return sweep;
}

Sweep TileTraffic::inDram(ArrayRef<int64_t> origin) const {
  int64_t start = slot.view.offset;
  for (auto [index, stride] : zip_equal(origin, slot.view.strides))
    start += index * stride;
  Sweep sweep{start / perWord};
  for (auto [index, span] : enumerate(spans))
    sweep.repeat(unitsOf(index, keptElements(span, origin)),
                 span.dim < 0 ? 1 : divideUp(slot.view.strides[span.dim], perWord));
  return sweep;
}

Sweep TileTraffic::keptWords(ArrayRef<int64_t> origin) const {
  Sweep sweep;
  int64_t step = 1;
  for (auto [index, span] : enumerate(spans)) {
    sweep.repeat(unitsOf(index, keptElements(span, origin)), step);
    step *= unitsOf(index, span.count);
  }
  return sweep;
}

int64_t array::streamWordsOf(const Slot &slot, ArrayRef<int64_t> tile) {
  // The compiler lays a constant out as the core wants it.
  return slot.kind == Slot::Kind::Constant ? slot.bytes(tile) / kWordBytes
                                           : TileTraffic(slot, tile).streamWords();
}
