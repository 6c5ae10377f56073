// Estimates how long a tiled layer takes, from the costs that the emulator's clock uses too.

#include "midend/tiling/CostModel.h"

#include "midend/array/Fabric.h"
#include "midend/tiling/Sweeps.h"
#include "xdna/array/Costs.h"

using namespace llvm;
using namespace deploy;
using namespace deploy::array;
using xdna::Costs;
using xdna::kWordBytes;

namespace {

/// What the interpreter takes to start one transfer and wait for it.
constexpr double kTransferCycles = 25;
/// Stream operations that set up one ring, and one core's way out through the memory tile.
constexpr double kRingOperations = 4, kOutputOperations = 3.25;
/// The part of a layer's set-up that the layer before it does not hide, in a typical model.
constexpr double kExposedSetUp = 0.6;
/// Things that should go on side by side do get in each other's way.
constexpr double kInterference = 0.05;

/// Those that a column takes beyond that to interleave its results, and to stop again.
constexpr double kInterleavingOperations = 12;

/// By how much short runs make DRAM slower.
double wasteOf(const Costs &costs, int64_t runWords) {
  return costs.dramSlowdown(double(runWords * kWordBytes));
}

/// A stream operation that writes some words of a descriptor, or pushes one.
double operationCycles(const Costs &costs) {
  constexpr size_t kTypicalWords = 3;
  return costs.toCycles(costs.blockWriteMicroseconds(kTypicalWords));
}

/// Taking in tokens that arrive together, and waiting for each.
double tokenCycles(const Costs &costs, double tokens) {
  return costs.toCycles(costs.interruptMicroseconds +
                        tokens * (costs.tokenMicroseconds + costs.tokenWaitMicroseconds));
}

Sweep firstTileInDram(const TiledLayer &layer, const Slot &slot) {
  return TileTraffic(slot, layer.tiling.tile).inDram(Shape(layer.plan.sizes.size(), 0));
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
  double shimTasks = 0;
  int tensors = 0;
  bool hasConstants = false;

  int sources() const { return tensors + int(hasConstants); }
};

class Estimator {
public:
  Estimator(const TiledLayer &layer, const Costs &costs)
      : costs(costs), layer(layer), plan(layer.plan), tiling(layer.tiling) {}

  LayerCost run();

private:
  StreamLoad &loadOn(Port port) { return loads[static_cast<int>(port)]; }
  double countOf(Port port) const {
    return double(port == Port::Row ? tiling.rows : tiling.columns);
  }
  int64_t slicesOn(const Slot &slot) const {
    return slot.kind == Slot::Kind::Result ? tiling.rows : layer.slicesOf(slot);
  }
  /// How often a memory tile sends again what it has fetched once.
  int64_t replaysOn(Port port) const {
    return tiling.resident && port == Port::Column ? layer.stepsOf(layer.repeatingDims()) : 1;
  }
  void addTraffic(int index);
  double countShimTasks(const Slot &slot, Sweep sweep);

  const Costs &costs;
  const TiledLayer &layer;
  const Plan &plan;
  const Tiling &tiling;
  std::array<StreamLoad, 3> loads;
  SmallVector<double> stageCycles;
  LayerCost cost;
};

/// A task covers a descriptor's three dimensions and one loop around them. On a stream that has
/// other sources too, that loop has to be the one in which they take turns.
double Estimator::countShimTasks(const Slot &slot, Sweep sweep) {
  int64_t perWord = kWordBytes / elementBytes(slot.storage);
  auto stepOf = [&](int64_t dim, int64_t tiles) {
    return tiles * tiling.tile[dim] * slot.view.strides[dim] / perWord;
  };
  Port port = layer.portOf(slot);
  if (slicesOn(slot) > 1)
    sweep.repeat(tiling.rows, stepOf(tiling.rowDim, 1));
  size_t room = xdna::kShimLimits.dimensions + 1;
  bool moves = false;
  for (int64_t dim : reverse(tiling.order)) {
    moves |= contains(slot.dims, dim) && layer.steps[dim] > 1;
    if (!moves || layer.steps[dim] == 1 || !layer.isInLoop(slot.dims, dim) ||
        (replaysOn(port) > 1 && contains(layer.repeatingDims(), dim)))
      continue;
    int64_t step = stepOf(dim, (dim == tiling.rowDim ? tiling.rows : 1) *
                                   (dim == tiling.columnDim ? tiling.columns : 1));
    bool takesTurns = loadOn(port).sources() > 1 &&
                      (loadOn(port).tensors > 1 || !contains(plan.roles.streamed, dim));
    // A short loop whose step is too long for a dimension becomes the links of a chain.
    if (!takesTurns && step != 0 && !fitsStep(xdna::TileKind::Shim, step) &&
        layer.steps[dim] <= fabric::kMaxShimChain)
      continue;
    if (takesTurns || !fitsStep(xdna::TileKind::Shim, step)) {
      sweep.walks.push_back({layer.steps[dim], -1});
      room = std::min(room, sweep.walks.size());
    } else {
      sweep.repeat(layer.steps[dim], step);
    }
  }
  double tasks = 1;
  for (auto [index, walk] : enumerate(sweep.walks))
    if (index + 1 >= room)
      tasks *=
          double(index + 1 == room ? divideUp(walk.count, xdna::kMaxIterationSize) : walk.count);
  return tasks;
}

void Estimator::addTraffic(int index) {
  const Slot &slot = plan.slots[index];
  Port port = layer.portOf(slot);
  StreamLoad &load = loadOn(port);
  auto times = double(layer.timesFor(layer.reloadDims(slot)));
  auto bytes = double(streamWordsOf(slot, tiling.tile) * kWordBytes * slicesOn(slot));
  load.bytes += bytes * times;
  cost.cores += times * kTransferCycles * (layer.slicesOf(slot) > 1 ? 1.5 : 1);

  for (auto [stage, cycles] : zip_equal(plan.stages, stageCycles)) {
    if (stage.output != index && !is_contained(stage.inputs, index))
      continue;
    if (layer.depthOf(index) == 1 && times > 1)
      load.blockedCycles += cycles;
  }
  bool neededFirst = plan.roles.streamed == 0 || (slot.dims & plan.roles.streamed) != 0 ||
                     plan.roles.k.dims.empty();
  if (neededFirst || port == Port::Output)
    load.firstBytes += bytes;

  double waste = 1;
  if (slot.kind != Slot::Kind::Constant) {
    Sweep sweep = firstTileInDram(layer, slot);
    bool interleaves = port == Port::Output && interleavesResults(layer);
    waste = wasteOf(costs, runWordsOf(sweep) * (interleaves ? tiling.rows : 1));
    if (interleaves)
      cost.setUp += countOf(port) * kInterleavingOperations * operationCycles(costs);
    load.shimTasks += countShimTasks(slot, sweep) * (load.hasConstants ? 2 : 1);
  }
  load.shimBytes += bytes * waste * times / double(replaysOn(port));
  cost.dram +=
      bytes * waste * times / double(replaysOn(port)) * countOf(port) / costs.dramBytesPerCycle();
}

LayerCost Estimator::run() {
  double lastStep = 0;
  for (const Stage &stage : plan.stages) {
    double cycles = layer.cyclesOf(stage);
    stageCycles.push_back(cycles * double(layer.timesRun(stage)));
    cost.cores += stageCycles.back();
    lastStep += cycles;
  }
  for (const Slot &slot : plan.slots) {
    if (slot.kind == Slot::Kind::Constant)
      loadOn(layer.portOf(slot)).hasConstants = true;
    else if (slot.kind != Slot::Kind::Temporary)
      ++loadOn(layer.portOf(slot)).tensors;
  }
  for (auto [index, slot] : enumerate(plan.slots))
    if (slot.kind != Slot::Kind::Temporary)
      addTraffic(int(index));

  double transfer = costs.toCycles(costs.shimTransferMicroseconds());
  double operation = operationCycles(costs);
  double firstIn = 0, firstInDram = 0;
  for (Port port : {Port::Row, Port::Column, Port::Output}) {
    const StreamLoad &load = loadOn(port);
    if (load.sources() == 0)
      continue;
    bool isOutput = port == Port::Output;
    double rate = isOutput              ? costs.shimWriteBytesPerCycle
                  : replaysOn(port) > 1 ? costs.streamBytesPerCycle
                                        : costs.shimReadBytesPerCycle;
    // A core hands its results to the memory tile on a stream of its own.
    double atCore = load.bytes / costs.streamBytesPerCycle / (isOutput ? double(tiling.rows) : 1);
    double atShim =
        load.shimBytes / (isOutput ? costs.shimWriteBytesPerCycle : costs.shimReadBytesPerCycle);
    cost.streams = std::max({cost.streams, load.bytes / rate, atShim, atCore + load.blockedCycles});
    cost.setUp +=
        countOf(port) *
        (transfer * load.sources() +
         operation * (isOutput ? 2 + kOutputOperations * double(tiling.rows) : kRingOperations));
    cost.commands += countOf(port) * (transfer * std::max(0.0, load.shimTasks - load.sources()) +
                                      tokenCycles(costs, 1) *
                                          std::max(0.0, load.shimTasks - xdna::kTaskQueueDepth));

    double inDram = load.firstBytes * countOf(port) / costs.dramBytesPerCycle();
    if (isOutput) {
      cost.ramp += std::max(load.firstBytes / rate, inDram) +
                   load.firstBytes / double(tiling.rows) / costs.streamBytesPerCycle;
    } else {
      firstIn = std::max(firstIn, load.firstBytes / rate);
      firstInDram += inDram;
    }
  }
  // What the ramp covers is not counted twice.
  double fill = std::max(firstIn, firstInDram);
  cost.dram = std::max(0.0, cost.dram - firstInDram -
                                loadOn(Port::Output).firstBytes * countOf(Port::Output) /
                                    costs.dramBytesPerCycle());
  cost.streams = std::max(0.0, cost.streams - firstIn);
  cost.cores -= lastStep;
  cost.ramp +=
      costs.shimReadStartCycles + fill + lastStep + tokenCycles(costs, countOf(Port::Output));
  // Nothing hides the time by which a panel arrives more slowly than its first pass takes it.
  if (int64_t replays = replaysOn(Port::Column); replays > 1) {
    double fetching =
        loadOn(Port::Column).bytes * countOf(Port::Column) / costs.dramBytesPerCycle();
    cost.ramp += std::max(0.0, fetching - 1.5 * cost.cores) / double(replays);
  }
  return cost;
}

} // namespace

double LayerCost::running() const {
  double longest = std::max({cores, streams, dram, commands});
  return ramp + longest + kInterference * (cores + streams + dram + commands - longest);
}

double LayerCost::total() const { return running() + kExposedSetUp * setUp; }

bool array::interleavesResults(const TiledLayer &layer) {
  const Tiling &tiling = layer.tiling;
  const Slot &slot = layer.plan.slots[layer.plan.result];
  // An edge that cuts through a column's tiles would need other descriptors in some steps.
  if (tiling.rows == 1 || slot.view.strides[tiling.rowDim] != 1 ||
      tiling.tile[tiling.rowDim] % kernel::kBlockSide != 0 ||
      layer.plan.sizes[tiling.rowDim] % (tiling.rows * tiling.tile[tiling.rowDim]) != 0)
    return false;
  const Costs &costs = layer.plan.costs;
  Sweep sweep = firstTileInDram(layer, slot);
  int64_t run = runWordsOf(sweep);
  auto bytes = double(sweep.words() * kWordBytes * tiling.rows * layer.timesFor(slot.dims));
  return bytes * (wasteOf(costs, run) - wasteOf(costs, run * tiling.rows)) /
             costs.dramBytesPerCycle() >
         kInterleavingOperations * operationCycles(costs);
}

LayerCost array::estimateCost(const TiledLayer &layer, const Costs &costs) {
  return Estimator(layer, costs).run();
}
