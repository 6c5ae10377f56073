// Liveness in an exposed pipeline. A unit is occupied when a write lands in it, and whenever on
// some path the next thing to happen to it is a read. Accesses happen cycles after their
// instructions issue, perhaps in another block, so the data flow carries masks of times.

#include "backend/aie2p/Allocate.h"

#include <bit>

namespace deploy::aie2p {
namespace {

/// Bit i is the half cycle i after a bundle issues. The highest bit stands for all later ones.
using Steps = uint64_t;
constexpr int kStepsPerCycle = 2;

Steps oneCycleEarlier(Steps steps) {
  constexpr int kHighest = 63;
  return steps << kStepsPerCycle | Steps((steps >> (kHighest - 1)) != 0) << kHighest;
}

/// The steps before the first of `writes`; all of them if there is none.
Steps before(Steps writes) { return (writes & -writes) - 1; }

struct Accesses {
  Steps reads = 0;
  Steps writes = 0;

  bool operator==(const Accesses &) const = default;
};

class OccupancyAnalysis {
public:
  explicit OccupancyAnalysis(const MachineFunction &function);
  llvm::BitVector analyze(int unit) const;

private:
  void addAccesses(const Instr &instr, int bundle);
  std::vector<Steps> findLaterReads(llvm::ArrayRef<Accesses> issued, bool isLiveAtExit) const;

  int exitUnit;
  std::vector<llvm::SmallVector<int, 2>> successors; ///< Of each bundle.
  std::vector<llvm::SmallVector<std::pair<int, Accesses>>> accessesOfUnit;
};

OccupancyAnalysis::OccupancyAnalysis(const MachineFunction &function)
    : exitUnit(function.exitUnit), accessesOfUnit(countUnits(function.webs)) {
  std::vector<int> starts = {0};
  for (const MachineBlock &block : function.blocks)
    starts.push_back(starts.back() + block.length);
  successors.resize(starts.back());
  for (int bundle = 0; bundle + 1 < starts.back(); ++bundle)
    successors[bundle].push_back(bundle + 1);

  for (auto [index, block] : llvm::enumerate(function.blocks)) {
    int start = starts[index], last = start + block.length - 1;
    for (const Instr &instr : block.instrs)
      addAccesses(instr, start + instr.cycle);
    if (block.branch)
      addAccesses(*block.branch, start + block.branch->cycle);
    if (block.target >= 0)
      successors[last].push_back(starts[block.target]);
    if (block.loop)
      successors[last].push_back(start + block.loop->firstCycle);
  }
}

void OccupancyAnalysis::addAccesses(const Instr &instr, int bundle) {
  for (const UnitAccess &read : instr.reads)
    accessesOfUnit[read.unit].push_back({bundle, {.reads = Steps(1) << readStep(read.timing)}});
  for (const UnitAccess &write : instr.writes) {
    Steps steps = Steps(1) << writeStep(write.timing) | Steps(1) << 2 * write.timing.cycle;
    accessesOfUnit[write.unit].push_back({bundle, {.writes = steps}});
  }
}

/// For each bundle, the reads of later bundles that no write of a later bundle serves.
std::vector<Steps> OccupancyAnalysis::findLaterReads(llvm::ArrayRef<Accesses> issued,
                                                     bool isLiveAtExit) const {
  std::vector<Steps> later(issued.size());
  later.back() = isLiveAtExit ? oneCycleEarlier(1) : 0;
  for (bool changed = true; changed;) {
    changed = false;
    for (int bundle = int(issued.size()) - 1; bundle >= 0; --bundle) {
      Steps reads = later[bundle];
      for (int next : successors[bundle])
        reads |= oneCycleEarlier((later[next] | issued[next].reads) & before(issued[next].writes));
      changed |= std::exchange(later[bundle], reads) != reads;
    }
  }
  return later;
}

llvm::BitVector OccupancyAnalysis::analyze(int unit) const {
  int count = int(successors.size());
  llvm::BitVector occupied(kStepsPerCycle * count);
  std::vector<Accesses> issued(count);
  for (auto [bundle, accesses] : accessesOfUnit[unit]) {
    issued[bundle].reads |= accesses.reads;
    issued[bundle].writes |= accesses.writes;
  }
  if (accessesOfUnit[unit].empty() && unit != exitUnit)
    return occupied;
  std::vector<Steps> later = findLaterReads(issued, unit == exitUnit);

  // What is in flight differs from path to path, so each bundle is visited once for each case.
  std::vector<llvm::SmallVector<Accesses, 2>> seen(count);
  llvm::SmallVector<std::pair<int, Accesses>> work = {{0, {}}};
  while (!work.empty()) {
    auto [bundle, inFlight] = work.pop_back_val();
    if (llvm::is_contained(seen[bundle], inFlight))
      continue;
    seen[bundle].push_back(inFlight);
    Steps reads = inFlight.reads | issued[bundle].reads;
    Steps writes = inFlight.writes | issued[bundle].writes;
    for (int step = 0; step < kStepsPerCycle; ++step)
      if ((writes >> step & 1) || ((reads | later[bundle]) >> step & before(writes >> step)))
        occupied.set(kStepsPerCycle * bundle + step);
    for (int next : successors[bundle])
      work.push_back({next, {reads >> kStepsPerCycle, writes >> kStepsPerCycle}});
  }
  return occupied;
}

} // namespace

Occupancy computeOccupancy(const MachineFunction &function) {
  OccupancyAnalysis analysis(function);
  Occupancy occupancy;
  for (const Web &web : function.webs)
    for (int unit = 0; unit < web.unitCount(); ++unit)
      occupancy.push_back(web.file() == File::State ? llvm::BitVector()
                                                    : analysis.analyze(web.firstUnit + unit));
  return occupancy;
}

} // namespace deploy::aie2p
