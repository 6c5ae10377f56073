// Finds tilings whose scripts fit too, and searches once for nests that are alike.

#include "midend/tiles/Tiler.h"

#include "midend/Passes.h"
#include "midend/nn/Constants.h"
#include "midend/phases/Commands.h"
#include "midend/phases/Scripts.h"
#include "midend/tiles/NestPasses.h"
#include "midend/tiles/model/CoreMemory.h"
#include "midend/tiles/model/CostModel.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace deploy::tile {
namespace {

/// Room for the scripts of several small nests. With the interpreter's own data it fills most of a
/// bank.
constexpr int64_t kRoomyScriptBytes = 11 * 1024;
/// More would leave too little for buffers.
constexpr int64_t kLongestScriptBytes = int64_t{24} * 1024;

/// Equal for products that read equal weights in the same way. Empty if they are not worth sharing.
Shape weightsKey(const Dataflow &flow) {
  const Action *load = weightsOf(flow);
  ArrayRef<char> bytes = load ? nn::ConstantData::of(load->tensor)->bytes() : ArrayRef<char>();
  if (bytes.size() <= kSmallWeightsBytes)
    return {};
  Shape key = {int64_t(llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size())))};
  for (const Axis &axis : flow.layoutOf(*load).axes) {
    key.push_back(std::ssize(axis.dims));
    for (int64_t dim : axis.dims)
      key.append({flow.sizes[dim], load->indexing.strides[dim]});
  }
  return key;
}

} // namespace

bool hasSeveralShapes(ModuleOp module) {
  return !llvm::all_equal(llvm::map_range(module.getOps<func::FuncOp>(), variantOf));
}

/// Empty if the weights are not worth sharing.
static std::string nameInLineage(const Dataflow &flow) {
  Shape key = weightsKey(flow);
  return key.empty() ? "" : "weights " + llvm::join(map_range(key, llvm::itostr), " ");
}

std::optional<WeightTiling> Tiler::inheritedBy(const Dataflow &flow) const {
  if (!lineage || lineage->empty())
    return std::nullopt;
  auto entry = lineage->find(nameInLineage(flow));
  if (entry == lineage->end() || entry->second.size() != sizeof(WeightTiling) / sizeof(int64_t))
    return std::nullopt;
  const std::vector<int64_t> &sides = entry->second;
  return WeightTiling{sides[0], sides[1], sides[2], sides[3], sides[4], sides[5]};
}

void Tiler::addToLineage(const Dataflow &flow) {
  if (std::string name = lineage ? nameInLineage(flow) : ""; !name.empty()) {
    Tiling tiling = Tiling::from(NestOp(flow.op).getTilingAttr());
    auto [n, outerN, k, rows, columns, order] = *WeightTiling::of(flow, tiling);
    // With one step along either, the order changes nothing.
    Shape steps = tiling.stepsFor(flow.sizes);
    auto hasSteps = [&](const Axis &axis) {
      return any_of(axis.dims, [&](int64_t dim) { return steps[dim] > 1; });
    };
    if (all_of(flow.layoutOf(*weightsOf(flow)).axes, hasSteps))
      order = orderOfWeights(flow, tiling);
    lineage->try_emplace(name, std::vector{n, outerN, k, rows, columns, order});
  }
}

std::optional<Tiling> Tiler::inLineage(const Dataflow &flow) {
  return remembered(flow, inheritedBy(flow));
}

/// A product of few rows is fastest if each column has weights of its own. But larger shapes then
/// cannot work in stripes, and take up to three times as long.
std::optional<Tiling> Tiler::forLargerShapes(const Dataflow &flow) {
  constexpr int64_t kFewRows = 64;
  constexpr double kMostLoss = 1.5;
  std::optional<Tiling> best = remembered(flow, {});
  if (!best || weightsKey(flow).empty() ||
      flow.product()->site.result().axes[0].extent(flow.sizes) >= kFewRows)
    return best;
  auto cyclesOf = [&](const Tiling &tiling) {
    return estimateCost(TiledNest(flow, tiling), flow.costs).total();
  };
  std::optional<Tiling> other = remembered(flow, WeightTiling::onRowStreams());
  return other && cyclesOf(*other) <= kMostLoss * cyclesOf(*best) ? other : best;
}

std::optional<Tiling> Tiler::operator()(const Dataflow &flow) {
  if (std::optional<WeightTiling> weights = inheritedBy(flow))
    if (std::optional<Tiling> tiling = remembered(flow, weights))
      return tiling;
  if (lineage && flow.op->getParentOfType<ModuleOp>()->hasAttr(kLeadsAttribute))
    return forLargerShapes(flow);
  Shape key = sharesWeights ? weightsKey(flow) : Shape();
  if (key.empty())
    return remembered(flow, {});
  std::optional<WeightTiling> &weights = packings[key];
  std::optional<Tiling> tiling = remembered(flow, weights);
  if (!tiling)
    return remembered(flow, {});
  weights = WeightTiling::of(flow, *tiling);
  return tiling;
}

std::optional<Tiling> Tiler::remembered(const Dataflow &flow,
                                        const std::optional<WeightTiling> &weights) {
  Shape signature = flow.signature();
  if (weights)
    signature.append(
        {weights->n, weights->outerN, weights->k, weights->rows, weights->columns, weights->order});
  auto [entry, isNew] = known.try_emplace(signature);
  if (isNew)
    entry->second = search(flow, weights);
  return entry->second;
}

int64_t Tiler::measureScript(NestOp nest, const Tiling &tiling) {
  auto trial = cast<NestOp>(OpBuilder(nest).clone(*nest));
  auto erase = llvm::make_scope_exit([&] { trial.erase(); });
  trial.setTilingAttr(tiling.toAttribute(nest.getContext()));
  if (!trial.getSequential())
    buildLoops(trial, kernels);
  multiBuffer(trial, kernels);
  deriveWaits(trial);
  // No two buffers share an address, so no two commands are equal by chance.
  int64_t address = kernel::kScriptAddress;
  trial.walk([&](AllocOp alloc) {
    alloc.setAddresses(ArrayRef(map_to_vector(seq(*alloc.getCopies()), [&](uint64_t) {
      return address += kernel::kBlockAlignmentBytes;
    })));
  });
  trial.setSink(0);
  Dataflow flow(trial, kernels);
  TiledNest tiled(flow);
  // The rows' scripts differ only in the slices that they keep.
  bool hasSlices = any_of(flow.actions, [&](const Action &action) {
    return action.isLoad() && tiled.slicesOf(action) > 1;
  });
  ImplicitLocOpBuilder detached(nest.getLoc(), nest.getContext());
  int64_t bytes = 0;
  for (OwningOpRef<ScriptOp> script : buildScripts(detached, tiled, hasSlices ? tiling.rows : 1))
    bytes = std::max(bytes, encodedBytes(*script));
  return alignUp(bytes + kPageTrailerBytes, kPageGranuleBytes);
}

/// Searches with more room for the script, until that is enough.
std::optional<Tiling> Tiler::leaveRoom(const Dataflow &flow,
                                       function_ref<std::optional<Tiling>(int64_t room)> find) {
  auto fitsWith = [&](Tiling tiling, int64_t scriptBytes) {
    tiling.scriptBytes = scriptBytes;
    return planCoreMemory(TiledNest(flow, tiling), Care::None).has_value();
  };
  for (int64_t room = kUsualScriptBytes; room <= kLongestScriptBytes;) {
    std::optional<Tiling> tiling = find(room);
    if (!tiling)
      break;
    int64_t needed = measureScript(flow.op, *tiling);
    if (needed <= room || fitsWith(*tiling, needed)) {
      // A nest with memory to spare lets the next nests' scripts share its page.
      bool isRoomy = fitsWith(*tiling, kRoomyScriptBytes + xdna::kCoreBankBytes / 2);
      tiling->scriptBytes = std::max({needed, room, isRoomy ? kRoomyScriptBytes : 0});
      return tiling;
    }
    room = std::min(needed, 2 * room);
  }
  return std::nullopt;
}

std::optional<Tiling> Tiler::roughly(const Dataflow &flow) {
  return leaveRoom(flow, [&](int64_t room) { return findRoughTiling(flow, room); });
}

std::optional<Tiling> Tiler::search(const Dataflow &flow,
                                    const std::optional<WeightTiling> &weights) {
  if (auto tiling = leaveRoom(flow, [&](int64_t room) { return findTiling(flow, room, weights); }))
    return tiling;
  // More room makes smaller tiles, and those may make a longer script still.
  return findTiling(flow, kLongestScriptBytes, weights, [&](const Tiling &tiling) {
    return measureScript(flow.op, tiling) <= kLongestScriptBytes;
  });
}

} // namespace deploy::tile
