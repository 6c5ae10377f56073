// Iterative modulo scheduling (Rau, 1994), made sensitive to lifetimes (Huff, 1993). Instructions
// are placed one by one, each as close to its neighbours as ports and registers allow. One that
// finds no cycle takes one by force, and what stood in its way is placed again. The search starts
// over from time to time, in another order, and accepts the first schedule that it can colour.

#include "backend/aie2p/IntervalSearch.h"

#include "backend/aie2p/KernelPressure.h"

#include <numeric>
#include <random>

using llvm::ArrayRef;

namespace deploy::aie2p {
namespace {

constexpr int kUnplaced = std::numeric_limits<int>::min();

class IntervalSearch {
public:
  IntervalSearch(std::vector<Instr> &instrs, ArrayRef<Web> webs, const LoopGraph &graph,
                 const PathMatrix &paths, const PerFile<int> &withheld, int interval);

  std::optional<Assignment> run();

private:
  std::vector<int> makeOrder(int round);
  int justInTime(int node) const;
  int preferredCycle(int node) const;

  Span leastSpan(const LoopValue &value) const;
  void setCycle(int node, int cycle);
  void commit(int node);
  void recomputeWindowsAndPorts();

  bool tryCycle(int node, int cycle);
  bool tryWindow(int node);
  int cycleToForce(int node);
  void force(int node);
  void relievePressure(int spared);
  Occupancy occupancy() const;

  int draw(size_t choices) { return int(random() % choices); }
  bool isPlaced(int node) const { return cycles[node] != kUnplaced; }

  std::vector<Instr> &instrs;
  ArrayRef<Web> webs;
  const LoopGraph &graph;
  const PathMatrix &paths;
  int interval;
  int count;
  /// By the values that live within an iteration. Pointers would tie unrelated loads together.
  std::vector<llvm::SmallVector<int>> producers, consumers, valuesOf;
  std::vector<int> height;
  std::vector<bool> waitsForUser;

  std::vector<int> cycles, earliest, latest;
  int64_t work = 0; ///< Roughly, the turns of all inner loops.
  PortTable ports;
  KernelPressure pressure;
  std::minstd_rand random; ///< With its default seed, so that the output is repeatable.
};

IntervalSearch::IntervalSearch(std::vector<Instr> &instrs, ArrayRef<Web> webs,
                               const LoopGraph &graph, const PathMatrix &paths,
                               const PerFile<int> &withheld, int interval)
    : instrs(instrs), webs(webs), graph(graph), paths(paths), interval(interval),
      count(int(instrs.size())), producers(count), consumers(count), valuesOf(count), height(count),
      cycles(count, kUnplaced), pressure(graph, PressureSets(webs, withheld), interval) {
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
  for (auto [instr, sources] : llvm::zip(instrs, producers))
    waitsForUser.push_back(sources.empty() || instr.raisesPressure() || instr.prefersLate);
}

/// Producers come before their consumers. Going by height suits a long chain with side branches,
/// and the order of the program suits many short chains.
std::vector<int> IntervalSearch::makeOrder(int round) {
  constexpr int kMaxNoise = 8;
  int noise = round < 2 ? 0 : draw(kMaxNoise);
  std::vector<int> keys(count), order(count);
  for (int node = 0; node < count; ++node) {
    keys[node] = (round % 2 == 0 ? -height[node] : node) + draw(noise + 1);
    for (int producer : producers[node])
      keys[node] = std::max(keys[node], keys[producer]);
  }
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int node) { return keys[node]; });
  return order;
}

/// The last cycle in which an instruction delays nothing that follows from it.
int IntervalSearch::justInTime(int node) const {
  std::vector<int> due(count);
  for (int other = count - 1; other >= node; --other) {
    int firstUse = consumers[other].empty() ? earliest[other] : std::numeric_limits<int>::max();
    for (int consumer : consumers[other])
      firstUse = std::min(firstUse, due[consumer] - paths(other, consumer));
    due[other] = isPlaced(other) ? cycles[other] : std::max(earliest[other], firstUse);
  }
  return due[node];
}

int IntervalSearch::preferredCycle(int node) const {
  if (earliest[node] < PathMatrix::kNoPath / 2)
    return 0;
  return waitsForUser[node] ? std::min(justInTime(node), latest[node]) : earliest[node];
}

/// The least that the value will occupy, given what is placed.
Span IntervalSearch::leastSpan(const LoopValue &value) const {
  int issue = cycles[value.definition];
  if (issue == kUnplaced)
    return {};
  int last = 2 * (issue + value.timing.cycle);
  for (LoopValue::Use use : value.uses) {
    int cycle =
        isPlaced(use.instr) ? cycles[use.instr] : issue + paths(value.definition, use.instr);
    last = std::max(last, 2 * cycle + use.step);
  }
  return {2 * issue + writeStep(value.timing), last};
}

void IntervalSearch::setCycle(int node, int cycle) {
  cycles[node] = cycle;
  for (int value : valuesOf[node])
    pressure.setSpan(value, leastSpan(graph.values[value]));
}

void IntervalSearch::commit(int node) {
  ports.reserve(instrs[node].claims(), cycles[node]);
  work += count;
  for (int other = 0, cycle = cycles[node]; other < count; ++other) {
    earliest[other] = std::max(earliest[other], cycle + paths(node, other));
    latest[other] = std::min(latest[other], cycle - paths(other, node));
  }
}

void IntervalSearch::recomputeWindowsAndPorts() {
  ports = PortTable(interval);
  earliest.assign(count, PathMatrix::kNoPath);
  latest.assign(count, -PathMatrix::kNoPath);
  for (int node = 0; node < count; ++node)
    if (isPlaced(node))
      commit(node);
}

bool IntervalSearch::tryCycle(int node, int cycle) {
  if (cycle < earliest[node] || cycle > latest[node])
    return false;
  std::optional<int> variant = ports.findVariant(instrs[node], cycle);
  if (!variant)
    return false;
  setCycle(node, cycle);
  if (!pressure.isWithinLimits()) {
    setCycle(node, kUnplaced);
    return false;
  }
  instrs[node].variant = *variant;
  commit(node);
  return true;
}

/// Looks outwards from the preferred cycle. A little earlier holds a register for longer, but a
/// little later delays a whole chain.
bool IntervalSearch::tryWindow(int node) {
  int preferred = preferredCycle(node);
  for (int distance = 0; distance < interval; ++distance)
    if (tryCycle(node, preferred - distance) ||
        (distance > 0 && tryCycle(node, preferred + distance)))
      return true;
  return false;
}

/// Mostly the next cycle with free ports, whatever the window says; else any that is close.
int IntervalSearch::cycleToForce(int node) {
  constexpr int kReach = 3;
  int cycle = preferredCycle(node), stride = draw(4) == 0 ? -1 : 1;
  if (draw(4) == 0)
    return cycle + stride * draw(kReach);
  for (int tried = 0; tried < interval && !ports.findVariant(instrs[node], cycle); ++tried)
    cycle += stride;
  return cycle;
}

void IntervalSearch::force(int node) {
  Instr &instr = instrs[node];
  int cycle = cycleToForce(node);
  instr.variant = ports.findVariant(instr, cycle).value_or(draw(instr.variants.size()));
  PortTable taken(interval);
  taken.reserve(instr.claims(), cycle);
  for (int other = 0; other < count; ++other)
    if (isPlaced(other) &&
        (cycles[other] < cycle + paths(node, other) || cycles[other] > cycle - paths(other, node) ||
         !taken.isFree(instrs[other].claims(), cycles[other])))
      setCycle(other, kUnplaced);
  setCycle(node, cycle);
  relievePressure(node);
  recomputeWindowsAndPorts();
}

/// Takes away the writer or a reader of a value that is in excess, until none is.
void IntervalSearch::relievePressure(int spared) {
  while (!pressure.isWithinLimits()) {
    work += int64_t(count) * interval;
    llvm::SmallVector<int> culprits;
    for (auto [index, value] : llvm::enumerate(graph.values)) {
      if (!pressure.isInExcess(int(index)))
        continue;
      culprits.push_back(value.definition);
      for (LoopValue::Use use : value.uses)
        culprits.push_back(use.instr);
    }
    llvm::erase_if(culprits, [&](int node) { return node == spared || !isPlaced(node); });
    setCycle(culprits.empty() ? spared : culprits[draw(culprits.size())], kUnplaced);
  }
}

Occupancy IntervalSearch::occupancy() const {
  Occupancy result(countUnits(webs), llvm::BitVector(2 * interval));
  for (int unit : graph.heldUnits)
    result[unit].set();
  for (auto [index, value] : llvm::enumerate(graph.values)) {
    Span span = pressure.spanOf(int(index));
    for (int unit : value.units)
      for (int step = span.first; step <= span.last; ++step)
        result[unit].set(floorMod(step, 2 * interval));
  }
  return result;
}

std::optional<Assignment> IntervalSearch::run() {
  // A few milliseconds. Counting steps instead of time keeps the result repeatable.
  constexpr int64_t kMaxWork = 4'000'000;
  constexpr int kPlacementsPerInstr = 8, kLeastRounds = 4, kWorkPerColouredPair = 40;
  auto spent = [&] { return work + pressure.work(); };
  for (int round = 0; spent() < kMaxWork; ++round) {
    const int64_t limit = spent() + kMaxWork / kLeastRounds;
    for (int node = 0; node < count; ++node)
      setCycle(node, kUnplaced);
    recomputeWindowsAndPorts();
    std::vector<int> order = makeOrder(round);
    auto next = order.begin();
    for (int left = kPlacementsPerInstr * count; left > 0 && next != order.end() && spent() < limit;
         --left) {
      work += 8 * count + 4 * interval;
      if (!tryWindow(*next))
        force(*next);
      next = llvm::find_if_not(order, [&](int node) { return isPlaced(node); });
    }
    if (next != order.end())
      continue;

    auto result = colour(webs, occupancy());
    if (auto *assignment = std::get_if<Assignment>(&result)) {
      for (auto [instr, cycle] : llvm::zip(instrs, cycles))
        instr.cycle = cycle;
      return std::move(*assignment);
    }
    work += kWorkPerColouredPair * count * count;
  }
  return std::nullopt;
}

} // namespace

std::optional<Assignment> searchInterval(std::vector<Instr> &instrs, ArrayRef<Web> webs,
                                         const LoopGraph &graph, const PathMatrix &paths,
                                         const PerFile<int> &withheld, int interval) {
  return IntervalSearch(instrs, webs, graph, paths, withheld, interval).run();
}

} // namespace deploy::aie2p
