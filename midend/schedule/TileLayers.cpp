// Gives each layer the tiling that the search finds for it.

#include "midend/Passes.h"
#include "midend/layers/Pieces.h"
#include "midend/schedule/Scripts.h"
#include "midend/tiling/CostModel.h"
#include "midend/tiling/Search.h"
#include "support/Interrupt.h"

#include "llvm/Support/xxhash.h"

namespace deploy::array {
#define GEN_PASS_DEF_TILELAYERS
#include "midend/Passes.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// Room for the scripts of several small layers.
constexpr int64_t kRoomyScriptBytes = 11 * 1024;
constexpr int64_t kLongestScriptBytes = int64_t{24} * 1024;

/// The first row's script is the longest: it drops the most slices.
int64_t measureScript(LayerOp op, const TiledLayer &layer) {
  ImplicitLocOpBuilder builder(op.getLoc(), op.getContext());
  SmallVector<StringAttr> kernels(layer.plan.stages.size() + 1, builder.getStringAttr("kernel"));
  OwningOpRef<ScriptOp> script = buildScript(builder, layer, CoreSchedule(layer), kernels, 0);
  return alignUp(encodedBytes(*script) + kPageTrailerBytes, kPageGranuleBytes);
}

std::optional<Tiling> tile(LayerOp op, const Plan &plan,
                           const std::optional<WeightTiling> &weights) {
  auto fitsWith = [&](Tiling tiling, int64_t scriptBytes) {
    tiling.scriptBytes = scriptBytes;
    return planCoreMemory(TiledLayer(plan, tiling), /*avoidStalls=*/false).has_value();
  };
  for (int64_t room = kUsualScriptBytes; room <= kLongestScriptBytes;) {
    std::optional<Tiling> tiling = findTiling(plan, room, weights);
    if (!tiling)
      break;
    int64_t needed = measureScript(op, TiledLayer(plan, *tiling));
    if (needed <= room || fitsWith(*tiling, needed)) {
      // A layer with memory to spare lets the next layers' scripts share its page.
      bool isRoomy = fitsWith(*tiling, kRoomyScriptBytes + xdna::kCoreBankBytes / 2);
      tiling->scriptBytes = std::max({needed, room, isRoomy ? kRoomyScriptBytes : 0});
      return tiling;
    }
    room = std::min(needed, 2 * room);
  }
  // More room makes smaller tiles, and those may make a longer script still.
  return findTiling(plan, kLongestScriptBytes, weights, [&](const Tiling &tiling) {
    return measureScript(op, TiledLayer(plan, tiling)) <= kLongestScriptBytes;
  });
}

/// Equal for products that read equal weights in the same way.
Shape weightsKey(const Plan &plan) {
  ArrayRef<char> bytes = nn::ConstantData::of(weightsOf(plan))->bytes();
  Shape key = {int64_t(llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size())))};
  View view = viewOf(plan.roles.b);
  for (const Axis *axis : {&plan.roles.n, &plan.roles.k}) {
    key.push_back(std::ssize(axis->dims));
    for (int64_t dim : axis->dims)
      key.append({view.shape[dim], view.strides[dim]});
  }
  return key;
}

class Tiler {
public:
  explicit Tiler(bool sharesWeights) : sharesWeights(sharesWeights) {}

  /// The first product to read some weights decides how they are packed, unless a later one cannot
  /// work that way.
  std::optional<Tiling> operator()(LayerOp layer) {
    Plan plan(layer);
    if (!sharesWeights || !weightsOf(plan))
      return remembered(layer, plan, {});
    std::optional<WeightTiling> &weights = packings[weightsKey(plan)];
    std::optional<Tiling> tiling = remembered(layer, plan, weights);
    if (!tiling)
      return remembered(layer, plan, {});
    weights = WeightTiling::of(plan, *tiling);
    return tiling;
  }

private:
  std::optional<Tiling> remembered(LayerOp layer, const Plan &plan,
                                   const std::optional<WeightTiling> &weights) {
    Shape signature = signatureOf(layer);
    if (weights)
      signature.append({weights->n, weights->outerN, weights->k, weights->rows, weights->columns});
    auto [entry, isNew] = known.try_emplace(signature);
    if (isNew)
      entry->second = tile(layer, plan, weights);
    return entry->second;
  }

  bool sharesWeights;
  std::map<Shape, std::optional<Tiling>> known;
  std::map<Shape, std::optional<WeightTiling>> packings;
};

struct TileLayersPass : array::impl::TileLayersBase<TileLayersPass> {
  using Base::Base;

  void runOnOperation() override {
    // A model's shapes are usually listed in ascending order, and the largest has most to lose.
    SmallVector<func::FuncOp> functions = to_vector(getOperation().getOps<func::FuncOp>());
    Tiler tiler(functions.size() > 1);
    for (func::FuncOp function : reverse(functions))
      for (LayerOp layer : to_vector(function.getOps<LayerOp>()))
        if (failed(tileOrCut(layer, tiler)))
          return signalPassFailure();
  }

  LogicalResult tileOrCut(LayerOp layer, Tiler &tiler) {
    if (isInterrupted())
      return failure();
    std::optional<Tiling> tiling = tiler(layer);
    if (!tiling)
      return layer.emitOpError("has no tiling that fits a core");
    Plan plan(layer);
    LayerCost cost = estimateCost(TiledLayer(plan, *tiling));
    double us = plan.costs.toMicroseconds(cost.setUp + cost.running());
    double room = std::max(longestLayerUs - plan.costs.launchMicroseconds, longestLayerUs / 2);
    SmallVector<LayerOp> pieces;
    if (us > room)
      pieces = cutIntoPieces(layer, int64_t(std::ceil(us / room)));
    if (!pieces.empty())
      return success(
          all_of(pieces, [&](LayerOp piece) { return succeeded(tileOrCut(piece, tiler)); }));
    if (us > std::max<double>(longestLayerUs, kLongestDispatchUs))
      return emitError(
          layer.getLoc(),
          std::format(
              "it would take an estimated {:.2f} s in one piece, so the driver might reset the "
              "NPU; run it on the CPU with --cpu, or allow that time with --longest-dispatch-us",
              us / 1e6));
    layer.setTilingAttr(tiling->toAttribute(&getContext()));
    return success();
  }
};

} // namespace
