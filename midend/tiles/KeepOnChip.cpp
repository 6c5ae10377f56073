// Moves tensors into the memory tiles, as far as the cost model finds that faster.

#include "midend/Passes.h"
#include "midend/tiles/ShardPlan.h"
#include "midend/tiles/Tiler.h"
#include "midend/tiles/model/CostModel.h"
#include "support/Interrupt.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_KEEPONCHIP
#include "midend/TilePasses.h.inc"

namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

/// Inserts before `nest` a copy in which a new last dimension counts the stripes.
NestOp cutIntoStripes(NestOp nest, ShardPlan::Stripes stripes, IRMapping &shards) {
  auto cut = cast<NestOp>(OpBuilder(nest).clone(*nest, shards));
  Shape sizes(nest.getSizes());
  int64_t size = std::exchange(sizes[stripes.dim], stripes.length);
  sizes.push_back(divideUp(size, stripes.length));
  cut.setSizes(sizes);
  cut.setStripesAttr(StripesAttr::get(nest.getContext(), std::ssize(sizes) - 1, stripes.dim,
                                      sizes.back() * stripes.length - size));
  cut.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp>([&](auto copy) {
      Indexing indexing = *Indexing::of(copy.getMap());
      indexing.strides.push_back(stripes.length * indexing.strides[stripes.dim]);
      copy.setMap(indexing.toMap(nest.getContext()));
    });
  });
  return cut;
}

/// Shared by a module's functions.
struct Searches {
  /// Of a nest as it is, by a rough search.
  double cyclesInDram(const Dataflow &flow) {
    auto [entry, isNew] = known.try_emplace(flow.signature(), kNever);
    if (std::optional<Tiling> tiling = isNew ? findRoughTiling(flow) : std::nullopt)
      entry->second = estimateCost(TiledNest(flow, *tiling), flow.costs).total();
    return entry->second;
  }

  Tiler tiler{/*sharesWeights=*/false};
  std::map<Shape, double> known;
};

/// A plan as IR, beside the nests and tensors that it would replace. Only one of the two survives.
class Trial {
public:
  Trial(ArrayRef<Dataflow> flows, const DenseSet<Value> &excluded, Searches &searches);

  /// Adds the tensors that do not pay. Returns whether there were any.
  bool exclude(DenseSet<Value> &excluded) const;
  void adopt(bool keepsTilings);

private:
  double gainOf(size_t nest) const {
    return cycles[nest] == kNever ? -kNever : searches.cyclesInDram(flows[nest]) - cycles[nest];
  }
  double stakeOf(const Dataflow &flow) const;
  void excludeLongStays(DenseSet<Value> &excluded) const;

  ArrayRef<Dataflow> flows;
  Searches &searches;
  ShardPlan plan;
  SmallVector<OwningOpRef<ShardsOp>> shards;
  /// By nest, for those that have stripes.
  SmallVector<OwningOpRef<NestOp>> striped;
  SmallVector<double> cycles;
};

Trial::Trial(ArrayRef<Dataflow> flows, const DenseSet<Value> &excluded, Searches &searches)
    : flows(flows), searches(searches), plan(flows, excluded), striped(flows.size()),
      cycles(flows.size(), kNever) {
  IRMapping tensors;
  for (const auto &[tensor, shard] : plan.shards) {
    ImplicitLocOpBuilder b(tensor.getLoc(), tensor.getDefiningOp());
    auto type =
        b.getType<ShardsType>(shard.elements, cast<DramType>(tensor.getType()).getStorage());
    shards.emplace_back(ShardsOp::create(b, type, b.getI64IntegerAttr(shard.address)));
    tensors.map(tensor, shards.back()->getResult());
  }
  for (auto [index, flow, stripes] : enumerate(flows, plan.stripes)) {
    if (stripes.dim < 0 || isInterrupted())
      continue;
    striped[index] = cutIntoStripes(flow.op, stripes, tensors);
    striped[index]->setRoom(plan.roomFor(int64_t(index)));
    Dataflow cut(*striped[index], searches.tiler.kernels);
    if (std::optional<Tiling> tiling = searches.tiler(cut)) {
      cycles[index] = estimateCost(TiledNest(cut, *tiling), cut.costs).total();
      striped[index]->setTilingAttr(tiling->toAttribute(cut.op.getContext()));
    }
  }
}

/// About what the other nests would lose if this one's tensors went through DRAM.
double Trial::stakeOf(const Dataflow &flow) const {
  constexpr double kMicrosecondsOfSetUp = 3;
  double stake = 0;
  for (const Action &copy : flow.actions)
    if (!copy.isCall() && plan.shards.contains(copy.tensor))
      stake += double(copy.tensor.getNumUses() - 1) *
               (double(cast<DramType>(copy.tensor.getType()).getBytes()) /
                    flow.costs.dramBytesPerCycle() +
                flow.costs.toCycles(kMicrosecondsOfSetUp));
  return stake;
}

/// Shards do not outlast a dispatch, so there must be places at which one can end.
void Trial::excludeLongStays(DenseSet<Value> &excluded) const {
  Target target = Target::of(flows.front().op);
  double longest =
      target.costs.toCycles(target.longestDispatchUs - target.costs.launchMicroseconds);
  double sum = 0;
  for (auto [index, flow] : enumerate(flows)) {
    auto live = to_vector(make_filter_range(plan.shards, [now = int64_t(index)](const auto &entry) {
      return entry.second.nests.overlaps({now, now});
    }));
    sum = live.empty() ? 0 : sum + (striped[index] ? cycles[index] : searches.cyclesInDram(flow));
    if (!live.empty() && 2 * sum > longest) {
      excluded.insert_range(llvm::make_first_range(live));
      sum = 0;
    }
  }
}

bool Trial::exclude(DenseSet<Value> &excluded) const {
  size_t before = excluded.size();
  auto excludeWhere = [&](function_ref<bool(size_t nest)> loses) {
    for (auto [index, flow] : enumerate(flows))
      if (striped[index] && loses(index))
        for (const Action &copy : flow.actions)
          if (!copy.isCall())
            excluded.insert(copy.tensor);
    return excluded.size() > before;
  };
  DenseMap<int64_t, double> gains;
  for (auto [index, stripes] : enumerate(plan.stripes))
    gains[stripes.group] += striped[index] ? gainOf(index) : 0;
  if (!excludeWhere([&](size_t nest) { return gainOf(nest) < -stakeOf(flows[nest]); }) &&
      !excludeWhere([&](size_t nest) { return gains[plan.stripes[nest].group] <= 0; }))
    excludeLongStays(excluded);
  return excluded.size() > before;
}

void Trial::adopt(bool keepsTilings) {
  for (auto [index, flow] : enumerate(flows)) {
    NestOp old = flow.op, cut = striped[index].release();
    if (!cut) {
      old.setRoom(plan.roomFor(int64_t(index)));
      continue;
    }
    if (!keepsTilings)
      cut.removeTilingAttr();
    old.erase();
  }
  for (auto [tensor, op] : zip_equal(llvm::make_first_range(plan.shards), shards)) {
    tensor.getDefiningOp()->erase();
    op.release();
  }
}

struct KeepOnChipPass : impl::KeepOnChipBase<KeepOnChipPass> {
  void runOnOperation() override {
    if (failed(require(getOperation(), {})))
      return signalPassFailure();
    Searches searches;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (isUnplanned(function))
        plan(function, searches);
    if (isInterrupted())
      signalPassFailure();
  }

  static bool isUnplanned(func::FuncOp function) {
    return !function.getOps<NestOp>().empty() && function.getOps<ShardsOp>().empty() &&
           all_of(function.getOps<NestOp>(),
                  [](NestOp nest) { return !nest.getTiling() && nest->use_empty(); });
  }

  void plan(func::FuncOp function, Searches &searches) {
    std::vector<Dataflow> flows;
    for (NestOp nest : function.getOps<NestOp>())
      flows.emplace_back(nest, searches.tiler.kernels);
    for (DenseSet<Value> excluded; !isInterrupted();) {
      Trial trial(flows, excluded, searches);
      // Shapes that share their weights must agree on how those are cut, which comes later.
      if (!isInterrupted() && !trial.exclude(excluded))
        return trial.adopt(/*keepsTilings=*/!hasSeveralShapes(getOperation()));
    }
  }
};

} // namespace

} // namespace deploy::tile
