// Finds the tensors of a function that can stay in the memory tiles, and where they would lie.

#include "midend/tiles/ShardPlan.h"

#include "midend/kernel/Panels.h"
#include "midend/tiles/model/Feasibility.h"

#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;

namespace deploy::tile {
namespace {

constexpr int64_t kMemoryBytes = xdna::kMemoryTileLimits.memoryBytes;
/// Nests that differ only a little in their room then share a search.
constexpr int64_t kRoomGranule = int64_t{32} * 1024;
/// Stripes must keep this many columns busy.
constexpr int64_t kFewestStripes = 4;

/// A load without windows is fetched only to join one from shards, and only if it uses this share
/// of the stripe.
constexpr double kLeastUse = 0.5;

/// A smaller shard never takes the place of another.
constexpr int64_t kLeastInheritedBytes = kShardBytes / 8;

/// In nests. A residual lives for fewer.
constexpr int64_t kLongLife = 12;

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
  Planner(ShardPlan &plan, ArrayRef<Dataflow> flows, const DenseSet<Value> &excluded,
          ShardPlan::Means means);

  void run() {
    do
      addCandidates();
    while (!chooseDims() || !chooseLengths() || !place());
  }

private:
  struct Use {
    int64_t nest;
    OuterWalk walk;
  };

  struct Arrangement {
    DenseMap<Value, int64_t> addresses;
    /// Of the shards that found no room.
    int64_t lostBytes = 0;
  };

  Value forebearOf(Value result) const;
  Arrangement arrange(ShardPlan::Means used) const;
  void findUses();
  bool canStay(TensorOp tensor, ShardPlan::Shard &shard) const;
  void addCandidates();
  void addFetches(int64_t nest);
  bool stays(const Action &copy) const {
    Value key = plan.keyOf(copy);
    return key && !givenUp.contains(key);
  }
  /// Each returns whether it has kept every tensor.
  bool chooseDims();
  bool chooseLengths();
  bool place();
  bool measure(Value key, ShardPlan::Shard &shard);
  bool keptAll() const {
    return none_of(plan.shards, [&](const auto &entry) { return givenUp.contains(entry.first); });
  }

  ShardPlan &plan;
  ShardPlan::Means means;
  ArrayRef<Dataflow> flows;
  SmallVector<NestOp> nests;
  llvm::MapVector<Value, SmallVector<Use>> uses;
  /// The tensors that could stay.
  llvm::MapVector<Value, ShardPlan::Shard> candidates;
  DenseSet<Value> givenUp;
};

Planner::Planner(ShardPlan &plan, ArrayRef<Dataflow> flows, const DenseSet<Value> &excluded,
                 ShardPlan::Means means)
    : plan(plan), means(means), flows(flows),
      nests(map_to_vector(flows, std::mem_fn(&Dataflow::op))), givenUp(excluded) {
  findUses();
  for (const auto &[key, all] : uses) {
    ShardPlan::Shard shard{.nests = {all.front().nest, all.back().nest}, .tensor = key};
    shard.moments = momentsOf(shard.nests, nests, /*isFetched=*/false);
    if (auto tensor = key.getDefiningOp<TensorOp>(); tensor && canStay(tensor, shard))
      candidates[key] = shard;
  }
}

/// A load is also the one use of its token.
void Planner::findUses() {
  for (auto [index, flow] : enumerate(flows)) {
    for (const Action &copy : flow.actions) {
      if (copy.isCall() || copy.isConstant())
        continue;
      std::optional<OuterWalk> walk =
          nests[index].getSequential() ? std::nullopt : OuterWalk::of(flow, copy);
      if (!walk || (copy.isStore() && cast<StoreOp>(copy.op).getInPlace()))
        givenUp.insert(copy.tensor);
      if (walk)
        uses[copy.tensor].push_back({int64_t(index), *walk});
      if (walk && copy.isLoad())
        uses[copy.op->getResult(0)].push_back({int64_t(index), *walk});
    }
  }
}

bool Planner::canStay(TensorOp tensor, ShardPlan::Shard &shard) const {
  ArrayRef<Use> all = uses.find(tensor)->second;
  if (tensor.getBuffer() == Buffer::Scratch && !tensor.getBorder())
    return all_of(
        all, [&](const Use &use) { return use.walk.partitions(tensor.getType().getElements()); });
  if (!tensor.getBorder() || any_of(tensor->getUsers(), IsaPred<BindOp>))
    return false;
  shard.halo = Halo::of(map_to_vector(all, std::mem_fn(&Use::walk)), tensor.getType().getStorage());
  ArrayRef<Use> lastLoads = all.take_back(
      find_if(reverse(all), [](const Use &use) { return use.walk.isStore; }) - all.rbegin());
  if (!shard.halo || lastLoads.empty())
    return false;
  std::tie(shard.shift, shard.preparer) = std::pair(shard.halo->shift, lastLoads.front().nest);
  return true;
}

void Planner::addFetches(int64_t nest) {
  const Dataflow &flow = flows[nest];
  bool hasShards =
      any_of(flow.actions, [&](const Action &copy) { return copy.isLoad() && stays(copy); });
  for (const Action &load : flow.actions) {
    Value token = load.isLoad() && !stays(load) ? load.op->getResult(0) : nullptr;
    if (!uses.contains(token) || givenUp.contains(token))
      continue;
    const OuterWalk &walk = uses[token].front().walk;
    double reads = double(walk.points) / double(walk.stride);
    // Where a step reaches across many others, each stripe would hold most of the tensor.
    bool isNarrow = walk.end - walk.begin <= walk.size * walk.stride / 2;
    if (isNarrow && (hasShards ? reads >= kLeastUse : flow.product() && reads >= kFewestReads))
      plan.shards[token] = {.nests = {nest, nest},
                            .moments = momentsOf({nest, nest}, nests, /*isFetched=*/true),
                            .tensor = load.tensor,
                            .shift = -walk.begin,
                            .preparer = nest};
  }
}

void Planner::addCandidates() {
  candidates.remove_if([&](const auto &entry) { return givenUp.contains(entry.first); });
  plan.shards = candidates;
  for (int64_t nest : seq(std::ssize(flows)))
    addFetches(nest);
}

/// A column's stream carries either shards or what a shim fetches, and not both in one nest.
bool Planner::chooseDims() {
  for (auto [flow, stripes] : zip_equal(flows, plan.stripes)) {
    const Action *first = find_if(flow.actions, [&](const Action &copy) {
      return stays(copy) && plan.keyOf(copy) == copy.tensor;
    });
    if (first == flow.actions.end())
      first = find_if(flow.actions, [&](const Action &copy) { return stays(copy); });
    stripes = {first == flow.actions.end() ? -1 : OuterWalk::of(flow, *first)->dim};
    if (stripes.dim < 0)
      continue;
    auto agrees = [&](const Action &copy) {
      return stays(copy) ? OuterWalk::of(flow, copy)->dim == stripes.dim
                         : copy.indexing.strides[stripes.dim] == 0;
    };
    // A fetch that does not agree goes first: its load may suit the row streams.
    size_t before = givenUp.size();
    for (const Action &copy : flow.actions)
      if (stays(copy) && plan.keyOf(copy) != copy.tensor && !agrees(copy))
        givenUp.insert(plan.keyOf(copy));
    if (givenUp.size() > before)
      continue;
    bool loadsAgree =
        all_of(flow.actions, [&](const Action &copy) { return !copy.isLoad() || agrees(copy); });
    for (const Action &copy : flow.actions)
      if (stays(copy) &&
          !(copy.isLoad() ? loadsAgree : agrees(copy) || (first->isLoad() && !loadsAgree)))
        givenUp.insert(plan.keyOf(copy));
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
    const bool losesColumns = shareOfColumns(common) < share;
    const bool losesMany =
        common < kFewestStripes || shareOfColumns(common) < std::min(share, kLeastShare);
    plan.telling.keepsColumns |= losesColumns && !losesMany;
    if (losesMany || (losesColumns && means.keepsColumns)) {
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

/// Fails if a halo reaches past the next stripe, or a fetch past the end of its tensor.
bool Planner::measure(Value key, ShardPlan::Shard &shard) {
  const auto &[nest, walk] = uses[key].front();
  int64_t length = plan.stripes[nest].length;
  shard.elements = length * walk.stride;
  if (const std::optional<Halo> &halo = shard.halo) {
    int64_t own = shard.elements / halo->row();
    int64_t overlap = (alignUp(walk.size, length) - walk.size) * walk.stride / halo->row();
    shard.elements += (halo->above + halo->below) * halo->row() + halo->gap;
    return std::max(halo->above + overlap, halo->below) <= own;
  }
  if (key == shard.tensor)
    return true;
  auto type = cast<DramType>(shard.tensor.getType());
  shard.elements = alignUp(shard.elements - walk.stride + walk.end - walk.begin,
                           xdna::kWordBytes / elementBytes(type.getStorage()));
  return walk.begin + (walk.size - length) * walk.stride + shard.elements <= type.getElements();
}

int64_t bytesOf(const ShardPlan::Shard &shard) {
  int64_t element = elementBytes(cast<DramType>(shard.tensor.getType()).getStorage());
  return alignUp(shard.elements * element, StagingNeeds::kAlignment);
}

/// The tensor whose place a nest's result can take: one that it is the last to read, each element
/// only for the result that goes there. A residual is one, and so is the other factor of a gate.
Value Planner::forebearOf(Value result) const {
  auto plain = [&](Value key) {
    const auto *entry = plan.shards.find(key);
    return entry != plan.shards.end() && key == entry->second.tensor && !entry->second.halo
               ? &entry->second
               : nullptr;
  };
  const ShardPlan::Shard *own = plain(result);
  if (!own || bytesOf(*own) < kLeastInheritedBytes)
    return nullptr;
  const Dataflow &flow = flows[own->nests.first];
  auto copiesOf = [&](Value tensor) {
    return llvm::filter_to_vector(llvm::make_pointer_range(flow.actions),
                                  [&](const Action *copy) { return copy->tensor == tensor; });
  };
  const Action &store = *copiesOf(result).front();
  if (count_if(result.getUsers(), IsaPred<StoreOp>) != 1 || !store.isStore())
    return nullptr;
  for (const Action &load : flow.actions) {
    const ShardPlan::Shard *other = load.isLoad() ? plain(load.tensor) : nullptr;
    if (other && other->nests.last == own->nests.first &&
        load.tensor.getType() == result.getType() &&
        load.indexing.offset == store.indexing.offset &&
        load.indexing.strides == store.indexing.strides && load.dims == store.dims &&
        (load.dims & flow.streamed) == 0 && copiesOf(load.tensor).size() == 1)
      return load.tensor;
  }
  return nullptr;
}

/// The largest first, from the top of the memory down. Fetches take what room is left.
Planner::Arrangement Planner::arrange(ShardPlan::Means used) const {
  struct Line {
    SmallVector<Value> keys;
    int64_t bytes;
    Lifetime moments;
  };
  SmallVector<Line> lines;
  DenseMap<Value, size_t> lineOf;
  for (const auto &[key, shard] : plan.shards) {
    auto earlier = lineOf.find(used.worksInPlace ? forebearOf(key) : nullptr);
    size_t index = earlier == lineOf.end() ? lines.size() : earlier->second;
    if (index == lines.size())
      lines.push_back({{}, bytesOf(shard), shard.moments});
    lines[index].keys.push_back(key);
    lines[index].moments.last = shard.moments.last;
    lineOf[key] = index;
  }
  stable_sort(lines, [](const Line &lhs, const Line &rhs) { return lhs.bytes > rhs.bytes; });
  std::ranges::stable_partition(
      lines, [](const Line &line) { return isa<DramType>(line.keys.front().getType()); });
  if (used.favoursBrief)
    std::ranges::stable_partition(lines, [&](const Line &line) {
      return line.moments.last - line.moments.first < kLongLife * std::ssize(line.keys);
    });

  Arrangement arrangement;
  Arena arena({0, kShardBytes + (used.crowds ? kCrowdingBytes : 0)}, StagingNeeds::kAlignment);
  for (const auto &[keys, bytes, moments] : lines) {
    std::optional<int64_t> depth = arena.allocate(bytes, moments);
    for (Value key : keys)
      if (depth)
        arrangement.addresses[key] = kMemoryBytes - *depth - bytes;
      else
        arrangement.lostBytes += bytes;
  }
  return arrangement;
}

bool Planner::place() {
  for (auto &[key, shard] : plan.shards)
    if (!measure(key, shard))
      givenUp.insert(key);
  if (!keptAll())
    return false;
  ShardPlan::Means plain = means;
  plain.worksInPlace = false;
  Arrangement best = arrange(plain);
  if (best.lostBytes > 0) {
    auto with = [&](bool ShardPlan::Means::*one) {
      ShardPlan::Means more = plain;
      more.*one = true;
      return arrange(more);
    };
    plan.telling.crowds |= with(&ShardPlan::Means::crowds).lostBytes < best.lostBytes;
    plan.telling.favoursBrief |= with(&ShardPlan::Means::favoursBrief).lostBytes != best.lostBytes;
    if (Arrangement other = with(&ShardPlan::Means::worksInPlace);
        other.lostBytes < best.lostBytes) {
      plan.telling.worksInPlace = true;
      best = means.worksInPlace ? other : best;
    }
  }
  for (auto &[key, shard] : plan.shards)
    if (auto address = best.addresses.find(key); address != best.addresses.end())
      shard.address = address->second;
    else
      givenUp.insert(key);
  return keptAll();
}

} // namespace

ShardPlan::ShardPlan(ArrayRef<Dataflow> flows, const DenseSet<Value> &excluded, Means means)
    : stripes(flows.size()) {
  Planner(*this, flows, excluded, means).run();
}

Value ShardPlan::keyOf(const Action &copy) const {
  if (copy.isCall() || shards.contains(copy.tensor))
    return copy.tensor;
  return copy.isLoad() && shards.contains(copy.op->getResult(0)) ? copy.op->getResult(0) : Value();
}

std::optional<int64_t> ShardPlan::roomFor(int64_t nest) const {
  int64_t lowest = kMemoryBytes;
  for (const Shard &shard : llvm::make_second_range(shards))
    if (shard.moments.overlaps({nest, nest + 1}))
      lowest = std::min(lowest, shard.address);
  return lowest < kMemoryBytes ? std::optional(alignDown(lowest, kRoomGranule)) : std::nullopt;
}

} // namespace deploy::tile
