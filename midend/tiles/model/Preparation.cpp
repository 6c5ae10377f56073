// The transfers of a tile.fetch or a tile.surround, which fill shards before their nest loads them.

#include "midend/tiles/model/Preparation.h"

#include "midend/array/Fabric.h"

using namespace mlir;

namespace deploy::tile {
namespace {

/// A memory tile sees its neighbours' memories just below and above its own.
constexpr int64_t kNeighbourWords = xdna::kMemoryTileLimits.memoryBytes / xdna::kWordBytes;

int64_t wordsOf(int64_t elements, ShardsType shards) {
  return elements * elementBytes(shards.getStorage()) / xdna::kWordBytes;
}

/// The rows of an image and of its shards. Row 0 of the image is its first that is no border.
struct Rows {
  explicit Rows(SurroundOp op)
      : run(wordsOf(int64_t(op.getRun()), op.getShards().getType())),
        gap(wordsOf(int64_t(op.getGap()), op.getShards().getType())), above(int64_t(op.getAbove())),
        below(int64_t(op.getBelow())), overlap(int64_t(op.getOverlap())) {
    auto nest = op->getParentOfType<NestOp>();
    stripes = int(nest.getSizes()[nest.getStripesAttr().getAcross()]);
    own = (op.getShards().getType().getBytes() / xdna::kWordBytes - gap) / (run + gap) - above -
          below;
  }

  /// The first row that a column stores, and one past the image's last.
  int64_t startOf(int column) const { return column * own - (column + 1 == stripes ? overlap : 0); }
  int64_t end() const { return stripes * own - overlap; }

  /// Some rows of the image in a column's shard, without their gaps.
  Sweep inShard(int column, int64_t first, int64_t count) const {
    Sweep sweep = Sweep::linear(gap + (above + first - startOf(column)) * (run + gap), run);
    sweep.repeat(count, run + gap);
    return sweep;
  }

  int64_t run, gap, above, below, overlap, own = 0;
  int stripes = 0;
};

Preparation::Fill bordersOf(const Rows &rows, int column) {
  Preparation::Fill fill;
  int64_t first = rows.startOf(column) - rows.above, count = rows.above + rows.own + rows.below;
  if (rows.gap > 0)
    fill.targets.emplace_back(Sweep::linear(0, rows.gap)).repeat(count + 1, rows.run + rows.gap);
  if (first < 0)
    fill.targets.push_back(rows.inShard(column, first, -first));
  if (first + count > rows.end())
    fill.targets.push_back(rows.inShard(column, rows.end(), first + count - rows.end()));
  int64_t words = 0;
  for (const Sweep &target : fill.targets)
    words += target.words();
  fill.source = Sweep::linear(0, words);
  return fill;
}

/// Two sweeps that differ only in their place take one descriptor.
void append(SmallVectorImpl<Sweep> &sweeps, const Sweep &next) {
  if (!sweeps.empty() && sweeps.back().walks == next.walks) {
    Sweep both = sweeps.back();
    both.repeat(2, next.offset - both.offset);
    if (both.fitTo(xdna::TileKind::Memory))
      return void(sweeps.back() = both);
  }
  sweeps.push_back(next);
}

Preparation::Copies halosOf(const Rows &rows, int column) {
  Preparation::Copies copies{column};
  auto copy = [&](int from, int to, int64_t first, int64_t count) {
    if (std::max(from, to) >= rows.stripes || count <= 0)
      return;
    for (auto [sweeps, tile] : {std::pair(&copies.sources, from), std::pair(&copies.targets, to)}) {
      Sweep sweep = rows.inShard(tile, first, count);
      sweep.offset += (tile - column) * kNeighbourWords;
      append(*sweeps, sweep);
    }
  };
  for (int to : {column, column + 1})
    copy(to - 1, to, rows.startOf(to) - rows.above, rows.above);
  for (int to : {column - 1, column}) {
    int64_t first = rows.startOf(to) + rows.own;
    copy(to + 1, to, first, std::min(rows.below, rows.end() - first));
  }
  return copies;
}

} // namespace

Preparation Preparation::of(FetchOp op) {
  Preparation preparation{op.getShards(), op.getTensor(), op.getAfter(), /*fillsWithResults=*/true};
  ShardsType type = op.getShards().getType();
  int64_t words = wordsOf(type.getElements(), type);
  for (int64_t start : op.getStarts())
    preparation.fills.push_back(
        {Sweep::linear(wordsOf(start, type), words), {Sweep::linear(0, words)}});
  return preparation;
}

Preparation Preparation::of(SurroundOp op) {
  Preparation preparation{op.getShards(), op.getBorder(), op.getAfter()};
  Rows rows(op);
  for (int column : seq(rows.stripes)) {
    preparation.fills.push_back(bordersOf(rows, column));
    if (Copies copies = fabric::copiesHalos(column) ? halosOf(rows, column) : Copies();
        !copies.sources.empty())
      preparation.copies.push_back(std::move(copies));
  }
  return preparation;
}

} // namespace deploy::tile
