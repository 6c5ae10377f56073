// A list scheduler that places instructions in the order of their critical paths, each in the first
// cycle that has room, and then lets those with time to spare sink towards their users.

#include "backend/aie2p/ListScheduler.h"

#include "backend/aie2p/Dependence.h"

#include <numeric>
#include <set>

namespace deploy::aie2p {
namespace {

/// An instruction near the edge between two blocks. The first bundle after the edge has time 0.
struct Neighbour {
  const Instr *instr;
  int time;

  auto operator<=>(const Neighbour &) const = default;
};
using Neighbours = std::set<Neighbour>;

/// Stands for what the previous handler may have in flight: a store in its last bundle.
const Instr &trailingStore() {
  static const Instr store = [] {
    constexpr llvm::StringRef kPattern = "vst x, [p, #i]";
    return makeInstr(kPattern, std::vector<OperandSpec>(findSignature(kPattern)->classes.size()),
                     {});
  }();
  return store;
}

/// How many bundles an instruction needs, its own included, before another handler may start.
int cyclesToFinish(const Instr &instr) {
  const Instr &store = trailingStore();
  int cycles = 1;
  for (const UnitAccess &access : llvm::concat<const UnitAccess>(instr.reads, instr.writes))
    cycles = std::max(cycles, access.timing.cycle);
  for (const PortClaim &claim : instr.claims()) {
    bool isAllowedFor = llvm::any_of(store.claims(), [&](const PortClaim &last) {
      return last.offset == 1 && last.usage.exclusive == claim.usage.exclusive;
    });
    cycles = std::max(cycles, claim.offset + (isAllowedFor ? 0 : 1));
  }
  if (instr.form().isLock())
    cycles =
        std::max(cycles, *isa::memoryDistance(instr.form(), isa::getForm("lda.tm r, [p, #i]")));
  return std::max(cycles, instr.form().lastMemoryCycle - store.form().lastMemoryCycle + 1);
}

class ListScheduler {
public:
  ListScheduler(MachineFunction &function, const PerFile<bool> &inOrder)
      : function(function), blocks(function.blocks), inOrder(inOrder), edges(blocks.size()) {}

  void run();

private:
  struct Edge {
    int other;
    int distance;
  };
  using Edges = std::vector<llvm::SmallVector<Edge>>;

  void addInstrs(int block, int start, int firstCycle, Neighbours &found) const;
  void lookBack(int block, int end, Neighbours &found) const;
  void lookAhead(int block, int start, Neighbours &found) const;
  Neighbours inFlightInto(int block) const;
  Neighbours dueAfter(int block) const;
  bool fitTogether(const Neighbours &before, const Neighbours &after) const;

  int earliestAfter(const Neighbours &before, const Instr &instr) const;
  std::vector<int> priorityOrder(int block, const Edges &successors) const;
  void sinkWherePressureRises(int block);
  void scheduleInstrs(int block);
  PortTable portsOf(int block, const Instr *except = nullptr) const;
  int tailOf(int block, const Instr &instr) const;
  void close(int block, int minLength);
  bool lengthenForEdges(int block);
  void fitEdges();

  MachineFunction &function;
  std::vector<MachineBlock> &blocks;
  const PerFile<bool> &inOrder;
  std::vector<Edges> edges; ///< For each block and instruction, those that depend on it.
  /// Blocks below this index have their schedule, as have pipelined loops.
  int scheduledCount = 0;
};

/// Adds the block's instructions from `firstCycle` on, given the time of its cycle 0.
void ListScheduler::addInstrs(int block, int start, int firstCycle, Neighbours &found) const {
  auto add = [&](const Instr &instr) {
    if (instr.cycle >= firstCycle && std::abs(start + instr.cycle) <= isa::kPipelineCycles)
      found.insert({&instr, start + instr.cycle});
  };
  llvm::for_each(blocks[block].instrs, add);
  if (blocks[block].branch)
    add(*blocks[block].branch);
}

/// Collects what can have issued shortly before time 0, if `block` ends at time `end`.
void ListScheduler::lookBack(int block, int end, Neighbours &found) const {
  if (end <= -isa::kPipelineCycles || block >= scheduledCount)
    return;
  const MachineBlock &current = blocks[block];
  int start = end - current.length;
  addInstrs(block, start, 0, found);
  if (current.loop)
    lookBack(block, start + current.loop->firstCycle, found);
  if (block == 0)
    found.insert({&trailingStore(), start - 1});
  for (int other = 0; other < scheduledCount; ++other)
    if (llvm::is_contained(function.successors(other), block))
      lookBack(other, start, found);
}

/// Collects what can issue shortly after time 0, if `block` starts at time `start`.
void ListScheduler::lookAhead(int block, int start, Neighbours &found) const {
  const MachineBlock &current = blocks[block];
  for (int firstCycle = 0; start + firstCycle < isa::kPipelineCycles;) {
    addInstrs(block, start, firstCycle, found);
    for (int next : function.successors(block))
      lookAhead(next, start + current.length, found);
    if (!current.loop)
      break;
    firstCycle = current.loop->firstCycle;
    start += current.length - firstCycle;
  }
}

Neighbours ListScheduler::inFlightInto(int block) const {
  Neighbours found;
  if (block == 0)
    found.insert({&trailingStore(), -1});
  for (int other = 0; other < scheduledCount; ++other)
    if (llvm::is_contained(function.successors(other), block))
      lookBack(other, 0, found);
  return found;
}

Neighbours ListScheduler::dueAfter(int block) const {
  Neighbours found;
  for (int next : function.successors(block))
    lookAhead(next, 0, found);
  if (blocks[block].loop && !blocks[block].isPipelined())
    lookAhead(block, 0, found);
  return found;
}

int ListScheduler::earliestAfter(const Neighbours &before, const Instr &instr) const {
  int earliest = 0;
  for (auto [other, time] : before)
    if (std::optional<int> bundles = distance(*other, instr, inOrder))
      earliest = std::max(earliest, time + *bundles);
  return earliest;
}

bool ListScheduler::fitTogether(const Neighbours &before, const Neighbours &after) const {
  PortTable ports;
  for (auto [instr, time] : before)
    ports.reserve(instr->claims(), time);
  return llvm::all_of(after, [&](Neighbour next) {
    return next.time >= earliestAfter(before, *next.instr) &&
           ports.isFree(next.instr->claims(), next.time);
  });
}

/// How many bundles the block must last from the instruction on, its own included.
int ListScheduler::tailOf(int block, const Instr &instr) const {
  if (block + 1 == std::ssize(blocks))
    return cyclesToFinish(instr);
  if (blocks[block + 1].loop && instr.setsUpLoop())
    return std::max(1, kLoopSetupBundles + 1 - std::max(1, blocks[block + 1].length));
  return 1;
}

std::vector<int> ListScheduler::priorityOrder(int block, const Edges &successors) const {
  const MachineBlock &current = blocks[block];
  int count = int(current.instrs.size());
  std::vector<int> height(count);
  std::vector<int> waiting(count);
  for (int i = count - 1; i >= 0; --i) {
    const Instr &instr = current.instrs[i];
    // The set-up of a loop goes early, which saves padding; other results are soon needed too.
    height[i] = instr.setsUpLoop() ? 2 * kLoopSetupBundles : cyclesToFinish(instr);
    if (current.branch)
      if (std::optional<int> bundles = distance(instr, *current.branch, {}))
        height[i] = std::max(height[i], *bundles + isa::kDelaySlots + 1);
    for (Edge edge : successors[i]) {
      height[i] = std::max(height[i], edge.distance + height[edge.other]);
      ++waiting[edge.other];
    }
  }

  // What its author has paced goes first, so that nothing else takes its slot.
  auto rank = [&](int i) {
    int notBefore = current.instrs[i].notBefore;
    return std::tuple(!current.instrs[i].isPaced, notBefore, -height[i], i);
  };
  std::set<decltype(rank(0))> ready;
  for (int i = 0; i < count; ++i)
    if (waiting[i] == 0)
      ready.insert(rank(i));
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(std::get<3>(ready.extract(ready.begin()).value()));
    for (Edge edge : successors[order.back()])
      if (--waiting[edge.other] == 0)
        ready.insert(rank(edge.other));
  }
  return order;
}

PortTable ListScheduler::portsOf(int block, const Instr *except) const {
  PortTable ports;
  for (auto [instr, time] : inFlightInto(block))
    ports.reserve(instr->claims(), time);
  for (const Instr &instr : blocks[block].instrs)
    if (&instr != except)
      ports.reserve(instr.claims(), instr.cycle);
  return ports;
}

/// What takes a scarce register waits for as long as that delays nothing, here or in a later block.
void ListScheduler::sinkWherePressureRises(int block) {
  MachineBlock &current = blocks[block];
  Neighbours after = dueAfter(block);
  for (int i = int(current.instrs.size()) - 1; i >= 0; --i) {
    Instr &instr = current.instrs[i];
    if (instr.isPaced || !instr.raisesPressure())
      continue;
    int latest = current.length - tailOf(block, instr);
    for (Edge edge : edges[block][i])
      latest = std::min(latest, current.instrs[edge.other].cycle - edge.distance);
    PortTable ports = portsOf(block, &instr);
    if (current.branch)
      ports.reserve(current.branch->claims(), current.branch->cycle);
    for (auto [next, time] : after) {
      ports.reserve(next->claims(), current.length + time);
      if (std::optional<int> bundles = distance(instr, *next, inOrder))
        latest = std::min(latest, current.length + time - *bundles);
    }
    for (int cycle = latest; cycle > instr.cycle; --cycle)
      if (ports.isFree(instr.claims(), cycle))
        instr.cycle = cycle;
  }
}

void ListScheduler::scheduleInstrs(int block) {
  std::vector<Instr> &instrs = blocks[block].instrs;
  Edges &successors = edges[block] = Edges(instrs.size());
  for (int i = 0; i < std::ssize(instrs); ++i)
    for (int j = i + 1; j < std::ssize(instrs); ++j)
      if (std::optional<int> bundles = distance(instrs[i], instrs[j], inOrder))
        successors[i].push_back({j, *bundles});

  Neighbours before = inFlightInto(block);
  PortTable ports;
  for (auto [instr, time] : before)
    ports.reserve(instr->claims(), time);
  int lastPaced = 0;
  for (Instr &instr : instrs) {
    instr.cycle = std::max(instr.notBefore, earliestAfter(before, instr));
    lastPaced = std::max(lastPaced, instr.notBefore);
  }
  // Pacing tells where the block ends, and so where its branch needs a slot.
  if (blocks[block].branch && lastPaced >= isa::kDelaySlots)
    ports.reserve(blocks[block].branch->claims(), lastPaced - isa::kDelaySlots);
  for (int i : priorityOrder(block, successors)) {
    Instr &instr = instrs[i];
    std::optional<int> variant;
    while (!(variant = ports.findVariant(instr, instr.cycle)))
      ++instr.cycle;
    instr.variant = *variant;
    ports.reserve(instr.claims(), instr.cycle);
    for (Edge edge : successors[i])
      instrs[edge.other].cycle = std::max(instrs[edge.other].cycle, instr.cycle + edge.distance);
  }
}

/// Gives the block its length, and its branch the cycle that follows from that.
void ListScheduler::close(int block, int minLength) {
  MachineBlock &current = blocks[block];
  current.length = std::max(minLength, current.loop ? 1 : 0);
  for (const Instr &instr : current.instrs)
    current.length = std::max(current.length, instr.cycle + tailOf(block, instr));
  if (!current.branch)
    return;

  Instr &branch = *current.branch;
  branch.cycle =
      std::max(current.length - isa::kDelaySlots - 1, earliestAfter(inFlightInto(block), branch));
  for (const Instr &instr : current.instrs)
    if (std::optional<int> bundles = distance(instr, branch, {}))
      branch.cycle = std::max(branch.cycle, instr.cycle + *bundles);
  for (PortTable ports = portsOf(block); !ports.isFree(branch.claims(), branch.cycle);)
    ++branch.cycle;
  current.length = branch.cycle + isa::kDelaySlots + 1;
}

/// Adds a bundle if what is in flight at the block's end clashes with what can follow.
bool ListScheduler::lengthenForEdges(int block) {
  MachineBlock &current = blocks[block];
  Neighbours before;
  lookBack(block, 0, before);
  bool fits = fitTogether(before, dueAfter(block));
  if (block + 1 == std::ssize(blocks))
    fits = llvm::all_of(
        before, [](Neighbour last) { return last.time + cyclesToFinish(*last.instr) <= 0; });
  if (const MachineBlock *next = block + 1 < std::ssize(blocks) ? &blocks[block + 1] : nullptr;
      next && next->loop)
    fits &= llvm::all_of(current.instrs, [&](const Instr &instr) {
      return instr.cycle + tailOf(block, instr) <= current.length;
    });
  if (fits)
    return false;

  // A pipelined loop has a fixed length, so the block after it starts later instead.
  if (!current.isPipelined()) {
    close(block, current.length + 1);
    return true;
  }
  for (Instr &instr : blocks[block + 1].instrs)
    ++instr.cycle;
  close(block + 1, blocks[block + 1].length + 1);
  return true;
}

void ListScheduler::fitEdges() {
  for (bool changed = true; changed;) {
    changed = false;
    for (int block = 0; block < std::ssize(blocks); ++block)
      while (lengthenForEdges(block))
        changed = true;
  }
}

void ListScheduler::run() {
  for (MachineBlock &block : blocks)
    if (!block.isPipelined())
      block.length = kLoopSetupBundles; // Until it is known, ask for no padding before a loop.
  for (int block = 0; block < std::ssize(blocks); scheduledCount = ++block) {
    if (blocks[block].isPipelined())
      continue;
    scheduleInstrs(block);
    close(block, 0);
  }
  fitEdges();
  for (int block = 0; block < std::ssize(blocks); ++block)
    if (!blocks[block].isPipelined())
      sinkWherePressureRises(block);
  fitEdges();
}

} // namespace

void scheduleBlocks(MachineFunction &function, const PerFile<bool> &inOrder) {
  ListScheduler(function, inOrder).run();
}

} // namespace deploy::aie2p
