// Moves tensors into the memory tiles, as far as the cost model finds that faster.

#include "midend/Passes.h"
#include "midend/tiles/StripedNests.h"
#include "midend/tiles/Tiler.h"
#include "midend/tiles/model/CostModel.h"
#include "support/Interrupt.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_KEEPONCHIP
#include "midend/TilePasses.h.inc"

namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
/// Stands for that in sums.
constexpr double kLongestCycles = 1e12;

/// All that is left of an image in DRAM is the value of its border.
void shortenBorder(SurroundOp surround) {
  DramType type = surround.getBorder().getType();
  int64_t words = 1;
  for (const Preparation::Fill &fill : Preparation::of(surround).fills)
    words = std::max(words, fill.source.words());
  surround.getBorder().setType(
      DramType::get(type.getContext(), words * xdna::kWordBytes / elementBytes(type.getStorage()),
                    type.getStorage()));
}

/// Shared by a module's functions.
struct Searches {
  /// Of a nest as it is, by a rough search.
  double cyclesInDram(const Dataflow &flow) {
    auto [entry, isNew] = known.try_emplace(flow.signature(), kNever);
    if (std::optional<Tiling> tiling =
            isNew ? findRoughTiling(flow, kUsualScriptBytes, tiler.inheritedBy(flow))
                  : std::nullopt)
      entry->second = estimateCost(TiledNest(flow, *tiling), flow.costs).total();
    return entry->second;
  }

  /// What a nest in DRAM loses if shards leave it only so much of each memory tile.
  double lossIn(Dataflow flow, int64_t room) {
    const double alone = std::min(cyclesInDram(flow), kLongestCycles);
    flow.room = room;
    return std::min(cyclesInDram(flow), kLongestCycles) - alone;
  }

  Tiler tiler;
  std::map<Shape, double> known;
};

/// A plan as IR, beside the nests and tensors that it would replace. Only one of the two survives.
class Trial {
public:
  Trial(ArrayRef<Dataflow> flows, const DenseSet<Value> &excluded, ShardPlan::Means means,
        Searches &searches);

  /// Adds the tensors that do not pay. Returns whether there were any.
  bool exclude(DenseSet<Value> &excluded) const;
  /// The cycles that it saves.
  double gain() const;
  void adopt(bool keepsTilings);

private:
  double gainOf(size_t nest) const {
    return cycles[nest] == kNever ? -kNever : searches.cyclesInDram(flows[nest]) - cycles[nest];
  }
  double stakeOf(const Dataflow &flow) const;
  SmallVector<Value> suspectsIn(const Dataflow &flow) const;
  void excludeLongStays(DenseSet<Value> &excluded) const;

  ArrayRef<Dataflow> flows;
  Searches &searches;
  ShardPlan plan;
  StripedNests striped;
  SmallVector<double> cycles;
};

Trial::Trial(ArrayRef<Dataflow> flows, const DenseSet<Value> &excluded, ShardPlan::Means means,
             Searches &searches)
    : flows(flows), searches(searches), plan(flows, excluded, means), striped(flows, plan),
      cycles(flows.size(), kNever) {
  for (size_t index : seq(flows.size())) {
    if (!striped.nests[index] || isInterrupted())
      continue;
    Dataflow cut(*striped.nests[index], searches.tiler.kernels);
    if (std::optional<Tiling> tiling = searches.tiler.inLineage(cut)) {
      cycles[index] = estimateCost(TiledNest(cut, *tiling), cut.costs).total();
      striped.nests[index]->setTilingAttr(tiling->toAttribute(cut.op.getContext()));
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

/// The keys to give up for a nest that loses: its fetches, or if it has none, its tensors.
SmallVector<Value> Trial::suspectsIn(const Dataflow &flow) const {
  SmallVector<Value> fetches, tensors;
  for (const Action &copy : flow.actions)
    if (Value key = plan.keyOf(copy))
      (key == copy.tensor ? tensors : fetches).push_back(key);
  return fetches.empty() ? tensors : fetches;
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
    sum = live.empty() ? 0
                       : sum + (striped.nests[index] ? cycles[index] : searches.cyclesInDram(flow));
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
      if (striped.nests[index] && loses(index))
        excluded.insert_range(suspectsIn(flow));
    return excluded.size() > before;
  };
  DenseMap<int64_t, double> gains;
  for (auto [index, stripes] : enumerate(plan.stripes))
    gains[stripes.group] += striped.nests[index] ? gainOf(index) : 0;
  if (!excludeWhere([&](size_t nest) { return gainOf(nest) < -stakeOf(flows[nest]); }) &&
      !excludeWhere([&](size_t nest) { return gains[plan.stripes[nest].group] <= 0; }))
    excludeLongStays(excluded);
  return excluded.size() > before;
}

double Trial::gain() const {
  double sum = 0;
  for (auto [index, flow] : enumerate(flows)) {
    if (striped.nests[index])
      sum += std::min(searches.cyclesInDram(flow), kLongestCycles) - cycles[index];
    else if (std::optional<int64_t> room = plan.roomFor(int64_t(index)))
      sum -= searches.lossIn(flow, *room);
  }
  return sum;
}

void Trial::adopt(bool keepsTilings) {
  for (auto [index, flow] : enumerate(flows)) {
    NestOp old = flow.op, cut = striped.nests[index].release();
    if (!cut) {
      old.setRoom(plan.roomFor(int64_t(index)));
      continue;
    }
    if (!keepsTilings)
      cut.removeTilingAttr();
    old.erase();
    for (SurroundOp surround : cut.getOps<SurroundOp>())
      shortenBorder(surround);
  }
  for (auto [entry, op] : zip_equal(plan.shards, striped.shards)) {
    if (Value tensor = entry.second.tensor; tensor.use_empty())
      tensor.getDefiningOp()->erase();
    op.release();
  }
}

struct Choice {
  ShardPlan::Means means;
  DenseSet<Value> excluded;
};

/// Gives up tensors until the rest pay. Null after an interruption.
std::unique_ptr<Trial> settle(ArrayRef<Dataflow> flows, Choice &choice, Searches &searches) {
  while (!isInterrupted()) {
    auto trial = std::make_unique<Trial>(flows, choice.excluded, choice.means, searches);
    if (!isInterrupted() && !trial->exclude(choice.excluded))
      return trial;
  }
  return nullptr;
}

/// Tries each means that makes a difference, and keeps it if it gains. A shape that follows another
/// is in a hurry, and tries only what a larger size may need.
Choice chooseMeans(ArrayRef<Dataflow> flows, Searches &searches) {
  auto gainOf = [&](Choice &choice) {
    std::unique_ptr<Trial> trial = settle(flows, choice, searches);
    return trial ? trial->gain() : 0;
  };
  using Means = ShardPlan::Means;
  const bool follows = flows.front().op->getParentOfType<ModuleOp>()->hasAttr(kFollowsAttribute);
  Choice best;
  std::optional<double> most;
  for (bool Means::*one :
       {&Means::favoursBrief, &Means::crowds, &Means::keepsColumns, &Means::worksInPlace}) {
    if ((follows && one != &Means::worksInPlace) ||
        !(ShardPlan(flows, {}, best.means).telling.*one))
      continue;
    most = most ? most : gainOf(best);
    Choice other{best.means};
    other.means.*one = true;
    if (double gain = gainOf(other); gain > most)
      std::tie(best, most) = std::pair(std::move(other), gain);
  }
  return best;
}

struct KeepOnChipPass : impl::KeepOnChipBase<KeepOnChipPass> {
  void runOnOperation() override {
    if (failed(require(getOperation(), {})))
      return signalPassFailure();
    Searches searches{Tiler(/*sharesWeights=*/false, Lineage::of(getOperation()))};
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (isUnplanned(function))
        plan(function, searches);
    if (isInterrupted())
      signalPassFailure();
  }

  static bool isUnplanned(func::FuncOp function) {
    return !function.getOps<NestOp>().empty() && function.getOps<ShardsOp>().empty() &&
           all_of(function.getOps<NestOp>(), [](NestOp nest) {
             return (!nest.getTiling() || nest.getSequential()) && nest->use_empty();
           });
  }

  void plan(func::FuncOp function, Searches &searches) {
    std::vector<Dataflow> flows;
    for (NestOp nest : function.getOps<NestOp>())
      flows.emplace_back(nest, searches.tiler.kernels);
    Choice choice = chooseMeans(flows, searches);
    // Shapes that share their weights must agree on how those are cut, which comes later.
    if (std::unique_ptr<Trial> trial = settle(flows, choice, searches))
      trial->adopt(/*keepsTilings=*/searches.tiler.lineage || !hasSeveralShapes(getOperation()));
  }
};

} // namespace
} // namespace deploy::tile
