// Groups the pixels of those convolutions that the cost model finds faster that way.

#include "midend/Passes.h"
#include "midend/layers/PixelGroups.h"
#include "midend/tiling/CostModel.h"
#include "midend/tiling/Search.h"
#include "support/Interrupt.h"

namespace deploy::array {
#define GEN_PASS_DEF_GROUPPIXELS
#include "midend/Passes.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
/// With more filters than this in a group, the multipliers have no time to spare.
constexpr int64_t kMostFilters = 512;
/// A layer that runs for less has little to gain.
constexpr double kLeastMicroseconds = 12;
/// A larger group has more weights, so it must be clearly faster.
constexpr double kWorthwhile = 0.93;

std::optional<LayerCost> costOf(LayerOp layer) {
  Plan plan(layer);
  std::optional<Tiling> tiling = findRoughTiling(plan);
  return tiling ? std::optional(estimateCost(TiledLayer(plan, *tiling))) : std::nullopt;
}

double cyclesWithGroups(const SlidingWindows &windows, int64_t pixels) {
  SmallVector<LayerOp, 2> layers = windows.group(pixels);
  double cycles = layers.empty() ? kNever : 0;
  for (LayerOp layer : layers) {
    std::optional<LayerCost> cost = costOf(layer);
    cycles += cost ? cost->total() : kNever;
    eraseWithConstants(layer);
  }
  return cycles;
}

/// The size near `wanted` that divides the row, if there is one: a rest is a layer of its own.
int64_t groupSizeNear(int64_t wanted, int64_t row) {
  for (int64_t distance : llvm::seq_inclusive<int64_t>(0, wanted / 3 + 1))
    for (int64_t size : {wanted + distance, wanted - distance})
      if (size > wanted / 2 && row % size == 0)
        return size;
  return wanted;
}

/// Doubles the groups for as long as that pays. 1 if it never does.
int64_t chooseGroupSize(LayerOp layer, const SlidingWindows &windows) {
  auto isPossible = [&](int64_t size) {
    return size <= windows.pixelsInRow() && size * windows.filters() <= kMostFilters;
  };
  std::optional<LayerCost> alone = isPossible(2) ? costOf(layer) : std::nullopt;
  if (!alone || alone->running() < Target::of(layer).costs.toCycles(kLeastMicroseconds))
    return 1;
  int64_t best = 1;
  double bestCycles = alone->total();
  for (int64_t wanted = 2, last = 1; wanted <= 4 * best && !isInterrupted(); wanted *= 2) {
    int64_t size = groupSizeNear(wanted, windows.pixelsInRow());
    if (!isPossible(size) || size == std::exchange(last, size))
      continue;
    if (double cycles = cyclesWithGroups(windows, size); cycles < kWorthwhile * bestCycles)
      std::tie(best, bestCycles) = std::pair(size, cycles);
  }
  return best;
}

struct GroupPixelsPass : array::impl::GroupPixelsBase<GroupPixelsPass> {
  void runOnOperation() override {
    // The shapes of a model share their weights, and would each want groups of another size.
    auto functions = getOperation().getOps<func::FuncOp>();
    if (!hasSingleElement(functions))
      return;
    std::map<Shape, int64_t> chosen;
    for (LayerOp layer : to_vector((*functions.begin()).getOps<LayerOp>())) {
      std::optional<SlidingWindows> windows = SlidingWindows::of(layer);
      if (!windows)
        continue;
      auto [entry, isNew] = chosen.try_emplace(signatureOf(layer));
      if (isNew)
        entry->second = chooseGroupSize(layer, *windows);
      if (entry->second > 1 && !windows->group(entry->second).empty())
        eraseWithConstants(layer);
    }
  }
};

} // namespace
