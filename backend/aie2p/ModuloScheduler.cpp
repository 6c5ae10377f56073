// Looks for the shortest initiation interval, and expands its schedule into prologue and kernel.

#include "backend/aie2p/ModuloScheduler.h"

#include "backend/aie2p/IntervalBounds.h"
#include "backend/aie2p/IntervalSearch.h"
#include "backend/aie2p/LongLifetimes.h"

#include <ranges>

using llvm::ArrayRef;

namespace deploy::aie2p {
namespace {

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
  constexpr int kPlacementsPerTry = 3000;
  int count = int(block.instrs.size());
  if (count == 0 || block.instrs.size() > kMaxPipelinedInstrs)
    return std::nullopt;
  IntervalBounds bounds(block, webs);
  int least = std::max({bounds.ports, bounds.stages, int(std::ranges::max(bounds.registers))});
  int most = 2 * std::max(bounds.ports, bounds.criticalPath) + isa::kPipelineCycles;
  // The steps grow, so that a hopeless loop does not take long.
  for (int interval = least; interval <= most;
       interval += 1 + interval / 24 + std::max(0, interval - 2 * least) / 4) {
    size_t triedSize = 0;
    for (int margin : {0, 2, 2 + interval / 3}) {
      std::vector<Instr> instrs = block.instrs;
      std::vector<Web> extended = webs;
      copyLongLivedValues(instrs, extended, bounds.idealCycles, interval, margin);
      if (std::exchange(triedSize, instrs.size()) == instrs.size() || portBound(instrs) > interval)
        continue;
      LoopGraph graph(instrs, *block.loop);
      PathMatrix paths(graph, interval);
      if (!paths.isFeasible())
        continue;
      if (auto assignment = searchInterval(instrs, extended, graph, paths, withheld, interval,
                                           std::max(kPlacementsPerTry, 16 * count))) {
        expand(block, instrs, interval);
        webs = std::move(extended);
        return assignment;
      }
    }
  }
  return std::nullopt;
}

} // namespace deploy::aie2p
