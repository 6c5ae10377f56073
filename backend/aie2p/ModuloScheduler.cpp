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
  if (block.instrs.empty() || block.instrs.size() > kMaxPipelinedInstrs)
    return std::nullopt;
  IntervalBounds bounds(block, webs);
  int least = std::max({bounds.ports, bounds.stages, int(std::ranges::max(bounds.registers))});
  int most = 2 * std::max(bounds.ports, bounds.criticalPath) + isa::kPipelineCycles;
  // The steps grow with each search that fails, so that a hard loop gets only about ten intervals.
  constexpr int kFailuresToDouble = 64;
  for (int interval = least, failures = 0; interval <= most;
       interval += 1 + interval * (2 + failures) / kFailuresToDouble) {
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
      if (auto assignment = searchInterval(instrs, extended, graph, paths, withheld, interval)) {
        expand(block, instrs, interval);
        webs = std::move(extended);
        return assignment;
      }
      ++failures;
    }
  }
  return std::nullopt;
}

} // namespace deploy::aie2p
