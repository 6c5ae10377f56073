// Estimates how long a tiled nest takes, from the costs that the emulator's clock uses too.

#include "midend/tiles/model/CostModel.h"

#include "midend/array/Fabric.h"
#include "midend/kernel/Panels.h"
#include "midend/tiles/model/Folding.h"

using namespace mlir;

namespace deploy::tile {
namespace {

using xdna::Costs;
using xdna::kWordBytes;

/// The interpreter takes 27 cycles to start a transfer and wait for it in two commands, and 16 in
/// one (docs/scripts.md). It can join them only at times.
constexpr double kTransferCycles = 25;
/// A core that keeps one slice of several starts a second task, for half of that, to drop the rest.
constexpr double kSlicedTransferCycles = 1.5 * kTransferCycles;

/// Stream operations that set up a ring: a descriptor and a push, to fill it and to drain it.
constexpr double kRingOperations = 4;
/// A column's join takes a descriptor and a push, and each of its cores a push and two descriptors.
/// The further quarter is for a trimmed result, whose descriptor has more words to write.
constexpr double kJoinOperations = 2, kOutputOperations = 3.25;
/// Interleaving makes the join's chain five descriptors longer. All nine are written, and three of
/// the usual ones must be written back for the next nest.
constexpr double kInterleavingOperations = 12;
/// A channel that reads or writes a shard takes one descriptor and a push.
constexpr double kShardOperations = 2;
/// A descriptor is rewritten in part: mostly its length, its address and one step.
constexpr size_t kWordsInOperation = 3;

// The next four stand for what a nest cannot know of its neighbours and of the arbiters. They are
// tuned on the benchmarks' emulated times (docs/performance.md).

/// The part of a nest's set-up that the nest before it does not hide.
constexpr double kExposedSetUp = 0.6;
/// A short nest has short neighbours, which hide at most this share of its own time.
constexpr double kHidingShare = 0.25;
/// The part of the shorter activities that shows although the longest runs beside them.
constexpr double kInterference = 0.05;
/// In a ranking they count for so much more. Weights gather while the nest before runs, so the
/// longest activity is often not the one that it seems to be. That changes little in a long nest.
constexpr double kDoubt = 0.13, kMostDoubtedCycles = 5e5;

/// By how much short runs make DRAM slower.
double wasteOf(const Costs &costs, int64_t runWords, bool isShared = false) {
  return costs.dramSlowdown(double(runWords * kWordBytes), isShared);
}

double operationCycles(const Costs &costs) {
  return costs.toCycles(costs.blockWriteMicroseconds(kWordsInOperation));
}

/// The stream waits by a poll for each task. The slower ways of --conservative are left out, so
/// that it gets the same tilings, and with them the same bits.
double waitCycles(const Costs &costs, double tasks) {
  return costs.toCycles(tasks * costs.pollMicroseconds);
}

Sweep firstTile(const TiledNest &nest, const Action &copy) {
  return TileWalk(nest, copy).inTensor(Shape(nest.steps.size(), 0));
}

int64_t runWordsOf(const Sweep &sweep) {
  return sweep.walks.empty() || sweep.walks[0].step != 1 ? 1 : sweep.walks[0].count;
}

/// What one kind of stream carries, for each row or column that is in use.
struct StreamLoad {
  double bytes = 0;
  /// The same, as the shim feels them: short runs take it longer.
  double shimBytes = 0;
  double firstBytes = 0;
  /// Time for which a kernel holds a buffer that has no twin.
  double blockedCycles = 0;
  int tensors = 0;
  bool hasConstants = false, isOnChip = false;

  int sources() const { return tensors + int(hasConstants); }
};

class Estimator {
public:
  Estimator(const TiledNest &nest, const Costs &costs)
      : costs(costs), nest(nest), flow(nest.flow), tiling(nest.tiling) {}

  NestCost run(double toBeat);

private:
  StreamLoad &loadOn(Port port) { return loads[static_cast<int>(port)]; }
  double countOf(Port port) const {
    return double(port == Port::Row ? tiling.rows : tiling.columns);
  }
  /// How often a memory tile sends what it has fetched once.
  int64_t passesOn(Port port) const {
    return port == Port::Column ? nest.stepsOf(nest.replayed) : 1;
  }
  void addCopy(int index);
  double addShards(Port port);
  void addStreams(double lastStep);
  void addCommands(Port port);
  void addPreparation(const Preparation &preparation);

  const Costs &costs;
  const TiledNest &nest;
  const Dataflow &flow;
  const Tiling &tiling;
  std::array<StreamLoad, 3> loads;
  /// By action, for all its runs.
  SmallVector<double, 16> callCycles;
  NestCost cost;
};

void Estimator::addCopy(int index) {
  const Action &copy = flow.actions[index];
  Port port = nest.portOf(copy);
  StreamLoad &load = loadOn(port);
  load.hasConstants |= copy.isLaidOut();
  load.tensors += int(!copy.isLaidOut());
  auto times = double(nest.runsOf(index));
  auto bytes = double(streamWordsOf(nest, copy) * kWordBytes * nest.slicesOf(copy));
  load.bytes += bytes * times;
  cost.cores +=
      times * (copy.isLoad() && nest.slicesOf(copy) > 1 ? kSlicedTransferCycles : kTransferCycles);

  if (nest.isLate(index))
    cost.cores +=
        times * bytes / costs.streamBytesPerCycle / double(copy.isStore() ? tiling.rows : 1);
  if (times > 1 && nest.copiesOf(copy.buffers[0]) == 1)
    for (auto [action, cycles] : zip_equal(flow.actions, callCycles))
      load.blockedCycles += is_contained(action.buffers, copy.buffers[0]) ? cycles : 0;
  // A product's epilogue gets its operands while the sums gather.
  if (copy.isStore() || !copy.isEpilogue || flow.streamed == 0 || !flow.product())
    load.firstBytes += bytes;
  if (load.isOnChip = copy.isOnChip(); load.isOnChip)
    return;

  double waste = 1;
  if (!copy.isLaidOut()) {
    bool interleaves = copy.isStore() && interleavesResults(nest, copy);
    bool isShared = port == Port::Row && tiling.rows > 1 && !contains(copy.dims, tiling.rowDim);
    waste = wasteOf(costs, runWordsOf(firstTile(nest, copy)) * (interleaves ? tiling.rows : 1),
                    isShared);
    if (interleaves)
      cost.setUp += countOf(port) * kInterleavingOperations * operationCycles(costs);
  }
  double fetched = bytes * waste * times / double(passesOn(port));
  load.shimBytes += fetched;
  cost.dram += fetched * countOf(port) / costs.dramBytesPerCycle();
}

/// Returns the cycles in which the first tile passes.
double Estimator::addShards(Port port) {
  const StreamLoad &load = loadOn(port);
  // Each core has a stream and a channel of its own for its results.
  double streams = port == Port::Output ? double(tiling.rows) : 1;
  double rate = streams * costs.streamBytesPerCycle;
  cost.streams = std::max(cost.streams, load.bytes / rate + load.blockedCycles);
  cost.setUp +=
      countOf(port) * streams * load.sources() * kShardOperations * operationCycles(costs);
  return load.firstBytes / rate;
}

void Estimator::addStreams(double lastStep) {
  double transfer = costs.toCycles(costs.shimTransferMicroseconds());
  double firstIn = 0, firstInDram = 0, lastInDram = 0;
  for (Port port : {Port::Row, Port::Column, Port::Output}) {
    const StreamLoad &load = loadOn(port);
    if (load.sources() == 0)
      continue;
    bool isOutput = port == Port::Output;
    if (load.isOnChip) {
      double first = addShards(port);
      cost.ramp += isOutput ? first : 0;
      firstIn = std::max(firstIn, isOutput ? 0 : first);
      continue;
    }
    double shimRate = isOutput ? costs.shimWriteBytesPerCycle : costs.shimReadBytesPerCycle;
    double rate = passesOn(port) > 1 ? costs.streamBytesPerCycle : shimRate;
    // A core hands its results to the memory tile on a stream of its own.
    double atCore = load.bytes / costs.streamBytesPerCycle / (isOutput ? double(tiling.rows) : 1);
    cost.streams = std::max(
        {cost.streams, load.bytes / rate, load.shimBytes / shimRate, atCore + load.blockedCycles});
    double operations =
        isOutput ? kJoinOperations + kOutputOperations * double(tiling.rows) : kRingOperations;
    cost.setUp += countOf(port) * (transfer * load.sources() + operationCycles(costs) * operations);

    double inDram = load.firstBytes * countOf(port) / costs.dramBytesPerCycle();
    if (isOutput) {
      lastInDram = inDram;
      cost.ramp += std::max(load.firstBytes / rate, inDram) +
                   load.firstBytes / double(tiling.rows) / costs.streamBytesPerCycle;
    } else {
      firstIn = std::max(firstIn, load.firstBytes / rate);
      firstInDram += inDram;
    }
  }
  // What the ramp covers is not counted twice.
  cost.dram = std::max(0.0, cost.dram - firstInDram - lastInDram);
  cost.streams = std::max(0.0, cost.streams - firstIn);
  cost.cores -= lastStep;
  cost.ramp += costs.shimReadStartCycles + std::max(firstIn, firstInDram) + lastStep;
  cost.ramp += waitCycles(costs, countOf(Port::Output));
  // The next resident panel arrives during the last pass, and the cores wait for the rest of it.
  if (int64_t passes = passesOn(Port::Column); passes > 1) {
    double fetching =
        loadOn(Port::Column).bytes * countOf(Port::Column) / costs.dramBytesPerCycle();
    cost.cores += std::max(0.0, fetching - cost.cores) / double(passes);
  }
}

/// The first row or column stands for all.
void Estimator::addCommands(Port port) {
  bool isOnChip = loadOn(port).isOnChip;
  TaskLimits limits{isOnChip ? xdna::TileKind::Memory : xdna::TileKind::Shim, fabric::kMaxChain};
  double descriptors = 0;
  for (Stretch stretch : nest.stretches()) {
    Traffic traffic = port != Port::Output ? loadTraffic(nest, stretch, port, 0)
                      : isOnChip ? collectTraffic(nest, stretch, 0, tiling.rows - 1, nullptr)
                                 : storeTraffic(nest, stretch, 0);
    descriptors += double(countDescriptors(fold(std::move(traffic), limits), limits));
  }
  double channels = countOf(port) * double(isOnChip && port == Port::Output ? tiling.rows : 1);
  double transfer = isOnChip ? kShardOperations * operationCycles(costs)
                             : costs.toCycles(costs.shimTransferMicroseconds());
  double wait = waitCycles(costs, 1);
  cost.commands += channels * (transfer * std::max(0.0, descriptors - loadOn(port).sources()) +
                               wait * std::max(0.0, descriptors - xdna::kTaskQueueDepth));
}

/// Nothing else runs meanwhile, but a border is filled during the nest before.
void Estimator::addPreparation(const Preparation &preparation) {
  double operations = 0, shims = 0, fetched = 0, copied = 0;
  for (const Preparation::Fill &fill : preparation.fills) {
    shims += double(!fill.targets.empty());
    operations += double(fill.targets.size() + 2 * size_t(!fill.targets.empty()));
    fetched += double(preparation.fillsWithResults ? fill.source.words() * kWordBytes : 0);
  }
  for (const Preparation::Copies &copies : preparation.copies) {
    operations += double(copies.sources.size() + copies.targets.size());
    double bytes = 0;
    for (const Sweep &source : copies.sources)
      bytes += double(source.words() * kWordBytes);
    copied = std::max(copied, bytes);
  }
  cost.setUp += operations * operationCycles(costs) +
                shims * costs.toCycles(costs.shimTransferMicroseconds());
  double waits = preparation.fillsWithResults ? shims : double(preparation.copies.size());
  cost.ramp += fetched / costs.dramBytesPerCycle() + copied / costs.streamBytesPerCycle +
               2 * waitCycles(costs, waits);
}

NestCost Estimator::run(double toBeat) {
  double lastStep = 0;
  for (auto [index, action] : enumerate(flow.actions)) {
    double cycles = action.isCall() ? action.kernel->cycles(action.site, tiling.tile) : 0;
    cost.cores += callCycles.emplace_back(cycles * double(nest.runsOf(int(index))));
    lastStep += cycles;
  }
  for (auto [index, action] : enumerate(flow.actions))
    if (!action.isCall())
      addCopy(int(index));
  addStreams(lastStep);
  for (const Preparation &preparation : flow.preparations)
    addPreparation(preparation);
  // Each step around a counted loop becomes a nest of its own.
  if (flow.countedDim >= 0)
    cost.ramp += double(nest.stepsOf(~flow.reducedDims()) - 1) * (cost.ramp + cost.setUp / 2);
  for (Port port : {Port::Output, Port::Row, Port::Column})
    if (cost.total() < toBeat && loadOn(port).sources() > 0)
      addCommands(port);
  return cost;
}

} // namespace

static double longestOf(const NestCost &cost) {
  return std::max({cost.cores, cost.streams, cost.dram, cost.commands});
}

static double shorterOf(const NestCost &cost) {
  return cost.cores + cost.streams + cost.dram + cost.commands - longestOf(cost);
}

double NestCost::running() const {
  return ramp + longestOf(*this) + kInterference * shorterOf(*this);
}

double NestCost::total() const {
  return running() + kDoubt * std::min(shorterOf(*this), kMostDoubtedCycles) +
         std::max(kExposedSetUp * setUp, setUp - kHidingShare * running());
}

double leastCycles(const Dataflow &flow, const Tiling &tiling) {
  auto shareOf = [&](DimSet dims, int64_t dim, int64_t parts) {
    double points = 1;
    for (int64_t each : toDims(dims))
      points *= double(flow.sizes[each]) / double(each == dim ? parts : 1);
    return points;
  };
  // Each element passes its stream at least once, and each multiplication is made.
  std::array<double, 3> bytes = {};
  double macs = 0, operations = kJoinOperations + kOutputOperations * double(tiling.rows);
  for (const Action &action : flow.actions) {
    if (action.isCall()) {
      DimSet dims = action.dims & ~flow.whole;
      for (const Layout &operand : action.site.operands)
        dims |= operand.dims() & action.dims;
      if (action.kernel->isProduct())
        macs += double(action.kernel->productsAt(action.site)) *
                shareOf(dims, tiling.columnDim, tiling.columns) / double(tiling.rows);
      continue;
    }
    const Layout &layout = flow.layoutOf(action);
    DimSet dims = action.indexing.dims() & ~layout.taps();
    bool isDirect = action.isStore() && action.isOnChip();
    bool byColumn = action.isStore() || (tiling.columnDim >= 0 && contains(dims, tiling.columnDim));
    bytes[action.isStore() ? 2 : byColumn] +=
        (byColumn ? shareOf(dims, tiling.columnDim, tiling.columns)
                  : shareOf(dims, tiling.rowDim, tiling.rows)) *
        (layout.encoding == Encoding::Nibbles || action.isCoded
             ? 0.5
             : double(layout.isPanel() ? 1 : elementBytes(layout.storage))) /
        double(isDirect ? tiling.rows : 1);
    operations = isDirect ? kShardOperations * double(tiling.rows) : operations;
  }
  double setUp = double(tiling.columns) * operationCycles(flow.costs) * operations;
  return kExposedSetUp * setUp + std::max(std::ranges::max(bytes) / flow.costs.streamBytesPerCycle,
                                          macs / Costs::kMacsPerCycle);
}

bool interleavesResults(const TiledNest &nest, const Action &store) {
  const Tiling &tiling = nest.tiling;
  // An edge that cuts through a column's tiles would need other descriptors in some steps.
  if (tiling.rows == 1 || store.indexing.strides[tiling.rowDim] != 1 ||
      tiling.tile[tiling.rowDim] % kernel::kBlockSide != 0 ||
      nest.flow.sizes[tiling.rowDim] % (tiling.rows * tiling.tile[tiling.rowDim]) != 0)
    return false;
  const Costs &costs = nest.flow.costs;
  Sweep sweep = firstTile(nest, store);
  int64_t run = runWordsOf(sweep);
  auto bytes = double(sweep.words() * kWordBytes * tiling.rows * nest.stepsOf(store.dims));
  return bytes * (wasteOf(costs, run) - wasteOf(costs, run * tiling.rows)) /
             costs.dramBytesPerCycle() >
         kInterleavingOperations * operationCycles(costs);
}

NestCost estimateCost(const TiledNest &nest, const Costs &costs, double toBeat) {
  return Estimator(nest, costs).run(toBeat);
}

} // namespace deploy::tile
