// A modulo scheduler in the manner of swing modulo scheduling (Llosa and others, 1996): it grows
// the schedule from the critical path, each instruction as close to its placed neighbours as ports
// and registers allow. It does not backtrack. Instead it tries many slightly different orders,
// each of which takes microseconds, and accepts the first schedule that it can colour.

#include "backend/aie2p/ModuloScheduler.h"

#include "backend/aie2p/LoopGraph.h"

#include <bit>
#include <map>
#include <random>
#include <ranges>

using llvm::ArrayRef;

namespace deploy::aie2p {
namespace {

constexpr int kUnplaced = std::numeric_limits<int>::min();

/// Half cycles, both ends included. Empty if `first` is after `last`.
struct Span {
  int first = 0;
  int last = -1;
};

int floorMod(int value, int period) { return (value % period + period) % period; }

/// How many units of each pressure set hold a value in each half cycle of the kernel.
class PressureTable {
public:
  PressureTable(const LoopGraph &graph, const PressureSets &pressure, int interval);

  /// Whether the units that are held throughout leave room for anything.
  bool isWithinLimits() const { return std::ranges::min(room) >= 0; }
  /// Returns whether all limits still hold.
  bool add(int value, Span span, int sign);

private:
  int period;
  std::vector<int> room;
  /// For each value, the sets that it counts in, and with how many units.
  std::shared_ptr<std::vector<llvm::SmallVector<std::pair<int, int>, 4>>> weights;
};

PressureTable::PressureTable(const LoopGraph &graph, const PressureSets &pressure, int interval)
    : period(2 * interval), weights(std::make_shared<decltype(weights)::element_type>()) {
  std::vector<int> free, wanted(pressure.sets.size());
  for (const PressureSets::Set &set : pressure.sets)
    free.push_back(set.limit);
  for (int unit : graph.heldUnits)
    for (int set : pressure.ofUnit[unit])
      --free[set];
  for (const LoopValue &value : graph.values)
    for (int unit : value.units)
      for (int set : pressure.ofUnit[unit])
        ++wanted[set];
  for (auto [count, demand] : llvm::zip(free, wanted))
    room.insert(room.end(), period, demand == 0 ? 0 : count);

  for (const LoopValue &value : graph.values) {
    std::map<int, int> units;
    for (int unit : value.units)
      for (int set : pressure.ofUnit[unit])
        if (wanted[set] > free[set])
          ++units[set];
    weights->emplace_back(units.begin(), units.end());
  }
}

bool PressureTable::add(int value, Span span, int sign) {
  bool fits = true;
  for (auto [set, units] : (*weights)[value]) {
    int *row = &room[size_t(set) * period];
    for (int step = span.first, index = floorMod(step, period); step <= span.last; ++step) {
      fits &= (row[index] -= sign * units) >= 0;
      index = index + 1 == period ? 0 : index + 1;
    }
  }
  return fits;
}

/// The search for a schedule with one initiation interval.
class IntervalSearch {
public:
  IntervalSearch(std::vector<Instr> &instrs, ArrayRef<Web> webs, const LoopGraph &graph,
                 const PathMatrix &paths, const PerFile<int> &withheld, int interval);

  /// On success the instructions have their cycles within one iteration.
  std::optional<Assignment> run(int attempts);

private:
  enum class Direction { Root, Forward, Backward };
  /// Swing suits a long chain with short side branches, and the others a body of many chains.
  enum class Strategy { Swing, ByHeight, AsWritten };
  struct Step {
    int node;
    Direction direction;
  };
  struct State {
    PortTable ports;
    PressureTable pressure;
    std::vector<int> cycles, earliest, latest;
    std::vector<Span> spans;
  };

  std::vector<int> makeKeys(Strategy strategy, int noise);
  std::vector<Step> makeOrder(Strategy strategy, int noise);
  int justInTime(int root) const;
  Span spanOf(const LoopValue &value) const;
  bool tryCycle(int node, int cycle);
  bool place(Step step, int hesitancy);
  Occupancy occupancy() const;

  std::vector<Instr> &instrs;
  ArrayRef<Web> webs;
  const LoopGraph &graph;
  const PathMatrix &paths;
  int interval;
  int count;
  /// Vector values steer the order. Pointers would tie together loads that have nothing in common.
  std::vector<llvm::SmallVector<int>> producers, consumers, valuesOf;
  std::vector<int> height;
  State initial, state;
  std::minstd_rand random; // NOLINT(bugprone-random-generator-seed): the output must be repeatable.
};

IntervalSearch::IntervalSearch(std::vector<Instr> &instrs, ArrayRef<Web> webs,
                               const LoopGraph &graph, const PathMatrix &paths,
                               const PerFile<int> &withheld, int interval)
    : instrs(instrs), webs(webs), graph(graph), paths(paths), interval(interval),
      count(int(instrs.size())), producers(count), consumers(count), valuesOf(count), height(count),
      initial{PortTable(interval),
              PressureTable(graph, PressureSets(webs, withheld), interval),
              std::vector<int>(count, kUnplaced),
              std::vector<int>(count, PathMatrix::kNoPath),
              std::vector<int>(count, -PathMatrix::kNoPath),
              std::vector<Span>(graph.values.size())},
      state(initial) {
  for (auto [index, value] : llvm::enumerate(graph.values)) {
    valuesOf[value.definition].push_back(int(index));
    for (LoopValue::Use use : value.uses) {
      if (!llvm::is_contained(valuesOf[use.instr], int(index)))
        valuesOf[use.instr].push_back(int(index));
      producers[use.instr].push_back(value.definition);
      consumers[value.definition].push_back(use.instr);
    }
  }
  for (int node = count - 1; node >= 0; --node)
    for (int consumer : consumers[node])
      height[node] = std::max(height[node], height[consumer] + paths(node, consumer));
}

/// Numbers that rise along the flow of values, and roughly with the time an instruction is due.
std::vector<int> IntervalSearch::makeKeys(Strategy strategy, int noise) {
  std::vector<int> keys(count);
  for (int node = 0; node < count; ++node) {
    int due = strategy == Strategy::AsWritten ? node : -height[node];
    keys[node] = 4 * (due + int(random() % (noise + 1)));
    for (int producer : producers[node])
      keys[node] = std::max(keys[node], keys[producer] + 1);
  }
  return keys;
}

/// A swing takes first what feeds a placed instruction, from the last backwards, and then what
/// follows one. The other strategies go by the keys alone.
std::vector<IntervalSearch::Step> IntervalSearch::makeOrder(Strategy strategy, int noise) {
  std::vector<int> keys = makeKeys(strategy, noise);
  std::vector<bool> isOrdered(count), feeds(count), follows(count);
  auto spread = [&](auto &self, int node, auto &neighbours, std::vector<bool> &marks) -> void {
    for (int other : neighbours[node]) {
      if (marks[other])
        continue;
      marks[other] = true;
      self(self, other, neighbours, marks);
    }
  };

  std::vector<Step> order;
  while (std::ssize(order) < count) {
    auto rank = [&](int node) {
      return feeds[node]
                 ? std::pair(0, -keys[node])
                 : std::pair(follows[node] || strategy != Strategy::Swing ? 1 : 2, keys[node]);
    };
    int best = -1;
    for (int node = 0; node < count; ++node)
      if (!isOrdered[node] && (best < 0 || rank(node) < rank(best)))
        best = node;
    order.push_back({best, feeds[best] || instrs[best].prefersLate ? Direction::Backward
                           : follows[best]                         ? Direction::Forward
                                                                   : Direction::Root});
    isOrdered[best] = true;
    spread(spread, best, producers, feeds);
    spread(spread, best, consumers, follows);
  }
  return order;
}

/// The least that the value will occupy, given what is placed.
Span IntervalSearch::spanOf(const LoopValue &value) const {
  int issue = state.cycles[value.definition];
  bool isDefined = issue != kUnplaced;
  int last = kUnplaced;
  for (LoopValue::Use use : value.uses) {
    int cycle = state.cycles[use.instr], least = paths(value.definition, use.instr);
    if (cycle == kUnplaced && !isDefined)
      continue;
    if (!isDefined)
      issue = issue == kUnplaced ? cycle - least : std::min(issue, cycle - least);
    last = std::max(last, 2 * (cycle == kUnplaced ? issue + least : cycle) + use.step);
  }
  if (issue == kUnplaced)
    return {};
  return {2 * issue + writeStep(value.timing), std::max(last, 2 * (issue + value.timing.cycle))};
}

bool IntervalSearch::tryCycle(int node, int cycle) {
  std::optional<int> variant = state.ports.findVariant(instrs[node], cycle);
  if (!variant)
    return false;

  state.cycles[node] = cycle;
  llvm::SmallVector<Span> spans;
  bool fits = true;
  for (int value : valuesOf[node])
    state.pressure.add(value, state.spans[value], -1);
  for (int value : valuesOf[node])
    fits &= state.pressure.add(value, spans.emplace_back(spanOf(graph.values[value])), 1);
  for (auto [value, span] : llvm::zip(valuesOf[node], spans)) {
    if (fits) {
      state.spans[value] = span;
    } else {
      state.pressure.add(value, span, -1);
      state.pressure.add(value, state.spans[value], 1);
    }
  }
  if (!fits) {
    state.cycles[node] = kUnplaced;
    return false;
  }

  instrs[node].variant = *variant;
  state.ports.reserve(instrs[node].claims(), cycle);
  for (int other = 0; other < count; ++other) {
    state.earliest[other] = std::max(state.earliest[other], cycle + paths(node, other));
    state.latest[other] = std::min(state.latest[other], cycle - paths(other, node));
  }
  return true;
}

/// The first cycle from which the values that flow from a root need not wait for one another.
int IntervalSearch::justInTime(int root) const {
  std::vector<int> due = state.earliest;
  for (int node = count - 1; node >= root; --node) {
    // A value waits for its first user only.
    int firstUse = std::numeric_limits<int>::max();
    for (int consumer : consumers[node])
      firstUse = std::min(firstUse, due[consumer] - paths(node, consumer));
    if (!consumers[node].empty())
      due[node] = std::max(due[node], firstUse);
  }
  return due[root];
}

/// With a chance of `hesitancy` percent the search starts a cycle or two from the best one.
bool IntervalSearch::place(Step step, int hesitancy) {
  int earliest = state.earliest[step.node], latest = state.latest[step.node];
  int stride = step.direction == Direction::Backward ? -1 : 1;
  int best = stride < 0 ? latest : earliest;
  if (step.direction == Direction::Root)
    best = std::clamp(std::max(justInTime(step.node), -height[step.node]), earliest, latest);
  int choices = std::min(interval, 1 + (stride > 0 ? latest - best : best - earliest));
  int skipped = int(random() % 100) < hesitancy ? 1 + int(random() % 2) : 0;
  if (step.direction == Direction::Root && skipped > 0)
    skipped = int(random() % choices);
  for (int choice = 0; choice < choices; ++choice)
    if (tryCycle(step.node, best + stride * ((choice + skipped) % choices)))
      return true;
  for (int cycle = best - 1; stride > 0 && cycle >= std::max(earliest, best - interval); --cycle)
    if (tryCycle(step.node, cycle))
      return true;
  return false;
}

Occupancy IntervalSearch::occupancy() const {
  Occupancy result(countUnits(webs), llvm::BitVector(2 * interval));
  for (int unit : graph.heldUnits)
    result[unit].set();
  for (auto [value, span] : llvm::zip(graph.values, state.spans))
    for (int unit : value.units)
      for (int step = span.first; step <= span.last; ++step)
        result[unit].set(floorMod(step, 2 * interval));
  return result;
}

std::optional<Assignment> IntervalSearch::run(int attempts) {
  constexpr int kStrategies = 3, kAttemptsPerOrder = 8, kMaxColourings = 12;
  if (!initial.pressure.isWithinLimits())
    return std::nullopt;
  std::vector<Step> order;
  for (int attempt = 0, colourings = 0; attempt < attempts && colourings < kMaxColourings;
       ++attempt) {
    if (int round = attempt / kAttemptsPerOrder; attempt % kAttemptsPerOrder == 0)
      order =
          makeOrder(Strategy(round % kStrategies), round < kStrategies ? 0 : int(random() % 12));
    state = initial;
    int hesitancy = 4 * (attempt % kAttemptsPerOrder);
    if (!llvm::all_of(order, [&](Step step) { return place(step, hesitancy); }))
      continue;
    ++colourings;
    auto result = colour(webs, occupancy());
    if (auto *assignment = std::get_if<Assignment>(&result)) {
      for (auto [instr, cycle] : llvm::zip(instrs, state.cycles))
        instr.cycle = cycle;
      return std::move(*assignment);
    }
  }
  return std::nullopt;
}

/// No interval is shorter than the uses of the busiest port, or than half of the loads.
int resourceBound(ArrayRef<Instr> instrs) {
  std::array<int, 64> uses{};
  int loads = 0;
  for (const Instr &instr : instrs) {
    loads += instr.form().memory == isa::MemoryAccess::Load;
    if (instr.variants.size() == 1)
      for (const PortClaim &claim : instr.claims())
        for (uint64_t ports = claim.usage.exclusive; ports; ports &= ports - 1)
          ++uses[std::countr_zero(ports)];
  }
  return std::max({1, std::ranges::max(uses), (loads + 1) / 2});
}

/// The kernel is the last `interval` cycles of an iteration, with the later iterations that overlap
/// them. The prologue is all that comes before.
void expand(MachineBlock &block, ArrayRef<Instr> instrs, int interval) {
  auto [first, last] = std::ranges::minmax(instrs | std::views::transform(&Instr::cycle));
  block.length = std::max(interval, last - first + 1);
  block.loop->firstCycle = block.length - interval;
  block.loop->isPipelined = true;
  block.instrs.clear();
  for (const Instr &instr : instrs)
    for (int cycle = instr.cycle - first; cycle < block.length; cycle += interval)
      block.instrs.emplace_back(instr).cycle = cycle;
}

} // namespace

std::optional<Assignment> pipeline(MachineBlock &block, std::vector<Web> &webs,
                                   const PerFile<int> &withheld) {
  // The search costs the cube of the body's size. A larger body fills the slots by itself.
  constexpr int kMaxInstrs = 400, kPlacementsPerInterval = 12000;
  int count = int(block.instrs.size());
  if (count == 0 || count > kMaxInstrs)
    return std::nullopt;
  PathMatrix withinIteration(LoopGraph(block.instrs, *block.loop), 0);
  int criticalPath = 1;
  for (int node = 0; node < count; ++node)
    criticalPath = std::max(criticalPath, withinIteration(node, count) + 1);

  int least = std::max(resourceBound(block.instrs), criticalPath / block.loop->maxStages);
  int most = 2 * std::max(least, criticalPath) + isa::kPipelineCycles;
  for (int interval = least; interval <= most; interval += 1 + interval / 16) {
    size_t triedSize = 0;
    for (int margin : {0, 2, 2 + interval / 3}) {
      std::vector<Instr> instrs = block.instrs;
      std::vector<Web> extended = webs;
      copyLongLivedValues(instrs, extended, withinIteration, interval, margin);
      if (std::exchange(triedSize, instrs.size()) == instrs.size() ||
          resourceBound(instrs) > interval)
        continue;
      LoopGraph graph(instrs, *block.loop);
      PathMatrix paths(graph, interval);
      if (!paths.isFeasible())
        continue;
      if (auto assignment = IntervalSearch(instrs, extended, graph, paths, withheld, interval)
                                .run(kPlacementsPerInterval / (count + 20))) {
        expand(block, instrs, interval);
        webs = std::move(extended);
        return assignment;
      }
    }
  }
  return std::nullopt;
}

} // namespace deploy::aie2p
