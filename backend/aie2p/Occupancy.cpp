// Liveness in an exposed pipeline. A unit is occupied when a write lands in it, and whenever on
// some path the next thing to happen to it is a read. Accesses happen cycles after their
// instructions issue, perhaps in another block, so the data flow carries masks of times.

#include "backend/aie2p/Allocate.h"

#include <map>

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
};

/// The bundles that can follow each bundle of the function.
std::vector<llvm::SmallVector<int, 2>> linkBundles(const MachineFunction &function,
                                                   llvm::ArrayRef<int> starts) {
  std::vector<llvm::SmallVector<int, 2>> successors(starts.back());
  for (int bundle = 0; bundle + 1 < starts.back(); ++bundle)
    successors[bundle].push_back(bundle + 1);
  for (auto [block, start] : llvm::zip(function.blocks, starts)) {
    if (block.target >= 0)
      successors[start + block.length - 1].push_back(starts[block.target]);
    if (block.loop)
      successors[start + block.length - 1].push_back(start + block.loop->firstCycle);
  }
  return successors;
}

class OccupancyAnalysis {
public:
  explicit OccupancyAnalysis(const MachineFunction &function);
  llvm::BitVector analyze(int unit) const;

private:
  /// A bundle, as reached by one path. Where paths join they stay apart until the pipeline has
  /// forgotten them, since what is in flight on one does not meet what is in flight on another.
  struct Point {
    int bundle = 0;
    int predecessor = -1; ///< Any will do: all agree on what is in flight.
    llvm::SmallVector<int, 2> successors;
  };

  void addAccesses(const Instr &instr, int bundle);
  void findPoints(llvm::ArrayRef<llvm::SmallVector<int, 2>> successors);
  std::vector<Steps> findLaterReads(llvm::ArrayRef<Accesses> issued, bool isLiveAtExit) const;
  llvm::BitVector findDefined(llvm::ArrayRef<Accesses> inFlight, bool isDefinedAtEntry) const;

  int entryUnit, exitUnit;
  int bundleCount = 0;
  std::vector<Point> points;
  std::vector<llvm::SmallVector<std::pair<int, Accesses>>> accessesOfUnit;
};

OccupancyAnalysis::OccupancyAnalysis(const MachineFunction &function)
    : entryUnit(function.entryUnit), exitUnit(function.exitUnit),
      accessesOfUnit(countUnits(function.webs)) {
  std::vector<int> starts = {0};
  for (const MachineBlock &block : function.blocks) {
    for (const Instr &instr : block.instrs)
      addAccesses(instr, bundleCount + instr.cycle);
    if (block.branch)
      addAccesses(*block.branch, bundleCount + block.branch->cycle);
    starts.push_back(bundleCount += block.length);
  }
  findPoints(linkBundles(function, starts));
}

void OccupancyAnalysis::addAccesses(const Instr &instr, int bundle) {
  for (const UnitAccess &read : instr.reads)
    accessesOfUnit[read.unit].push_back({bundle, {.reads = Steps(1) << readStep(read.timing)}});
  for (const UnitAccess &write : instr.writes) {
    Steps steps = Steps(1) << writeStep(write.timing) | Steps(1) << 2 * write.timing.cycle;
    accessesOfUnit[write.unit].push_back({bundle, {.writes = steps}});
  }
}

void OccupancyAnalysis::findPoints(llvm::ArrayRef<llvm::SmallVector<int, 2>> successors) {
  using Path = std::array<int, isa::kPipelineCycles>; // The latest bundle first.
  std::vector<Path> paths(1);
  std::map<Path, int> known;
  points.emplace_back();
  for (size_t index = 0; index < points.size(); ++index) {
    for (int next : successors[points[index].bundle]) {
      Path path = paths[index];
      std::shift_right(path.begin(), path.end(), 1);
      path.front() = next;
      auto [entry, isNew] = known.try_emplace(path, int(points.size()));
      points[index].successors.push_back(entry->second);
      if (isNew) {
        points.push_back({next, int(index)});
        paths.push_back(path);
      }
    }
  }
}

/// For each point, the reads of later bundles that no write of a later bundle serves.
std::vector<Steps> OccupancyAnalysis::findLaterReads(llvm::ArrayRef<Accesses> issued,
                                                     bool isLiveAtExit) const {
  std::vector<Steps> later(points.size());
  for (bool changed = true; changed;) {
    changed = false;
    for (int index = int(points.size()) - 1; index >= 0; --index) {
      Steps reads = points[index].successors.empty() && isLiveAtExit ? oneCycleEarlier(1) : 0;
      for (int next : points[index].successors) {
        Accesses own = issued[points[next].bundle];
        reads |= oneCycleEarlier((later[next] | own.reads) & before(own.writes));
      }
      changed |= std::exchange(later[index], reads) != reads;
    }
  }
  return later;
}

/// The points before which a write may have landed. Reading what is undefined needs no register.
llvm::BitVector OccupancyAnalysis::findDefined(llvm::ArrayRef<Accesses> inFlight,
                                               bool isDefinedAtEntry) const {
  llvm::BitVector defined(points.size(), isDefinedAtEntry);
  llvm::SmallVector<int> work;
  for (auto [point, accesses] : llvm::zip(points, inFlight))
    if (accesses.writes % (1 << kStepsPerCycle) != 0)
      work.append(point.successors);
  while (!work.empty()) {
    int index = work.pop_back_val();
    if (!defined[index])
      work.append(points[index].successors);
    defined.set(index);
  }
  return defined;
}

llvm::BitVector OccupancyAnalysis::analyze(int unit) const {
  llvm::BitVector occupied(kStepsPerCycle * points.size());
  if (accessesOfUnit[unit].empty() && unit != exitUnit)
    return occupied;
  std::vector<Accesses> issued(bundleCount), inFlight;
  for (auto [bundle, accesses] : accessesOfUnit[unit]) {
    issued[bundle].reads |= accesses.reads;
    issued[bundle].writes |= accesses.writes;
  }
  for (const Point &point : points) {
    Accesses earlier = point.predecessor < 0 ? Accesses() : inFlight[point.predecessor];
    inFlight.push_back({earlier.reads >> kStepsPerCycle | issued[point.bundle].reads,
                        earlier.writes >> kStepsPerCycle | issued[point.bundle].writes});
  }

  std::vector<Steps> later = findLaterReads(issued, unit == exitUnit);
  llvm::BitVector defined = findDefined(inFlight, unit == entryUnit);
  for (auto [index, accesses] : llvm::enumerate(inFlight)) {
    bool isDefined = defined[index];
    for (int step = 0; step < kStepsPerCycle; ++step) {
      bool lands = accesses.writes >> step & 1;
      bool isAwaited = (accesses.reads | later[index]) >> step & before(accesses.writes >> step);
      isDefined |= lands;
      if (lands || (isAwaited && isDefined))
        occupied.set(kStepsPerCycle * index + step);
    }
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
