// Covers a long list of DRAM accesses with few shim tasks.

#include "midend/schedule/ShimTasks.h"

#include "midend/array/Fabric.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

constexpr xdna::TileKind kShim = xdna::TileKind::Shim;

/// A move that one descriptor can hold, and the words of the stream before it.
struct Piece : Move {
  int64_t start = 0;
};

void split(std::vector<Piece> &pieces, Piece piece) {
  if (piece.sweep.fitTo(kShim))
    return pieces.push_back(std::move(piece));
  Sweep::Walk outer = piece.sweep.walks.pop_back_val();
  for (int64_t i = 0; i < outer.count; ++i) {
    split(pieces, piece);
    piece.sweep.offset += outer.step;
    piece.start += piece.sweep.words();
  }
}

bool isAlike(const Piece &lhs, const Piece &rhs) {
  return lhs.buffer == rhs.buffer && lhs.sweep.walks == rhs.sweep.walks;
}

int64_t distance(const Piece &from, const Piece &to) { return to.sweep.offset - from.sweep.offset; }

/// How many times the first `period` pieces recur, each moving on by a step of its own.
size_t countPeriods(ArrayRef<Piece> pieces, size_t period, size_t most) {
  size_t at = period;
  while (at < pieces.size() && at < most * period && isAlike(pieces[at], pieces[at - period]) &&
         distance(pieces[at - period], pieces[at]) ==
             distance(pieces[at % period], pieces[at % period + period]))
    ++at;
  return at / period;
}

bool anyDependent(ArrayRef<Piece> pieces) {
  return any_of(pieces, [](const Piece &piece) { return piece.dependent; });
}

std::vector<Piece> joinContiguous(ArrayRef<Piece> pieces) {
  std::vector<Piece> joined;
  for (const Piece &piece : pieces) {
    Piece *last = joined.empty() ? nullptr : &joined.back();
    if (last && last->buffer == piece.buffer && last->sweep.isLinear() && piece.sweep.isLinear() &&
        last->sweep.end() == piece.sweep.offset) {
      last->sweep = Sweep::linear(last->sweep.offset, piece.sweep.end() - last->sweep.offset);
      last->dependent |= piece.dependent;
    } else {
      joined.push_back(piece);
    }
  }
  return joined;
}

/// Gives descriptors one more dimension, where they have one to spare.
std::vector<Piece> joinEvenlySpaced(ArrayRef<Piece> pieces) {
  std::vector<Piece> joined;
  while (!pieces.empty()) {
    size_t count = countPeriods(pieces, 1, pieces.size());
    ArrayRef<Piece> run = pieces.take_front(count);
    Piece whole = run.front();
    if (count > 1)
      whole.sweep.repeat(int64_t(count), distance(run[0], run[1]));
    if (whole.sweep.fitTo(kShim)) {
      whole.dependent = anyDependent(run);
      joined.push_back(whole);
    } else {
      // The last of a run that cannot be joined may be the first of one that can.
      run = run.drop_back();
      append_range(joined, run);
    }
    pieces = pieces.drop_front(run.size());
  }
  return joined;
}

/// The most runs of a chain of the first `period` pieces. An iteration moves each descriptor on.
size_t countRuns(ArrayRef<Piece> pieces, size_t period) {
  size_t runs = countPeriods(pieces, period, xdna::kMaxTaskRuns);
  for (size_t link = 0; runs > 1 && link < period; ++link)
    if (int64_t step = distance(pieces[link], pieces[link + period]); step != 0)
      runs = fitsStep(kShim, step) ? std::min<size_t>(runs, xdna::kMaxIterationSize) : 1;
  return runs;
}

ShimTask takeTask(MLIRContext *context, ArrayRef<Piece> &pieces) {
  size_t period = 1, runs = countRuns(pieces, 1);
  for (size_t longer = 2; longer <= fabric::kMaxShimChain; ++longer)
    if (size_t count = countRuns(pieces, longer); count > runs)
      std::tie(period, runs) = std::pair(longer, count);

  ShimTask task{.runs = int64_t(runs),
                .firstWord = pieces.front().start,
                .dependent = anyDependent(pieces.take_front(period * runs))};
  for (auto [link, piece] : enumerate(pieces.take_front(period))) {
    int64_t step = runs > 1 ? distance(piece, pieces[link + period]) : 0;
    task.chain.push_back(DescriptorAttr::get(
        context, piece.buffer, piece.sweep.offset * xdna::kWordBytes, piece.sweep.words(),
        piece.sweep.fitTo(kShim)->toAttribute(context),
        step == 0 ? nullptr : DenseI64ArrayAttr::get(context, {task.runs, step}), std::nullopt,
        std::nullopt));
  }
  pieces = pieces.drop_front(period * runs);
  return task;
}

std::vector<ShimTask> cover(MLIRContext *context, std::vector<Piece> pieces) {
  for (size_t before = SIZE_MAX; pieces.size() < std::exchange(before, pieces.size());)
    pieces = joinEvenlySpaced(joinContiguous(pieces));

  std::vector<ShimTask> tasks;
  for (ArrayRef<Piece> rest = pieces; !rest.empty();) {
    ShimTask task = takeTask(context, rest);
    // An iteration wraps, so the same task twice is one that runs twice as often.
    if (!tasks.empty() && tasks.back().chain == task.chain &&
        tasks.back().runs + task.runs <= xdna::kMaxTaskRuns)
      tasks.back().runs += task.runs;
    else
      tasks.push_back(std::move(task));
  }
  return tasks;
}

} // namespace

std::vector<ShimTask> array::coverWithTasks(MLIRContext *context, ArrayRef<Move> moves) {
  std::vector<Piece> pieces;
  int64_t start = 0;
  for (const Move &move : moves) {
    split(pieces, {move, start});
    start += move.sweep.words();
  }
  std::vector<ShimTask> tasks = cover(context, pieces);
  if (tasks.size() <= 1)
    return tasks;
  // Overlapping windows can touch by chance, and joining those first would spoil their pattern.
  for (size_t before = SIZE_MAX; pieces.size() < std::exchange(before, pieces.size());)
    pieces = joinEvenlySpaced(pieces);
  std::vector<ShimTask> regular = cover(context, std::move(pieces));
  return regular.size() < tasks.size() ? regular : tasks;
}
