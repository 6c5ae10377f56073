// Plans a core's data memory for one layer.

#include "midend/tiling/CoreMemory.h"

#include "midend/kernel/Script.h"
#include "midend/tiling/Arena.h"
#include "xdna/array/Costs.h"

using namespace llvm;
using namespace deploy;
using namespace deploy::array;

namespace {

constexpr int64_t kAlignment = kernel::kBlockAlignmentBytes;
constexpr int64_t kBank = xdna::kCoreBankBytes;
constexpr int64_t kMemory = xdna::kCoreTileLimits.memoryBytes;

struct LocalBuffer {
  /// Negative for the sink.
  int slot;
  int64_t copy, bytes;
  /// In stages.
  Lifetime lifetime;
};

/// A temporary is short-lived if it is made anew each time that it is read.
Lifetime lifetimeOf(const TiledLayer &layer, int slot) {
  if (layer.plan.slots[slot].kind != Slot::Kind::Temporary)
    return {};
  Lifetime lifetime{-1, -1};
  const Stage *producer = nullptr;
  for (auto [index, stage] : enumerate(layer.plan.stages)) {
    if (stage.output != slot && !is_contained(stage.inputs, slot))
      continue;
    if (!producer) {
      lifetime.first = int64_t(index);
      producer = &stage;
    }
    if (layer.timesRun(stage) != layer.timesRun(*producer) ||
        stage.isEpilogue != producer->isEpilogue ||
        (stage.gathers && stage.output == slot && layer.stepsOf(layer.plan.roles.streamed) > 1))
      return {};
    lifetime.last = int64_t(index);
  }
  return lifetime;
}

SmallVector<LocalBuffer, 16> buffersOf(const TiledLayer &layer) {
  SmallVector<LocalBuffer, 16> buffers;
  bool needsSink = false;
  for (auto [index, slot] : enumerate(layer.plan.slots)) {
    int64_t bytes = alignUp(slot.bytes(layer.tiling.tile), kAlignment);
    for (int64_t copy : seq(layer.depthOf(int(index))))
      buffers.push_back({int(index), copy, bytes, lifetimeOf(layer, int(index))});
    needsSink |= slot.isLoaded() && layer.slicesOf(slot) > 1;
  }
  if (needsSink)
    buffers.push_back({-1, 0, kSinkBytes, {}});
  return buffers;
}

Range usableMemory(const TiledLayer &layer) {
  return {kernel::kScriptAddress + layer.tiling.scriptBytes, kMemory};
}

/// Estimates the cycles that two buffers would cost if they lay in one bank.
class StallModel {
public:
  explicit StallModel(const TiledLayer &layer) : layer(layer) {
    for (const Stage &stage : layer.plan.stages) {
      cycles.push_back(layer.cyclesOf(stage) * double(layer.timesRun(stage)));
      totalCycles += cycles.back();
    }
  }

  double between(const LocalBuffer &lhs, const LocalBuffer &rhs) const {
    return inKernels(lhs, rhs) + againstDma(lhs, rhs) + againstDma(rhs, lhs);
  }

private:
  /// The accesses for each cycle that a stage makes to a slot.
  double rate(size_t index, int slot) const {
    const Stage &stage = layer.plan.stages[index];
    if (slot < 0 || cycles[index] == 0 ||
        (stage.output != slot && !is_contained(stage.inputs, slot)))
      return 0;
    // A product takes two blocks of each operand for four multiplications, and passes over its sums
    // twice. Any other kernel passes over everything once.
    bool isProduct = stage.kind == Stage::Kind::Matmul;
    if (isProduct && stage.output != slot)
      return 0.5;
    auto vectors = double(layer.plan.slots[slot].bytes(layer.tiling.tile)) / kAlignment;
    return std::min(1.0, (isProduct ? 2 : 1) * vectors / layer.cyclesOf(stage));
  }

  double share(const LocalBuffer &buffer) const { return 1.0 / double(layer.depthOf(buffer.slot)); }

  /// Whether two pairs of buffers take turns in step.
  bool inStep(const LocalBuffer &lhs, const LocalBuffer &rhs) const {
    auto times = [&](int slot) { return layer.timesFor(layer.plan.slots[slot].dims); };
    return lhs.slot >= 0 && rhs.slot >= 0 && share(lhs) < 1 && share(rhs) < 1 &&
           times(lhs.slot) == times(rhs.slot);
  }

  double inKernels(const LocalBuffer &lhs, const LocalBuffer &rhs) const {
    if (lhs.slot < 0 || rhs.slot < 0 || (inStep(lhs, rhs) && lhs.copy != rhs.copy))
      return 0;
    double stalls = 0;
    for (size_t stage : seq(cycles.size()))
      stalls += cycles[stage] * rate(stage, lhs.slot) * rate(stage, rhs.slot);
    return stalls * share(lhs) * (inStep(lhs, rhs) ? 1 : share(rhs));
  }

  double bytesReceived(const LocalBuffer &buffer) const {
    double bytes = 0;
    for (auto [index, slot] : enumerate(layer.plan.slots)) {
      if (!slot.isLoaded() || (buffer.slot >= 0 && buffer.slot != int(index)))
        continue;
      double tiles = buffer.slot < 0 ? double(layer.slicesOf(slot) - 1) : share(buffer);
      bytes += tiles * double(slot.bytes(layer.tiling.tile) * layer.timesFor(slot.dims));
    }
    return bytes;
  }

  double againstDma(const LocalBuffer &filled, const LocalBuffer &used) const {
    if (used.slot < 0 || totalCycles == 0 || (inStep(filled, used) && filled.copy == used.copy))
      return 0;
    double accesses = 0;
    for (size_t stage : seq(cycles.size()))
      accesses += cycles[stage] * rate(stage, used.slot);
    double busy = accesses / totalCycles * (inStep(filled, used) ? 1 : share(used));
    return bytesReceived(filled) / 32 * xdna::Costs::kBankStallCyclesPer32Bytes * busy;
  }

  const TiledLayer &layer;
  SmallVector<double> cycles;
  double totalCycles = 0;
};

/// The chance that a byte of one range and a byte of another lie in the same bank.
double bankSharing(Range lhs, Range rhs) {
  double sum = 0;
  for (int64_t bank = 0; bank < kMemory; bank += kBank)
    sum += double(lhs.overlap({bank, bank + kBank}) * rhs.overlap({bank, bank + kBank}));
  return sum / double(lhs.size() * rhs.size());
}

/// Places buffers one by one, each where it stalls least with those before it, and backtracks for
/// better placements while its budget lasts.
class Placer {
public:
  Placer(const TiledLayer &layer, ArrayRef<LocalBuffer> buffers) : buffers(buffers) {
    StallModel model(layer);
    for (const LocalBuffer &lhs : buffers)
      stalls.push_back(
          map_to_vector(buffers, [&](const LocalBuffer &rhs) { return model.between(lhs, rhs); }));
  }

  SmallVector<Range> improve(ArrayRef<Range> packed, Range memory) {
    for (Range range : packed) {
      bestCost += costOf(range);
      placed.push_back(range);
    }
    best = std::exchange(placed, {});
    search(Arena(memory, kAlignment), 0);
    return best;
  }

private:
  double costOf(Range range) const {
    double cost = 0;
    for (auto [other, stall] : zip(placed, stalls[placed.size()]))
      cost += stall * bankSharing(range, other);
    return cost;
  }

  void search(const Arena &arena, double cost) {
    if (placed.size() == buffers.size()) {
      best = placed;
      bestCost = cost;
      return;
    }
    // A buffer starts or ends where a gap or a bank does.
    const LocalBuffer &buffer = buffers[placed.size()];
    std::set<std::pair<double, int64_t>> choices;
    for (Range gap : arena.gaps(buffer.lifetime)) {
      auto consider = [&](int64_t address) {
        if (address >= gap.begin && address + buffer.bytes <= gap.end)
          choices.emplace(cost + costOf({address, address + buffer.bytes}), address);
      };
      consider(gap.begin);
      consider(gap.end - buffer.bytes);
      for (int64_t bank = kBank; bank < kMemory; bank += kBank)
        consider(bank);
    }
    for (auto [total, address] : choices) {
      if (total >= bestCost || --budget < 0)
        return;
      Arena next = arena;
      next.claim(address, buffer.bytes, buffer.lifetime);
      placed.push_back({address, address + buffer.bytes});
      search(next, total);
      placed.pop_back();
    }
  }

  ArrayRef<LocalBuffer> buffers;
  SmallVector<SmallVector<double>> stalls;
  SmallVector<Range> placed, best;
  double bestCost = 0;
  int64_t budget = 4000;
};

} // namespace

int64_t array::excessCoreBytes(const TiledLayer &layer) {
  SmallVector<LocalBuffer, 16> buffers = buffersOf(layer);
  int64_t peak = 0;
  for (int64_t stage : seq<int64_t>(layer.plan.stages.size())) {
    int64_t live = 0;
    for (const LocalBuffer &buffer : buffers)
      live += buffer.lifetime.overlaps({stage, stage}) ? buffer.bytes : 0;
    peak = std::max(peak, live);
  }
  return peak - usableMemory(layer).size();
}

std::optional<CoreMemory> array::planCoreMemory(const TiledLayer &layer, bool avoidStalls) {
  SmallVector<LocalBuffer, 16> buffers = buffersOf(layer);
  // With the lasting buffers first, packing leaves one gap for the rest to share.
  stable_sort(buffers, [](const LocalBuffer &lhs, const LocalBuffer &rhs) {
    return std::pair(lhs.lifetime.last == INT64_MAX, lhs.bytes) >
           std::pair(rhs.lifetime.last == INT64_MAX, rhs.bytes);
  });
  Arena arena(usableMemory(layer), kAlignment);
  SmallVector<Range> ranges;
  for (const LocalBuffer &buffer : buffers) {
    std::optional<int64_t> address = arena.allocate(buffer.bytes, buffer.lifetime);
    if (!address)
      return std::nullopt;
    ranges.push_back({*address, *address + buffer.bytes});
  }
  if (avoidStalls)
    ranges = Placer(layer, buffers).improve(ranges, usableMemory(layer));

  CoreMemory memory;
  memory.addresses.resize(layer.plan.slots.size());
  for (auto [buffer, range] : zip_equal(buffers, ranges)) {
    if (buffer.slot < 0)
      memory.sink = range.begin;
    else
      memory.addresses[buffer.slot].push_back(range.begin);
  }
  return memory;
}
