// Finds the tensors of a function that can stay in the memory tiles, and where they would lie.

#include "midend/tiles/ShardPlan.h"

#include "midend/kernel/Panels.h"
#include "midend/tiles/model/Feasibility.h"

#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;

namespace deploy::tile {
namespace {

constexpr int64_t kMemoryBytes = xdna::kMemoryTileLimits.memoryBytes;
/// Two small rings, and a slot for each core's largest result.
constexpr int64_t kLeastRoom = int64_t{160} * 1024;
/// Nests that differ only a little in their room then share a search.
constexpr int64_t kRoomGranule = int64_t{32} * 1024;
/// Stripes must keep this many columns busy, and may not make a group use less than this share.
constexpr int64_t kFewestStripes = 4;
constexpr double kLeastShare = 0.75;

/// The dimension along which a copy passes once through its whole tensor, while all others stay
/// within one step of it. Negative if there is none, or if its runs are no whole words and blocks.
int64_t outermostDim(const Dataflow &flow, const Action &copy) {
  const Shape &strides = copy.indexing.strides;
  const Layout &layout = flow.layoutOf(copy);
  if (strides.empty() || copy.scalar || layout.lanes().dims.empty())
    return -1;
  int64_t dim = llvm::max_element(strides) - strides.begin(), reach = copy.indexing.offset;
  for (auto [other, size, stride] : enumerate(flow.sizes, strides))
    reach += int64_t(other) == dim ? 0 : (size - 1) * stride;
  int64_t lanes = flow.sizes[layout.lanes().dims.back()];
  bool isWhole = lanes * elementBytes(layout.storage) % xdna::kWordBytes == 0 &&
                 (layout.encoding == Encoding::Rows || lanes >= kernel::kBlockSide);
  return isWhole && !contains(flow.reducedDims(), dim) && reach < strides[dim] &&
                 flow.sizes[dim] * strides[dim] ==
                     cast<DramType>(copy.tensor.getType()).getElements()
             ? dim
             : -1;
}

/// Into how many equal parts a dimension can be cut. Each must begin on a word in every tensor.
int64_t unitsOf(const Dataflow &flow, int64_t dim) {
  int64_t granule = 1;
  for (const Action &copy : flow.actions)
    if (!copy.isCall() && !copy.isConstant() && copy.indexing.strides[dim] == 1)
      granule = kernel::kBlockSide;
  return flow.sizes[dim] % granule == 0 ? flow.sizes[dim] / granule : 1;
}

int64_t unitsInStripe(int64_t units) { return divideUp(units, xdna::kColumns); }

double shareOfColumns(int64_t units) {
  return double(units) / double(xdna::kColumns * unitsInStripe(units));
}

/// Starts from every tensor that could stay, and gives some up until the rest agree and fit.
class Planner {
public:
  Planner(ShardPlan &plan, ArrayRef<Dataflow> flows, const DenseSet<Value> &excluded);

  void run() {
    while (!chooseDims() || !chooseLengths() || !place())
      plan.shards.remove_if([&](const auto &entry) { return givenUp.contains(entry.first); });
  }

private:
  struct Use {
    int64_t nest, dim, stride;
  };

  bool stays(const Action &copy) const {
    return !copy.isCall() && plan.shards.contains(copy.tensor) && !givenUp.contains(copy.tensor);
  }
  /// Each returns whether it has kept every tensor.
  bool chooseDims();
  bool chooseLengths();
  bool place();
  bool keptAll() const {
    return none_of(plan.shards, [&](const auto &entry) { return givenUp.contains(entry.first); });
  }

  ShardPlan &plan;
  ArrayRef<Dataflow> flows;
  DenseMap<Value, SmallVector<Use>> uses;
  DenseSet<Value> givenUp;
};

Planner::Planner(ShardPlan &plan, ArrayRef<Dataflow> flows, const DenseSet<Value> &excluded)
    : plan(plan), flows(flows), givenUp(excluded) {
  SmallVector<NestOp> nests = map_to_vector(flows, [](const Dataflow &flow) { return flow.op; });
  for (auto [index, flow] : enumerate(flows)) {
    for (const Action &copy : flow.actions) {
      auto tensor = copy.isCall() ? nullptr : copy.tensor.getDefiningOp<TensorOp>();
      if (!tensor || tensor.getBuffer() != Buffer::Scratch)
        continue;
      int64_t now = int64_t(index), dim = outermostDim(flow, copy);
      uses[tensor].push_back({now, dim, dim < 0 ? 0 : copy.indexing.strides[dim]});
      plan.shards.try_emplace(tensor, ShardPlan::Shard{.nests = {now}}).first->second.nests.last =
          now;
      if (dim < 0 || (copy.isStore() && cast<StoreOp>(copy.op).getInPlace()))
        givenUp.insert(tensor);
    }
  }
  for (ShardPlan::Shard &shard : llvm::make_second_range(plan.shards))
    shard.moments = momentsOf(shard.nests, nests);
}

/// A column's stream carries either shards or what a shim fetches, and not both in one nest.
bool Planner::chooseDims() {
  for (auto [flow, stripes] : zip_equal(flows, plan.stripes)) {
    const Action *first = find_if(flow.actions, [&](const Action &copy) { return stays(copy); });
    stripes = {first == flow.actions.end() ? -1 : outermostDim(flow, *first)};
    if (stripes.dim < 0)
      continue;
    auto agrees = [&](const Action &copy) {
      return stays(copy) ? outermostDim(flow, copy) == stripes.dim
                         : copy.indexing.strides[stripes.dim] == 0;
    };
    bool loadsAgree =
        all_of(flow.actions, [&](const Action &copy) { return !copy.isLoad() || agrees(copy); });
    for (const Action &copy : flow.actions)
      if (stays(copy) &&
          !(copy.isLoad() ? loadsAgree : agrees(copy) || (first->isLoad() && !loadsAgree)))
        givenUp.insert(copy.tensor);
  }
  return keptAll();
}

/// The nests of a group cut their dimensions at the same fractions.
bool Planner::chooseLengths() {
  llvm::IntEqClasses groups(flows.size());
  Shape units;
  for (auto [flow, stripes] : zip_equal(flows, plan.stripes))
    units.push_back(stripes.dim < 0 ? 0 : unitsOf(flow, stripes.dim));
  llvm::BitVector isLinked(flows.size());
  for (Value tensor : llvm::make_first_range(plan.shards)) {
    int64_t common = 0;
    double share = 0;
    for (Use use : uses[tensor]) {
      unsigned group = groups.findLeader(use.nest);
      common = std::gcd(common, units[group]);
      share = std::max(share, isLinked[group] ? shareOfColumns(units[group]) : 0);
    }
    if (common < kFewestStripes || shareOfColumns(common) < std::min(share, kLeastShare)) {
      givenUp.insert(tensor);
      continue;
    }
    for (Use use : uses[tensor]) {
      unsigned group = groups.join(use.nest, uses[tensor].front().nest);
      units[group] = common;
      isLinked.set(group);
    }
  }
  for (auto [index, flow, stripes] : enumerate(flows, plan.stripes)) {
    if (stripes.dim < 0)
      continue;
    stripes.group = groups.findLeader(index);
    stripes.length =
        flow.sizes[stripes.dim] / units[stripes.group] * unitsInStripe(units[stripes.group]);
  }
  return keptAll();
}

/// The largest first, from the top of the memory down.
bool Planner::place() {
  SmallVector<std::pair<int64_t, Value>> bySize;
  for (auto &[tensor, shard] : plan.shards) {
    Use use = uses[tensor].front();
    shard.elements = plan.stripes[use.nest].length * use.stride;
    bySize.emplace_back(
        alignUp(shard.elements * elementBytes(cast<DramType>(tensor.getType()).getStorage()),
                StagingNeeds::kAlignment),
        tensor);
  }
  stable_sort(bySize, [](const auto &lhs, const auto &rhs) { return lhs.first > rhs.first; });
  Arena arena({0, kMemoryBytes - kLeastRoom}, StagingNeeds::kAlignment);
  for (auto [bytes, tensor] : bySize) {
    ShardPlan::Shard &shard = plan.shards[tensor];
    if (std::optional<int64_t> depth = arena.allocate(bytes, shard.moments))
      shard.address = kMemoryBytes - *depth - bytes;
    else
      givenUp.insert(tensor);
  }
  return keptAll();
}

} // namespace

ShardPlan::ShardPlan(ArrayRef<Dataflow> flows, const DenseSet<Value> &excluded)
    : stripes(flows.size()) {
  Planner(*this, flows, excluded).run();
}

std::optional<int64_t> ShardPlan::roomFor(int64_t nest) const {
  int64_t lowest = kMemoryBytes;
  for (const Shard &shard : llvm::make_second_range(shards))
    if (shard.moments.overlaps({nest, nest + 1}))
      lowest = std::min(lowest, shard.address);
  return lowest < kMemoryBytes ? std::optional(alignDown(lowest, kRoomGranule)) : std::nullopt;
}

} // namespace deploy::tile
