// Gives each nest the tiling that the search finds for it.

#include "midend/Passes.h"
#include "midend/nn/Constants.h"
#include "midend/phases/Scripts.h"
#include "midend/tiles/NestPasses.h"
#include "midend/tiles/Search.h"
#include "midend/tiles/model/CoreMemory.h"
#include "midend/tiles/model/CostModel.h"
#include "support/Interrupt.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_CHOOSETILINGS
#include "midend/TilePasses.h.inc"

namespace {

/// Room for the scripts of several small nests. With the interpreter's own data it fills most of a
/// bank.
constexpr int64_t kRoomyScriptBytes = 11 * 1024;
/// More would leave too little for buffers.
constexpr int64_t kLongestScriptBytes = int64_t{24} * 1024;
/// A piece of a nest that was shorter would spend much of its time on its launch.
constexpr double kShortestPieceUs = 1000;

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

class Tiler {
public:
  explicit Tiler(bool sharesWeights) : sharesWeights(sharesWeights) {}

  /// The first product to read some weights decides how they are packed, unless a later one cannot
  /// work that way.
  std::optional<Tiling> operator()(const Dataflow &flow) {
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

  KernelModels kernels;

private:
  std::optional<Tiling> remembered(const Dataflow &flow,
                                   const std::optional<WeightTiling> &weights) {
    Shape signature = flow.signature();
    if (weights)
      signature.append({weights->n, weights->outerN, weights->k, weights->rows, weights->columns});
    auto [entry, isNew] = known.try_emplace(signature);
    if (isNew)
      entry->second = search(flow, weights);
    return entry->second;
  }

  std::optional<Tiling> search(const Dataflow &flow, const std::optional<WeightTiling> &weights);
  int64_t measureScript(NestOp nest, const Tiling &tiling);

  bool sharesWeights;
  std::map<Shape, std::optional<Tiling>> known;
  std::map<Shape, std::optional<WeightTiling>> packings;
};

/// The first row's script is the longest: it drops the most slices.
int64_t Tiler::measureScript(NestOp nest, const Tiling &tiling) {
  auto trial = cast<NestOp>(OpBuilder(nest).clone(*nest));
  auto erase = llvm::make_scope_exit([&] { trial.erase(); });
  trial.setTilingAttr(tiling.toAttribute(nest.getContext()));
  buildLoops(trial, kernels);
  multiBuffer(trial, kernels);
  deriveWaits(trial);
  if (!allocateCore(trial, kernels, /*avoidStalls=*/false))
    return xdna::kCoreTileLimits.memoryBytes;
  Dataflow flow(trial, kernels);
  ImplicitLocOpBuilder detached(nest.getLoc(), nest.getContext());
  OwningOpRef<ScriptOp> script = buildScripts(detached, TiledNest(flow), /*rows=*/1).front();
  return alignUp(encodedBytes(*script) + kPageTrailerBytes, kPageGranuleBytes);
}

std::optional<Tiling> Tiler::search(const Dataflow &flow,
                                    const std::optional<WeightTiling> &weights) {
  auto fitsWith = [&](Tiling tiling, int64_t scriptBytes) {
    tiling.scriptBytes = scriptBytes;
    return planCoreMemory(TiledNest(flow, tiling), /*avoidStalls=*/false).has_value();
  };
  for (int64_t room = kUsualScriptBytes; room <= kLongestScriptBytes;) {
    std::optional<Tiling> tiling = findTiling(flow, room, weights);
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
  // More room makes smaller tiles, and those may make a longer script still.
  return findTiling(flow, kLongestScriptBytes, weights, [&](const Tiling &tiling) {
    return measureScript(flow.op, tiling) <= kLongestScriptBytes;
  });
}

/// Inserts before `nest` a copy that covers `size` indices of `dim`, from `first` on.
NestOp pieceOf(NestOp nest, int64_t dim, int64_t first, int64_t size) {
  auto piece = cast<NestOp>(OpBuilder(nest).clone(*nest));
  Shape sizes(nest.getSizes());
  int64_t whole = std::exchange(sizes[dim], size);
  piece.setSizes(sizes);
  if (WorkAttr work = nest.getWorkAttr())
    piece.setWorkAttr(WorkAttr::get(nest.getContext(), work.getNodes(),
                                    work.getMacs() / whole * size,
                                    work.getOperations() / whole * size, work.getPrecise()));
  piece.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp>([&](auto copy) {
      Indexing indexing = *Indexing::of(copy.getMap());
      indexing.offset += first * indexing.strides[dim];
      copy.setMap(indexing.toMap(nest.getContext()));
    });
  });
  return piece;
}

/// Replaces a nest by two to `count` pieces, along the outermost dimension of its result that
/// allows it. If none does, the nest stays and the result is empty.
SmallVector<NestOp> cutIntoPieces(const Dataflow &flow, int64_t count) {
  NestOp nest = flow.op;
  const Action &store =
      *find_if(flow.actions, [](const Action &action) { return action.isStore(); });
  Shape dims = toDims(flow.allDims() & ~flow.reducedDims());
  stable_sort(dims, [&](int64_t lhs, int64_t rhs) {
    return store.indexing.strides[lhs] > store.indexing.strides[rhs];
  });
  for (int64_t dim : dims) {
    // Lanes are cut between blocks, which is also between words.
    bool isLanes = any_of(flow.buffers, [&](const CoreBuffer &buffer) {
      ArrayRef<int64_t> lanes = buffer.layout.axes.back().dims;
      return !lanes.empty() && lanes.back() == dim;
    });
    int64_t size = flow.sizes[dim], length = alignUp(divideUp(size, count), isLanes ? 8 : 1);
    if (length >= size || !nest->use_empty())
      continue;
    SmallVector<NestOp> pieces;
    for (int64_t first = 0; first < size; first += length)
      pieces.push_back(pieceOf(nest, dim, first, std::min(length, size - first)));
    nest.erase();
    return pieces;
  }
  return {};
}

LogicalResult tileOrCut(NestOp nest, Tiler &tiler, const Target &target) {
  if (isInterrupted())
    return failure();
  Dataflow flow(nest, tiler.kernels);
  std::optional<Tiling> tiling = tiler(flow);
  if (!tiling)
    return nest.emitOpError("has no tiling that fits a core");
  NestCost cost = estimateCost(TiledNest(flow, *tiling), flow.costs);
  double us = flow.costs.toMicroseconds(cost.setUp + cost.running());
  double longestUs = std::max(target.longestDispatchUs, kShortestPieceUs);
  double room = std::max(longestUs - flow.costs.launchMicroseconds, longestUs / 2);
  SmallVector<NestOp> pieces;
  if (us > room)
    pieces = cutIntoPieces(flow, int64_t(std::ceil(us / room)));
  if (!pieces.empty())
    return success(
        all_of(pieces, [&](NestOp piece) { return succeeded(tileOrCut(piece, tiler, target)); }));
  if (us > std::max(longestUs, kLongestDispatchUs))
    return emitRefusal(
        nest.getLoc(),
        std::format(
            "it would take an estimated {:.2f} s in one piece, so the driver might reset the "
            "NPU; run it on the CPU with --cpu, or allow that time with --longest-dispatch-us",
            us / 1e6));
  nest.setTilingAttr(tiling->toAttribute(nest.getContext()));
  return success();
}

struct ChooseTilingsPass : impl::ChooseTilingsBase<ChooseTilingsPass> {
  void runOnOperation() override {
    if (failed(require(getOperation(), {})))
      return signalPassFailure();
    SmallVector<func::FuncOp> functions = to_vector(getOperation().getOps<func::FuncOp>());
    Tiler tiler(/*sharesWeights=*/!llvm::all_equal(llvm::map_range(functions, variantOf)));
    Target target = Target::of(getOperation());
    // A model's shapes are usually listed in ascending order, and the largest has most to lose.
    for (func::FuncOp function : reverse(functions))
      for (NestOp nest : nestsIn(function))
        if (!nest.getTiling() && failed(tileOrCut(nest, tiler, target)))
          return signalPassFailure();
  }
};

} // namespace

} // namespace deploy::tile
