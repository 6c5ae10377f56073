// Chooses by the cost model how each convolution fetches its pixels: in groups, in patches, or
// both.

#include "midend/Passes.h"
#include "midend/array/Lineage.h"
#include "midend/layers/CodedWeights.h"
#include "midend/layers/PixelGroups.h"
#include "midend/layers/Windows.h"
#include "midend/nn/Constants.h"
#include "midend/tiles/ShardPlan.h"
#include "midend/tiles/Trials.h"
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

/// How a convolution fetches its pixels.
struct Form {
  int64_t pixels = 1;
  bool isWindowed = false;
};

void setWindowed(LayerOp layer, bool isWanted) {
  layer.setWindowed(isWanted && productWindowOf(layer, *assignRoles(layer)));
}

SmallVector<LayerOp, 2> group(const SlidingWindows &windows, Form form) {
  SmallVector<LayerOp, 2> layers = windows.group(form.pixels);
  for (LayerOp layer : layers)
    setWindowed(layer, form.isWindowed);
  return layers;
}

double cyclesWithGroups(tile::Trials &trials, const SlidingWindows &windows, Form form) {
  SmallVector<LayerOp, 2> layers = group(windows, form);
  double cycles = layers.empty() ? kNever : 0;
  for (LayerOp layer : layers) {
    cycles += trials.cyclesWithFetches(layer);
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

/// Doubles the groups for as long as that pays, and returns the best form's cycles.
double growGroups(tile::Trials &trials, const SlidingWindows &windows, Form &best, double cycles) {
  for (int64_t wanted = 2, last = 1; wanted <= 4 * best.pixels && !isInterrupted(); wanted *= 2) {
    Form form{groupSizeNear(wanted, windows.pixelsInRow()), best.isWindowed};
    if (form.pixels > windows.pixelsInRow() || form.pixels * windows.filters() > kMostFilters ||
        form.pixels == std::exchange(last, form.pixels))
      continue;
    if (double found = cyclesWithGroups(trials, windows, form); found < kWorthwhile * cycles)
      std::tie(best, cycles) = std::pair(form, found);
  }
  return cycles;
}

/// Groups spare DRAM and fill the multipliers. With many filters, and an image that the memory
/// tiles can hold, there is no need for either.
bool needsNoGroups(LayerOp layer, const SlidingWindows &windows) {
  constexpr int64_t kManyFilters = 64;
  Roles roles = *assignRoles(layer);
  View image = viewOf(roles.a);
  return windows.filters() >= kManyFilters &&
         layer.getSizes()[roles.k.dims.front()] >= 2 * kManyFilters &&
         (image.end() - image.offset) * elementBytes(tensorOf(roles.a).getStorage()) <
             tile::kChipBytes / 2;
}

Form chooseForm(tile::Trials &trials, LayerOp layer, std::optional<SlidingWindows> windows) {
  bool hasWindow = productWindowOf(layer, *assignRoles(layer)).has_value();
  std::optional<tile::NestCost> alone =
      hasWindow || 2 * windows->filters() <= kMostFilters ? trials.costOf(layer) : std::nullopt;
  if (!alone || alone->running() < Target::of(layer).costs.toCycles(kLeastMicroseconds))
    return {};
  if (windows && needsNoGroups(layer, *windows))
    windows.reset();
  Form plain, windowed{.isWindowed = true};
  double cycles = trials.cyclesWithFetches(layer);
  cycles = windows ? growGroups(trials, *windows, plain, cycles) : cycles;
  if (!hasWindow)
    return plain;
  layer.setWindowed(true);
  double other = trials.cyclesWithFetches(layer);
  layer.setWindowed(false);
  other = windows ? growGroups(trials, *windows, windowed, other) : other;
  return other < cycles ? windowed : plain;
}

/// Takes the form that another shape of the model has chosen for these weights, if that had about
/// as much work and its groups divide this one's rows.
Form followOrChoose(Lineage &lineage, uint64_t weights, tile::Trials &trials, LayerOp layer,
                    const std::optional<SlidingWindows> &windows) {
  constexpr int64_t kMostRatio = 3;
  const int64_t points = ShapedType::getNumElements(layer.getSizes());
  const int64_t row = windows ? windows->pixelsInRow() : 1;
  std::vector<int64_t> &known = lineage[std::format("forms {}", weights)];
  for (size_t at = 0; at + 2 < known.size(); at += 3)
    if (std::max(known[at], points) <= kMostRatio * std::min(known[at], points) &&
        known[at + 1] > 0 && row % known[at + 1] == 0)
      return {known[at + 1], known[at + 2] != 0};
  Form form = chooseForm(trials, layer, windows);
  if (row % form.pixels == 0)
    append_range(known, std::array{points, form.pixels, int64_t{form.isWindowed}});
  return form;
}

struct GroupPixelsPass : array::impl::GroupPixelsBase<GroupPixelsPass> {
  void runOnOperation() override {
    tile::Trials trials(getOperation());
    std::optional<Lineage> lineage = Lineage::of(getOperation());
    std::map<Shape, Form> chosen;
    /// For the hash of large weights, the shape that first read them and its choice.
    std::map<uint64_t, std::pair<int64_t, Form>> shared;
    // A model's shapes are usually listed in ascending order, and the largest has most to lose.
    SmallVector<func::FuncOp> functions = to_vector(getOperation().getOps<func::FuncOp>());
    for (func::FuncOp function : reverse(functions)) {
      for (LayerOp layer : to_vector(function.getOps<LayerOp>())) {
        std::optional<Roles> roles = contractionOf(layer) ? assignRoles(layer) : std::nullopt;
        std::optional<SlidingWindows> windows = SlidingWindows::of(layer);
        if (!roles || isCoded(roles->b) || (!windows && !productWindowOf(layer, *roles)))
          continue;
        ArrayRef<char> weights = nn::ConstantData::of(roles->b.getSource())->bytes();
        uint64_t hash = llvm::xxh3_64bits(StringRef(weights.data(), weights.size()));
        auto [entry, isNew] = chosen.try_emplace(signatureOf(layer));
        if (isNew)
          entry->second = lineage ? followOrChoose(*lineage, hash, trials, layer, windows)
                                  : chooseForm(trials, layer, windows);
        Form form = entry->second;
        if (functions.size() > 1 && weights.size() > kSmallWeightsBytes) {
          auto [variant, first] = shared.try_emplace(hash, variantOf(function), form).first->second;
          if (variant != variantOf(function) &&
              first.pixels <= (windows ? windows->pixelsInRow() : 1))
            form = first;
        }
        if (form.pixels > 1 && !group(*windows, form).empty())
          eraseWithConstants(layer);
        else
          setWindowed(layer, form.isWindowed);
      }
    }
    if (lineage)
      lineage->attachTo(getOperation());
  }
};

} // namespace
