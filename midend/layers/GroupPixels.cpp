// Groups the pixels of those convolutions that the cost model finds faster that way.

#include "midend/Passes.h"
#include "midend/layers/PixelGroups.h"
#include "midend/nn/Constants.h"
#include "midend/tiles/Search.h"
#include "midend/tiles/Selection.h"
#include "midend/tiles/model/CostModel.h"
#include "support/Interrupt.h"

#include "llvm/Support/xxhash.h"

namespace deploy::array {
#define GEN_PASS_DEF_GROUPPIXELS
#include "midend/ArrayPasses.h.inc"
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

/// Estimates layers as the stage `tiles` would, in a module of its own.
class Trials {
public:
  explicit Trials(ModuleOp model) : module(ModuleOp::create(model.getLoc())), kernels(*module) {
    Target::of(model).attachTo(*module);
  }

  std::optional<tile::NestCost> costOf(LayerOp layer) {
    auto builder = OpBuilder::atBlockEnd(module->getBody());
    IRMapping tensors;
    for (Operation *access : accessesOf(layer))
      if (TensorOp tensor = tensorOf(access))
        tensors.map(tensor.getResult(), tile::convertTensor(builder, tensor).getResult());
    OwningOpRef<tile::NestOp> nest = tile::selectKernels(builder, layer, tensors, kernels);
    tile::Dataflow flow(*nest, models);
    std::optional<tile::Tiling> tiling = findRoughTiling(flow);
    if (!tiling)
      return std::nullopt;
    return estimateCost(tile::TiledNest(flow, *tiling), flow.costs);
  }

private:
  OwningOpRef<ModuleOp> module;
  tile::KernelTable kernels;
  tile::KernelModels models;
};

double cyclesWithGroups(Trials &trials, const SlidingWindows &windows, int64_t pixels) {
  SmallVector<LayerOp, 2> layers = windows.group(pixels);
  double cycles = layers.empty() ? kNever : 0;
  for (LayerOp layer : layers) {
    std::optional<tile::NestCost> cost = trials.costOf(layer);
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
int64_t chooseGroupSize(Trials &trials, LayerOp layer, const SlidingWindows &windows) {
  auto isPossible = [&](int64_t size) {
    return size <= windows.pixelsInRow() && size * windows.filters() <= kMostFilters;
  };
  std::optional<tile::NestCost> alone = isPossible(2) ? trials.costOf(layer) : std::nullopt;
  if (!alone || alone->running() < Target::of(layer).costs.toCycles(kLeastMicroseconds))
    return 1;
  int64_t best = 1;
  double bestCycles = alone->total();
  for (int64_t wanted = 2, last = 1; wanted <= 4 * best && !isInterrupted(); wanted *= 2) {
    int64_t size = groupSizeNear(wanted, windows.pixelsInRow());
    if (!isPossible(size) || size == std::exchange(last, size))
      continue;
    if (double cycles = cyclesWithGroups(trials, windows, size); cycles < kWorthwhile * bestCycles)
      std::tie(best, bestCycles) = std::pair(size, cycles);
  }
  return best;
}

struct GroupPixelsPass : array::impl::GroupPixelsBase<GroupPixelsPass> {
  void runOnOperation() override {
    Trials trials(getOperation());
    std::map<Shape, int64_t> chosen;
    /// For the hash of large weights, the shape that first read them and its choice.
    std::map<uint64_t, std::pair<int64_t, int64_t>> shared;
    // A model's shapes are usually listed in ascending order, and the largest has most to lose.
    SmallVector<func::FuncOp> functions = to_vector(getOperation().getOps<func::FuncOp>());
    for (func::FuncOp function : reverse(functions)) {
      for (LayerOp layer : to_vector(function.getOps<LayerOp>())) {
        std::optional<SlidingWindows> windows = SlidingWindows::of(layer);
        if (!windows)
          continue;
        auto [entry, isNew] = chosen.try_emplace(signatureOf(layer));
        if (isNew)
          entry->second = chooseGroupSize(trials, layer, *windows);
        int64_t size = entry->second;
        ArrayRef<char> weights = nn::ConstantData::of(windows->weights())->bytes();
        if (functions.size() > 1 && weights.size() > kSmallWeightsBytes) {
          uint64_t hash = llvm::xxh3_64bits(StringRef(weights.data(), weights.size()));
          auto [variant, first] = shared.try_emplace(hash, variantOf(function), size).first->second;
          size = variant != variantOf(function) && first <= windows->pixelsInRow() ? first : size;
        }
        if (size > 1 && !windows->group(size).empty())
          eraseWithConstants(layer);
      }
    }
  }
};

} // namespace
