// What passes through one DMA channel for a nest, as loops of moves.
//
// A loop's steps differ only in where they are, except for the last: there a tile may be cut short,
// a core may repeat its neighbour's, or a guard may open. Only such a step is split from its loop.

#include "midend/tiles/model/Traffic.h"

#include "midend/array/Fabric.h"
#include "midend/nn/Constants.h"
#include "midend/tiles/model/CostModel.h"

using namespace mlir;

namespace deploy::tile {

using xdna::kWordBytes;
using xdna::TileKind;

int64_t Transfer::words() const {
  int64_t once = wordsIn(body);
  for (const Move &move : chain)
    once += move.sweep.words();
  return once * period * repeats * count;
}

int64_t wordsIn(const Traffic &traffic) {
  int64_t words = 0;
  for (const Transfer &transfer : traffic)
    words += transfer.words();
  return words;
}

int64_t ticksBefore(const Traffic &traffic, int64_t word) {
  for (const Transfer &transfer : traffic) {
    int64_t words = transfer.words(), once = words / transfer.count;
    if (word >= words)
      word -= words;
    else if (transfer.isLoop())
      return word / once * transfer.ticks + ticksBefore(transfer.body, word % once);
    else
      return transfer.ticks;
  }
  return INT64_MAX;
}

//===------------------------------------------------------------------------------------------===//
// Constants
//===------------------------------------------------------------------------------------------===//

namespace {

/// A load of a constant, and the loops along which its tiles differ, outermost first.
struct Path {
  int action;
  Shape dims;
};

/// A uniform constant has the same tile in every step, but for one that a reduction cuts short, if
/// that needs zeros. A small one is laid out as any other, which lets its stream stay one sweep.
DimSet differingDims(const TiledNest &nest, const Action &load) {
  constexpr int64_t kLargeElements = 1 << 16;
  nn::ConstantData data = *nn::ConstantData::of(load.tensor);
  if (!data.isSplat() || data.type().getNumElements() <= kLargeElements)
    return load.dims;
  // An operand that the cores pack has zeros past its end. The other then needs none, and a panel
  // without any is the same at every depth.
  auto packs = [](const Action &call) {
    return call.isCall() && call.site.result().isPanel() && !call.site.operands.front().isPanel();
  };
  const Layout &layout = nest.flow.layoutOf(load);
  if (layout.isPanel() &&
      layout.lanes().extent(nest.tiling.tile) == layout.lanes().padded(nest.tiling.tile) &&
      any_of(nest.flow.actions, packs))
    return 0;
  DimSet uneven = 0;
  for (int64_t dim : toDims(load.dims & nest.flow.streamed))
    uneven |= nest.flow.sizes[dim] % nest.tiling.tile[dim] != 0 ? dimBit(dim) : 0;
  return uneven;
}

/// Lays out paths that agree on their first `depth` loops, and returns the words of one step.
int64_t layOut(ConstantLayout &layout, const TiledNest &nest, SmallVector<Path> paths, size_t depth,
               int64_t start) {
  int64_t end = start;
  while (!paths.empty()) {
    const Action &load = nest.flow.actions[paths.front().action];
    if (paths.front().dims.size() == depth) {
      layout.places[paths.front().action].start = end;
      end += streamWordsOf(nest, load) * nest.slicesOf(load);
      paths.erase(paths.begin());
      continue;
    }
    int64_t dim = paths.front().dims[depth];
    auto *rest = std::stable_partition(paths.begin(), paths.end(), [&](const Path &path) {
      return path.dims.size() > depth && path.dims[depth] == dim;
    });
    int64_t step = layOut(layout, nest, {paths.begin(), rest}, depth + 1, end);
    for (const Path &path : make_range(paths.begin(), rest))
      layout.places[path.action].steps[dim] = step;
    end += step * nest.steps[dim];
    paths.erase(paths.begin(), rest);
  }
  return end - start;
}

} // namespace

ConstantLayout::ConstantLayout(const TiledNest &nest, Port port) {
  SmallVector<Path> paths;
  Shape open;
  for (const Item &item : nest.program) {
    if (item.kind == Item::Kind::Loop)
      open.push_back(item.subject);
    if (item.kind == Item::Kind::End)
      open.pop_back();
    if (item.kind != Item::Kind::Action)
      continue;
    const Action &load = nest.flow.actions[item.subject];
    if (!load.isLaidOut() || nest.portOf(load) != port)
      continue;
    DimSet dims = differingDims(nest, load);
    paths.push_back({item.subject,
                     Shape(make_filter_range(open, [&](int64_t d) { return contains(dims, d); }))});
    places[item.subject].steps.resize(nest.steps.size());
  }
  // A bias follows its weights even where its load comes first, so that a model's shapes agree.
  stable_sort(paths, [&](const Path &lhs, const Path &rhs) {
    return nest.flow.actions[lhs.action].isEpilogue < nest.flow.actions[rhs.action].isEpilogue;
  });
  words = layOut(*this, nest, std::move(paths), 0, 0);
}

//===------------------------------------------------------------------------------------------===//
// Walking the program
//===------------------------------------------------------------------------------------------===//

namespace {

class Walker {
public:
  /// Appends what one copy moves at the walker's step.
  using Visit = function_ref<void(Walker &, Traffic &, int action)>;

  Walker(const TiledNest &nest, Port port, int64_t index, DimSet skipped, Visit visit)
      : nest(nest), port(port), index(index), skipped(skipped), visit(visit),
        step(nest.steps.size(), 0) {}

  Traffic run(Stretch stretch) {
    Traffic traffic;
    walk(traffic, stretch.begin, stretch.end, ticksIn(0, stretch.begin), stretch.count);
    return traffic;
  }

  Shape originOf(int64_t slice) const {
    return port == Port::Row ? nest.origin(step, index, 0) : nest.origin(step, slice, index);
  }
  /// A move that stays where it is.
  Move fixed(Sweep sweep) const { return {nullptr, std::move(sweep), Shape(open.size(), 0)}; }
  Move inTensor(const Action &copy, int64_t slice) const;
  Move inConstants(const Action &load, int64_t start, ArrayRef<int64_t> steps) const;
  /// Appends moves, as few transfers as their spacing allows and as many as descriptors need.
  void append(Traffic &traffic, ArrayRef<Move> moves, TileKind kind) const;
  void appendChain(Traffic &traffic, ArrayRef<Move> chain) const {
    traffic.push_back({.chain = llvm::to_vector<1>(chain), .ticks = now});
  }

private:
  bool isOnPort(const Item &item) const {
    return item.kind == Item::Kind::Action && !nest.flow.actions[item.subject].isCall() &&
           nest.portOf(nest.flow.actions[item.subject]) == port;
  }
  int64_t ticksIn(int begin, int end) const;
  bool isLastStepUnlike(int loop) const;
  void walk(Traffic &traffic, int begin, int end, int64_t ticks, ScalarOp count = nullptr);
  void appendSplit(Traffic &traffic, Move move, TileKind kind) const;

  const TiledNest &nest;
  Port port;
  int64_t index;
  DimSet skipped;
  Visit visit;
  Shape step;
  /// The dimensions of the loops that the traffic has around this place.
  Shape open;
  int64_t now = 0;
};

int64_t Walker::ticksIn(int begin, int end) const {
  int64_t ticks = 0;
  for (int at = begin; at < end; ++at) {
    const Item &item = nest.program[at];
    if (item.kind == Item::Kind::Loop)
      ticks +=
          nest.steps[item.subject] * ticksIn(std::exchange(at, item.partner) + 1, item.partner);
    else
      ++ticks;
  }
  return ticks;
}

bool Walker::isLastStepUnlike(int loop) const {
  int64_t dim = nest.program[loop].subject;
  const Tiling &tiling = nest.tiling;
  int64_t last = nest.steps[dim] - 1;
  if (dim == tiling.columnDim)
    last = last * tiling.columns + index;
  if (dim == tiling.rowDim)
    last = last * tiling.rows + (port == Port::Row ? index : tiling.rows - 1);
  // A load reads past the edge, and differs only if its whole tile lies there.
  bool staysWithin = port == Port::Output || nest.flow.keepsTilesWhole(dim);
  int64_t reach = last * tiling.tile[dim] + (staysWithin ? tiling.tile[dim] : 1);
  return any_of(ArrayRef(nest.program).slice(loop, nest.program[loop].partner - loop),
                [&](const Item &item) {
                  if (!isOnPort(item))
                    return false;
                  const Action &copy = nest.flow.actions[item.subject];
                  int64_t end = copy.isStore() ? nest.flow.endOf(copy, dim, originOf(0))
                                               : nest.flow.sizes[dim];
                  return contains(item.onlyInLast, dim) ||
                         (reach > end && contains(copy.dims, dim) && !copy.isLaidOut());
                });
}

void Walker::walk(Traffic &traffic, int begin, int end, int64_t ticks, ScalarOp count) {
  for (int at = begin; at < end; ++at) {
    const Item &item = nest.program[at];
    bool runs = all_of(toDims(item.onlyInLast),
                       [&](int64_t dim) { return step[dim] + 1 == nest.steps[dim]; });
    if (item.kind != Item::Kind::Loop) {
      now = ticks++;
      if (runs && isOnPort(item))
        visit(*this, traffic, item.subject);
      continue;
    }
    int64_t dim = item.subject, each = ticksIn(at + 1, item.partner);
    int64_t steps = contains(skipped, dim) ? 1 : nest.steps[dim];
    int64_t alike = steps > 1 && isLastStepUnlike(at) ? steps - 1 : steps;
    if (runs && alike == 1) {
      walk(traffic, at + 1, item.partner, ticks);
    } else if (runs) {
      Transfer loop{.count = alike, .scalar = count, .ticks = each};
      open.push_back(dim);
      walk(loop.body, at + 1, item.partner, ticks);
      open.pop_back();
      if (!loop.body.empty())
        traffic.push_back(std::move(loop));
    }
    if (runs && alike < steps) {
      step[dim] = alike;
      walk(traffic, at + 1, item.partner, ticks + alike * each);
      step[dim] = 0;
    }
    ticks += nest.steps[dim] * each;
    at = item.partner;
  }
}

Move Walker::inTensor(const Action &copy, int64_t slice) const {
  Move move{&copy, TileWalk(nest, copy).inTensor(originOf(slice))};
  int64_t perWord = kWordBytes / elementBytes(nest.flow.layoutOf(copy).storage);
  for (int64_t dim : open) {
    int64_t elements = nest.tiling.tile[dim] * nest.tiling.spread(dim) * copy.indexing.strides[dim];
    move.steps.push_back(copy.isCoded ? wordsIntoCodes(nest, copy, elements) : elements / perWord);
  }
  if (auto shards = dyn_cast<ShardsType>(copy.tensor.getType()))
    move.sweep.offset -= index * shards.getElements() / perWord;
  return move;
}

Move Walker::inConstants(const Action &load, int64_t start, ArrayRef<int64_t> steps) const {
  for (auto [taken, words] : zip_equal(step, steps))
    start += taken * words;
  return {nullptr, Sweep::linear(start, streamWordsOf(nest, load) * nest.slicesOf(load)),
          map_to_vector<6>(open, [&](int64_t dim) { return steps[dim]; })};
}

void Walker::appendSplit(Traffic &traffic, Move move, TileKind kind) const {
  if (move.sweep.fitTo(kind))
    return appendChain(traffic, move);
  Sweep::Walk outer = move.sweep.walks.pop_back_val();
  move.steps.push_back(outer.step);
  appendSplit(traffic.emplace_back(Transfer{.count = outer.count}).body, std::move(move), kind);
}

void Walker::append(Traffic &traffic, ArrayRef<Move> moves, TileKind kind) const {
  while (!moves.empty()) {
    Move first = moves.front();
    int64_t distance = moves.size() > 1 ? moves[1].sweep.offset - first.sweep.offset : 0;
    int64_t count = 1;
    while (count < std::ssize(moves) && moves[count].sweep.walks == first.sweep.walks &&
           moves[count].sweep.offset == first.sweep.offset + count * distance)
      ++count;
    moves = moves.drop_front(count);
    if (count > 1)
      first.steps.push_back(distance);
    appendSplit(count > 1 ? traffic.emplace_back(Transfer{.count = count}).body : traffic,
                std::move(first), kind);
  }
}

//===------------------------------------------------------------------------------------------===//
// Results
//===------------------------------------------------------------------------------------------===//

/// What the cores of a column store at one step, row by row.
struct Results {
  Results(const TiledNest &nest, const Walker &walker, const Action &store) {
    for (int64_t row : seq(nest.tiling.rows)) {
      kept.push_back(TileWalk(nest, store).keptWords(walker.originOf(row)));
      moves.push_back(walker.inTensor(store, row));
    }
    interleaves = interleavesResults(nest, store) && lieSideBySide();
  }

  /// Whether each result is whole lines, which continue those of the result before it.
  bool lieSideBySide() const {
    const Sweep &first = moves.front().sweep;
    return first.walks.size() >= 2 && first.walks.front().step == 1 &&
           first.words() >= 3 * lineWords() && all_of(seq(std::ssize(moves)), [&](int64_t row) {
             return kept[row].isLinear() && moves[row].sweep.walks == first.walks &&
                    moves[row].sweep.offset == first.offset + row * lineWords();
           });
  }
  int64_t lineWords() const { return moves.front().sweep.walks.front().count; }

  SmallVector<Sweep, xdna::kCoreRows> kept;
  SmallVector<Move, xdna::kCoreRows> moves;
  /// They go to DRAM line by line, and not one after the other.
  bool interleaves = false;
};

Move inSlot(const Walker &walker, StagingAttr staging, int64_t row, Sweep sweep,
            std::optional<int> acquire, std::optional<int> release) {
  sweep.offset += (staging.getOutputSlots() + row * staging.getOutputSlotBytes()) / kWordBytes;
  Move move = walker.fixed(std::move(sweep));
  std::tie(move.acquire, move.release) = std::pair(acquire, release);
  return move;
}

/// A descriptor takes one lock and gives one. So the first line goes piece by piece to take each
/// core's slot, and the last line to give them back.
SmallVector<Move> interleave(const Walker &walker, StagingAttr staging, const Results &results) {
  int rows = int(results.moves.size());
  int64_t line = results.lineWords(), lines = results.moves.front().sweep.words() / line;
  Sweep middle = Sweep::linear(line, line);
  middle.repeat(rows, staging.getOutputSlotBytes() / kWordBytes);
  middle.repeat(lines - 2, line);
  SmallVector<Move> chain;
  for (int row : seq(rows))
    chain.push_back(
        inSlot(walker, staging, row, Sweep::linear(0, line), fabric::outputLocks(row).full, {}));
  chain.push_back(inSlot(walker, staging, 0, middle, {}, {}));
  for (int row : seq(rows))
    chain.push_back(inSlot(walker, staging, row, Sweep::linear((lines - 1) * line, line), {},
                           fabric::outputLocks(row).free));
  return chain;
}

} // namespace

Traffic loadTraffic(const TiledNest &nest, Stretch stretch, Port port, int64_t index,
                    bool withReplays) {
  std::optional<ConstantLayout> layout;
  auto visit = [&](Walker &walker, Traffic &traffic, int action) {
    const Action &load = nest.flow.actions[action];
    SmallVector<Move, xdna::kCoreRows> moves;
    if (!load.isLaidOut()) {
      for (int64_t slice : seq(nest.slicesOf(load)))
        moves.push_back(walker.inTensor(load, slice));
    } else if (PackedAttr packed = cast<LoadOp>(load.op).getPackedAttr()) {
      moves.push_back(walker.inConstants(load, packed.getStarts()[index], packed.getSteps()));
    } else {
      const auto &[start, steps] = (layout ? *layout : layout.emplace(nest, port)).places[action];
      moves.push_back(walker.inConstants(load, start, steps));
    }
    walker.append(traffic, moves, load.isOnChip() ? TileKind::Memory : TileKind::Shim);
  };
  DimSet skipped = port == Port::Column && !withReplays ? nest.replayed : 0;
  return Walker(nest, port, index, skipped, visit).run(stretch);
}

Traffic collectTraffic(const TiledNest &nest, Stretch stretch, int64_t column, int64_t row,
                       StagingAttr staging) {
  auto visit = [&](Walker &walker, Traffic &traffic, int action) {
    const Action &store = nest.flow.actions[action];
    if (store.isOnChip())
      return walker.append(traffic, walker.inTensor(store, row), TileKind::Memory);
    auto [free, full] = fabric::outputLocks(int(row));
    walker.appendChain(traffic, inSlot(walker, staging, row,
                                       Sweep::linear(0, streamWordsOf(nest, store)), free, full));
  };
  return Walker(nest, Port::Output, column, 0, visit).run(stretch);
}

Traffic joinTraffic(const TiledNest &nest, Stretch stretch, int64_t column, StagingAttr staging) {
  auto visit = [&](Walker &walker, Traffic &traffic, int action) {
    if (nest.flow.actions[action].isOnChip())
      return;
    Results results(nest, walker, nest.flow.actions[action]);
    if (results.interleaves)
      return walker.appendChain(traffic, interleave(walker, staging, results));
    SmallVector<Move> chain;
    for (auto [row, kept] : enumerate(results.kept)) {
      auto [free, full] = fabric::outputLocks(int(row));
      chain.push_back(inSlot(walker, staging, int64_t(row), kept, full, free));
    }
    walker.appendChain(traffic, chain);
  };
  return Walker(nest, Port::Output, column, 0, visit).run(stretch);
}

Traffic storeTraffic(const TiledNest &nest, Stretch stretch, int64_t column) {
  auto visit = [&](Walker &walker, Traffic &traffic, int action) {
    if (nest.flow.actions[action].isOnChip())
      return;
    Results results(nest, walker, nest.flow.actions[action]);
    if (!results.interleaves)
      return walker.append(traffic, results.moves, TileKind::Shim);
    Move whole = results.moves.front();
    whole.sweep = Sweep::linear(whole.sweep.offset, nest.tiling.rows * results.lineWords());
    for (Sweep::Walk walk : drop_begin(results.moves.front().sweep.walks))
      whole.sweep.repeat(walk.count, walk.step);
    walker.append(traffic, whole, TileKind::Shim);
  };
  return Walker(nest, Port::Output, column, 0, visit).run(stretch);
}

} // namespace deploy::tile
