// Folds a channel's traffic into few DMA tasks.

#include "midend/tiles/model/Folding.h"

using namespace mlir;

namespace deploy::tile {
namespace {

bool runsOnce(const Transfer &transfer) {
  return !transfer.isLoop() && transfer.period == 1 && transfer.repeats == 1 && !transfer.scalar;
}

/// One move that takes no lock, so that nothing marks where it ends.
bool isPlain(const Transfer &transfer) {
  return runsOnce(transfer) && transfer.chain.size() == 1 && !transfer.chain[0].acquire &&
         !transfer.chain[0].release;
}

/// One sweep for both, if the second continues the outermost walk of the first.
std::optional<Sweep> join(const Move &first, const Move &second) {
  if (first.copy != second.copy || first.steps != second.steps)
    return std::nullopt;
  Sweep both = first.sweep;
  if (both.walks.empty())
    both.walks.push_back({1, 1});
  Sweep::Walk &outer = both.walks.back();
  ArrayRef<Sweep::Walk> inner = ArrayRef(both.walks).drop_back(), rest = second.sweep.walks;
  if (second.sweep.offset != both.offset + outer.count * outer.step)
    return std::nullopt;
  if (rest == inner)
    ++outer.count;
  else if (!rest.empty() && rest.drop_back() == inner && rest.back().step == outer.step)
    outer.count += rest.back().count;
  else
    return std::nullopt;
  return both;
}

class LoopFolder {
public:
  explicit LoopFolder(const TaskLimits &limits) : limits(limits) {}

  /// `depth` is the number of loops around the traffic.
  Traffic fold(Traffic traffic, size_t depth) const {
    Traffic folded;
    for (Transfer &transfer : traffic) {
      if (transfer.isLoop()) {
        transfer.body = fold(std::move(transfer.body), depth + 1);
        if (!foldIntoTask(transfer, depth))
          unrollIntoChain(transfer, depth);
      }
      append(folded, std::move(transfer));
    }
    return folded;
  }

private:
  void append(Traffic &traffic, Transfer next) const;
  bool foldIntoTask(Transfer &loop, size_t depth) const;
  void unrollIntoChain(Transfer &loop, size_t depth) const;
  bool unroll(const Traffic &traffic, size_t depth, SmallVectorImpl<Move> &chain) const;

  const TaskLimits &limits;
};

void LoopFolder::append(Traffic &traffic, Transfer next) const {
  Transfer *last = traffic.empty() ? nullptr : &traffic.back();
  if (last && isPlain(*last) && isPlain(next))
    if (std::optional<Sweep> both = join(last->chain[0], next.chain[0]);
        both && both->fitTo(limits.kind))
      return void(last->chain[0].sweep = *both);
  if (last && !next.isLoop() && !last->scalar && !next.scalar && last->period == next.period &&
      last->chain == next.chain)
    last->repeats += next.repeats;
  else
    traffic.push_back(std::move(next));
}

/// A loop around one task becomes its repeats, a dimension, or a longer period.
bool LoopFolder::foldIntoTask(Transfer &loop, size_t depth) const {
  if (loop.body.size() != 1 || loop.body[0].isLoop())
    return false;
  Transfer &task = loop.body[0];
  auto eachMove = [&](auto test) { return all_of(task.chain, test); };
  Sweep wider = task.chain[0].sweep;
  wider.repeat(loop.count, task.chain[0].steps[depth]);
  if (eachMove([&](const Move &move) { return move.steps[depth] == 0; }))
    task.repeats *= loop.count;
  else if (isPlain(task) && (!loop.scalar || wider.isLinear()) && wider.fitTo(limits.kind))
    std::tie(task.chain[0].sweep, task.stretches) = std::pair(wider, bool(loop.scalar));
  else if (task.period > 1 && task.repeats == 1 && eachMove([&](const Move &move) {
             return move.steps[depth] == task.period * move.iteration;
           }))
    task.period *= loop.count;
  else
    return false;
  for (Move &move : task.chain)
    move.steps.truncate(depth);
  task.scalar = loop.scalar;
  loop = Transfer(std::move(task));
  return true;
}

/// Appends every move of one pass over the traffic, unless they are too many.
bool LoopFolder::unroll(const Traffic &traffic, size_t depth, SmallVectorImpl<Move> &chain) const {
  for (const Transfer &transfer : traffic) {
    for (int64_t run : seq(transfer.count * transfer.period * transfer.repeats)) {
      size_t first = chain.size();
      append_range(chain, transfer.chain);
      if (!unroll(transfer.body, depth + 1, chain) || std::ssize(chain) > limits.longestChain)
        return false;
      for (Move &move : drop_begin(chain, first)) {
        move.sweep.offset += transfer.isLoop()
                                 ? run * move.steps[depth]
                                 : run % transfer.period * std::exchange(move.iteration, 0);
        move.steps.truncate(depth);
      }
    }
  }
  return true;
}

/// A loop around a few moves becomes the period of their chain.
void LoopFolder::unrollIntoChain(Transfer &loop, size_t depth) const {
  Transfer task{.scalar = loop.scalar};
  if (!unroll(loop.body, depth + 1, task.chain) ||
      (!loop.scalar && std::ssize(task.chain) > loop.count * countDescriptors(loop.body, limits)))
    return;
  bool moves = false;
  for (Move &move : task.chain) {
    move.iteration = move.steps.pop_back_val();
    moves |= move.iteration != 0;
    if (move.iteration != 0 && !fitsStep(limits.kind, move.iteration))
      return;
  }
  (moves ? task.period : task.repeats) = loop.count;
  loop = std::move(task);
}

int64_t countTasks(const Transfer &task, const TaskLimits &limits) {
  return task.period <= limits.longestPeriod
             ? divideUp(task.repeats, limits.mostRuns / task.period)
             : task.repeats * divideUp(task.period, limits.longestPeriod);
}

void visitTasks(const Traffic &traffic, Shape &counters, const TaskLimits &limits,
                function_ref<void(const Transfer &)> visit) {
  for (const Transfer &transfer : traffic) {
    if (transfer.isLoop()) {
      for (counters.push_back(0); counters.back() < transfer.count; ++counters.back())
        visitTasks(transfer.body, counters, limits, visit);
      counters.pop_back();
      continue;
    }
    bool isShort = transfer.period <= limits.longestPeriod;
    int64_t atOnce = isShort ? limits.mostRuns / transfer.period : 1;
    for (int64_t done = 0; done < transfer.repeats; done += atOnce) {
      for (int64_t first = 0; first < transfer.period; first += limits.longestPeriod) {
        Transfer task = transfer;
        task.period = std::min(limits.longestPeriod, transfer.period - first);
        task.repeats = std::min(atOnce, transfer.repeats - done);
        for (Move &move : task.chain) {
          move.sweep.offset += first * move.iteration;
          for (auto [counter, step] : zip_equal(counters, move.steps))
            move.sweep.offset += counter * step;
        }
        visit(task);
      }
    }
  }
}

} // namespace

Traffic fold(Traffic traffic, const TaskLimits &limits) {
  return LoopFolder(limits).fold(std::move(traffic), 0);
}

int64_t countDescriptors(const Traffic &folded, const TaskLimits &limits) {
  int64_t descriptors = 0;
  for (const Transfer &transfer : folded)
    descriptors += transfer.isLoop() ? transfer.count * countDescriptors(transfer.body, limits)
                                     : countTasks(transfer, limits) * std::ssize(transfer.chain);
  return descriptors;
}

bool canBeIssued(const Traffic &folded, const TaskLimits &limits) {
  return all_of(folded, [&](const Transfer &transfer) {
    return !transfer.scalar || (!transfer.isLoop() && countTasks(transfer, limits) == 1);
  });
}

void forEachTask(const Traffic &folded, const TaskLimits &limits,
                 function_ref<void(const Transfer &)> visit) {
  Shape counters;
  visitTasks(folded, counters, limits, visit);
}

} // namespace deploy::tile
