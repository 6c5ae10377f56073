// Counts what one iteration of a loop asks of ports and registers.

#include "backend/aie2p/IntervalBounds.h"

#include <bit>

namespace deploy::aie2p {

int portBound(llvm::ArrayRef<Instr> instrs) {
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

/// Everything is as early as it can be, except what would only hold a register for longer.
static std::vector<int> scheduleIdeally(llvm::ArrayRef<Instr> instrs, const LoopGraph &graph) {
  int count = int(instrs.size());
  // Within an iteration, every edge leads to a later instruction.
  std::vector<llvm::SmallVector<LoopEdge>> edgesFrom(count);
  for (const LoopEdge &edge : graph.edges)
    if (edge.iterations == 0 && edge.from < edge.to)
      edgesFrom[edge.from].push_back(edge);
  std::vector<int> cycles(count + 1);
  for (const auto &edges : edgesFrom)
    for (const LoopEdge &edge : edges)
      cycles[edge.to] = std::max(cycles[edge.to], cycles[edge.from] + edge.latency);

  std::vector<bool> hasProducer(count), hasConsumer(count);
  for (const LoopValue &value : graph.values)
    for (LoopValue::Use use : value.uses)
      hasProducer[use.instr] = hasConsumer[value.definition] = true;
  for (int node = count - 1; node >= 0; --node) {
    if (!hasConsumer[node] || (hasProducer[node] && !instrs[node].raisesPressure()))
      continue;
    cycles[node] = cycles[count];
    for (const LoopEdge &edge : edgesFrom[node])
      cycles[node] = std::min(cycles[node], cycles[edge.to] - edge.latency);
  }
  return cycles;
}

IntervalBounds::IntervalBounds(const MachineBlock &block, llvm::ArrayRef<Web> webs)
    : ports(portBound(block.instrs)) {
  LoopGraph graph(block.instrs, *block.loop);
  idealCycles = scheduleIdeally(block.instrs, graph);
  criticalPath = idealCycles.back() + 1;
  stages = std::max(1, criticalPath / block.loop->maxStages);

  PressureSets pressure(webs, {});
  std::vector<int> held(pressure.sets.size()), steps(pressure.sets.size());
  for (int unit : graph.heldUnits)
    for (int set : pressure.ofUnit[unit])
      ++held[set];
  for (const LoopValue &value : graph.values) {
    int last = 2 * value.timing.cycle;
    for (LoopValue::Use use : value.uses)
      last =
          std::max(last, 2 * (idealCycles[use.instr] - idealCycles[value.definition]) + use.step);
    for (int unit : value.units)
      for (int set : pressure.ofUnit[unit])
        steps[set] += last - writeStep(value.timing) + 1;
  }
  for (auto [set, heldCount, stepCount] : llvm::zip(pressure.sets, held, steps)) {
    int free = set.limit - heldCount;
    double cycles = stepCount / 2.0;
    registers[set.file] =
        std::max(registers[set.file], free > 0 ? cycles / free : cycles * (2 - free));
  }
}

} // namespace deploy::aie2p
