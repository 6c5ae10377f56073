// Finds the tiling of a nest that the cost model likes best.

#include "midend/tiles/Search.h"

#include "midend/kernel/Panels.h"
#include "midend/tiles/model/CoreMemory.h"
#include "midend/tiles/model/CostModel.h"
#include "midend/tiles/model/Feasibility.h"

#include <set>

using namespace llvm;

namespace deploy::tile {
namespace {

/// Above the cost of any tiling that fits. Those that do not are ranked by how far off they are.
constexpr double kUnfit = 1e18;
/// Stalls may turn a lead of this much round.
constexpr double kFinalistMargin = 1.06;
/// The largest dimensions are the ones worth spreading.
constexpr size_t kSpreadCandidates = 3;

const Action &firstStore(const Dataflow &flow) {
  return *find_if(flow.actions, [](const Action &action) { return action.isStore(); });
}

/// The directions in which the kernels walk. A dimension that is in none has tiles of 1.
struct Axes {
  explicit Axes(const Dataflow &flow) {
    const Layout &result = flow.layoutOf(firstStore(flow));
    if (const Action *product = flow.product()) {
      std::tie(m, n) = std::pair(product->site.result().axes[0], product->site.result().axes[1]);
      k = product->site.operands[0].axes[1];
      hasWindow = bool(product->site.operands[0].axes[0].window);
    } else if (result.encoding == Encoding::Blocks) {
      std::tie(m, n) = std::pair(result.axes[0], result.axes[1]);
    } else {
      for (const Action &action : flow.actions)
        if (Shape dims(make_filter_range(action.site.along, [](int64_t dim) { return dim >= 0; }));
            dims.size() > rows.size())
          rows = dims;
      lanes = rows.empty() ? 0 : dimBit(rows.back());
      // A result may be broadcast along a dimension that the reduction before it does not have.
      for (int64_t dim : toDims(result.dims() & ~toDimSet(rows))) {
        rows.push_back(dim);
        lanes |= result.lanes().dimSet() & dimBit(dim);
      }
    }
  }

  /// For kernels over rows: their dimensions, and those among them that are cut into vectors.
  Shape rows;
  DimSet lanes = 0;
  /// For kernels over blocks.
  Axis m, n, k;
  bool hasWindow = false;
};

/// A dimension whose tile size is chosen.
struct Knob {
  int64_t dim;
  /// Sizes are multiples of this, unless a tile has the whole dimension.
  int64_t granule;
  /// Core memory is taken in multiples of this.
  int64_t roomGranule;
  int64_t largest;
  int64_t start;
  /// Not even a tile that has the whole dimension may be no multiple of the granule.
  bool isStrict = false;
};

SmallVector<Knob> knobsOf(const Dataflow &flow, const Axes &axes) {
  // A dimension of a core's descriptor ends at 255, and no longer row or side fits its memory.
  constexpr int64_t kMostRows = xdna::kCoreTileLimits.maxDimensionSize;
  constexpr int64_t kMostLanes = 16384, kMostBlockSide = 1024;
  // The descent starts from tiles of some thousand elements, which nearly always fit.
  constexpr int64_t kTypical = 64;
  SmallVector<Knob> knobs;
  for (int64_t dim : axes.rows) {
    if (contains(flow.whole, dim))
      continue;
    if (contains(axes.lanes, dim))
      knobs.push_back({dim, kernel::kMapLanes, kernel::kMapLanes, kMostLanes, 8 * kTypical});
    else
      knobs.push_back({dim, 1, 1, kMostRows, 4});
  }
  for (const Axis *axis : {&axes.m, &axes.n, &axes.k}) {
    // A tile may end at any row, but lanes start on a block.
    bool isLanes = any_of(flow.buffers, [&](const CoreBuffer &buffer) {
      return buffer.layout.encoding == Encoding::Blocks &&
             (buffer.copy < 0 || !flow.actions[buffer.copy].isConstant()) &&
             buffer.layout.axes[1].dims == axis->dims;
    });
    int64_t granule = axis == &axes.k ? axis->granule : isLanes ? kernel::kBlockSide : 1;
    if (axis->dims.size() == 1 && !contains(flow.whole, axis->dims[0]))
      knobs.push_back({axis->dims[0], granule, axis->granule, kMostBlockSide, kTypical});
    if (axis->dims.size() == 2) {
      knobs.push_back({axis->dims[0], 1, 1, kTypical, 2});
      // Lanes are cut only where they have to be: a further knob makes the search much longer.
      int64_t lanes = flow.sizes[axis->dims[1]];
      bool isStrict = axis == &axes.m && axes.hasWindow;
      int64_t inner = isStrict            ? axis->granule
                      : axis != &axes.n   ? 1
                      : lanes <= kTypical ? lanes
                                          : kernel::kBlockSide;
      knobs.push_back({axis->dims[1], inner, inner, kMostRows, kTypical, isStrict});
    }
  }
  return knobs;
}

/// Ascending, about a sixth apart. Each cuts the dimension evenly for `spread` cores.
Shape sizesFor(const Knob &knob, int64_t size, int64_t spread) {
  Shape sizes;
  for (int64_t limit = knob.roomGranule; limit <= knob.largest;
       limit = alignUp(limit + divideUp(limit, 6), knob.roomGranule)) {
    int64_t tiles = divideUp(size, limit * spread) * spread;
    int64_t tile = std::min(knob.isStrict ? alignDown(size, knob.granule) : size,
                            alignUp(divideUp(size, tiles), knob.granule));
    if (sizes.empty() || sizes.back() != tile)
      sizes.push_back(tile);
  }
  return sizes;
}

/// For a reduced dimension of a shard, whose last tile must not reach past its end.
Shape divisorsFor(const Knob &knob, int64_t size) {
  int64_t granule = std::min(knob.granule, kernel::kBlockSide);
  Shape sizes;
  for (int64_t tile = 1; tile <= std::min(size, knob.largest); ++tile)
    if (size % tile == 0 && (tile % granule == 0 || tile == size))
      sizes.push_back(tile);
  return sizes;
}

SmallVector<Shape, 2> loopOrders(const Dataflow &flow, const Axes &axes) {
  auto sortAsIn = [](Shape &dims, const Action &copy) {
    stable_sort(dims, [&](int64_t lhs, int64_t rhs) {
      return copy.indexing.strides[lhs] > copy.indexing.strides[rhs];
    });
  };
  DimSet reduced = flow.reducedDims();
  Shape order = toDims(flow.allDims() & ~reduced);
  sortAsIn(order, firstStore(flow));
  SmallVector<Shape, 2> orders = {order};
  if (const Action *product = flow.product()) {
    DimSet ofB = flow.buffers[product->buffers[1]].dims;
    std::ranges::stable_partition(order, [&](int64_t dim) { return contains(ofB, dim); });
    if (order != orders.front())
      orders.push_back(order);
  }
  // Reduced dimensions in the order in which DRAM holds them.
  Shape inner = toDims(reduced);
  for (const Action &action : flow.actions)
    if (action.isLoad() && !action.isConstant() && includes(action.dims, reduced))
      sortAsIn(inner, action);
  std::ranges::stable_partition(inner, [&](int64_t dim) { return contains(flow.whole, dim); });
  for (Shape &outer : orders)
    outer.append(inner);
  bool canHold = (axes.k.dimSet() & flow.streamed) != 0;
  for (int64_t held : toDims(canHold ? axes.m.dimSet() | axes.n.dimSet() : 0)) {
    Shape holding = orders.front();
    erase(holding, held);
    holding.push_back(held);
    orders.push_back(holding);
  }
  return orders;
}

class TilingSearch {
public:
  TilingSearch(const Dataflow &flow, const std::optional<WeightTiling> &weights,
               TilingFilter accepts)
      : flow(flow), axes(flow), weights(weights), accepts(accepts), knobs(knobsOf(flow, axes)) {
    for (const Action &copy : flow.actions)
      evenDims |= copy.isOnChip() ? copy.indexing.dims() & flow.streamed : 0;
  }

  /// A rough search tries only even numbers of rows, and powers of two of columns.
  std::optional<Tiling> run(int64_t scriptBytes, bool isRough);

private:
  double costOf(Tiling &tiling, double toBeat) const;
  void descend(Tiling tiling);
  Tiling leastStalled() const;

  const Dataflow &flow;
  Axes axes;
  std::optional<WeightTiling> weights;
  TilingFilter accepts;
  SmallVector<Knob> knobs;
  /// Those whose tiles must divide them.
  DimSet evenDims = 0;
  std::optional<Tiling> best;
  double bestCost = kUnfit;
  /// By their cost without stalls.
  std::map<double, Tiling> finalists;
};

/// Also chooses the buffering and the residency.
double TilingSearch::costOf(Tiling &tiling, double toBeat) const {
  // Commands are slow to count, and cannot make a winner of a tiling that is this far behind.
  constexpr double kWithinReach = 1.1;
  double worthCounting = std::min(toBeat, kWithinReach * bestCost);
  tiling.resident = false;
  TiledNest nest(flow, tiling);
  int64_t excess = 0;
  for (Buffering buffering :
       {Buffering::Paired, Buffering::Partial, Buffering::Lean, Buffering::Single}) {
    nest.setBuffering(tiling.buffering = buffering);
    if (excess = excessCoreBytes(nest); excess > 0)
      continue;
    // Sums are held only across a reduction that has several steps.
    if (flow.streamed != 0 && !contains(flow.streamed, tiling.order.back()) && nest.heldDim < 0)
      return kUnfit;
    double cost = estimateCost(nest, flow.costs, worthCounting).total();
    if (nest.repeatingDims() != 0 && nest.stepsOf(flow.streamed) > 1) {
      tiling.resident = true;
      TiledNest resident(flow, tiling);
      double other = canBeReplayed(resident)
                         ? estimateCost(resident, flow.costs, std::min(cost, worthCounting)).total()
                         : kUnfit;
      tiling.resident = other < cost;
      cost = std::min(cost, other);
    }
    if (cost >= toBeat || (fitsDescriptors(nest) && StagingNeeds(nest).fits()))
      return cost;
    tiling.resident = false;
  }
  // Smaller tiles come closer to what memory and descriptors can hold.
  return kUnfit * (2 + double(excess) / (excess > 0 ? 1 : xdna::kCoreTileLimits.memoryBytes));
}

/// Moves one or two sizes to their neighbours, for as long as that gains anything.
void TilingSearch::descend(Tiling tiling) {
  if (leastCycles(flow, tiling) >= bestCost)
    return;
  std::optional<WeightTiling> own = WeightTiling::of(flow, tiling);
  if (weights &&
      (own->columns != weights->columns || (own->rows != weights->rows && !weights->isOpen())))
    return;
  if (weights && weights->order != 0 && weights->order != orderOfWeights(flow, tiling))
    return;
  bool holds = flow.streamed != 0 && !contains(flow.streamed, tiling.order.back());
  const bool isCut = weights && !weights->isOpen();
  int64_t heldDim = holds ? tiling.order.back() : -1;
  SmallVector<Shape> choices;
  Shape position;
  for (const Knob &knob : knobs) {
    int64_t spread = tiling.spread(knob.dim);
    Shape &sizes = choices.emplace_back(contains(evenDims, knob.dim)
                                            ? divisorsFor(knob, flow.sizes[knob.dim])
                                            : sizesFor(knob, flow.sizes[knob.dim], spread));
    if (knob.dim == heldDim) {
      erase_if(sizes, [&](int64_t tile) {
        return divideUp(flow.sizes[heldDim], tile * spread) != kMaxCopies;
      });
      // Only a tile that memory limits has anything to gain.
      if (sizes.empty() || sizes.front() < 2 * knob.roomGranule ||
          (weights && weights->order >= 0 && !contains(axes.m.dimSet(), heldDim)))
        return;
    }
    if (isCut && contains(axes.n.dimSet(), knob.dim))
      sizes = {knob.dim == axes.n.dims.back() ? weights->n : weights->outerN};
    if (isCut && contains(axes.k.dimSet(), knob.dim))
      sizes = {weights->k};
    position.push_back(std::max<int64_t>(0, upper_bound(sizes, knob.start) - sizes.begin() - 1));
  }

  double cost = std::numeric_limits<double>::infinity();
  Shape next = position;
  std::set<Shape> seen;
  auto visit = [&](const Shape &point) {
    for (auto [knob, sizes, index] : zip_equal(knobs, choices, point)) {
      if (index < 0 || index >= std::ssize(sizes))
        return;
      tiling.tile[knob.dim] = sizes[index];
    }
    if (!seen.insert(point).second)
      return;
    const double found = costOf(tiling, std::max(cost, best ? kFinalistMargin * bestCost : 0));
    if (found < std::min(kUnfit, kFinalistMargin * bestCost))
      finalists.emplace(found, tiling);
    if (found < cost) {
      // Buffers that fit by their sum may not fit side by side.
      if (found < bestCost && !planCoreMemory(TiledNest(flow, tiling), Care::None))
        return;
      cost = found;
      next = point;
      if (found < bestCost && (!accepts || accepts(tiling))) {
        bestCost = found;
        best = tiling;
      }
    }
  };
  visit(position);
  // A descent that is this far behind the best one so far will not catch up.
  constexpr double kHopeless = 2.5;
  for (int round = 0; round == 0 || next != position; ++round) {
    if (round > 1 && cost < kUnfit && cost > kHopeless * bestCost)
      return;
    position = next;
    for (size_t first : seq(knobs.size())) {
      for (int64_t move : {-1, 1, -2, 2, -4, 4}) {
        Shape point = position;
        point[first] += move;
        visit(point);
        for (size_t second : seq(std::abs(move) == 1 ? first : 0)) {
          for (int64_t other : {-1, 1}) {
            point[second] = position[second] + other;
            visit(point);
          }
          point[second] = position[second];
        }
      }
    }
  }
  if (cost >= kUnfit)
    visit(Shape(knobs.size(), 0));
}

std::optional<Tiling> TilingSearch::run(int64_t scriptBytes, bool isRough) {
  Tiling tiling{.tile = Shape(flow.sizes.size(), 1), .scriptBytes = scriptBytes};
  for (int64_t dim : toDims(flow.whole))
    tiling.tile[dim] = flow.sizes[dim];
  Shape parallel = toDims(flow.allDims() & ~flow.reducedDims());
  erase(parallel, flow.stripeDim);
  stable_sort(parallel,
              [&](int64_t lhs, int64_t rhs) { return flow.sizes[lhs] > flow.sizes[rhs]; });
  parallel.truncate(std::min(parallel.size(), kSpreadCandidates + size_t(axes.m.dims.size() / 2)));

  auto tilesAtMost = [&](int64_t dim) {
    const auto *knob = find_if(knobs, [&](const Knob &knob) { return knob.dim == dim; });
    return divideUp(flow.sizes[dim], knob == knobs.end() ? 1 : knob->granule);
  };
  for (const Shape &order : loopOrders(flow, axes)) {
    tiling.order = order;
    if (parallel.empty())
      descend(tiling);
    for (int64_t rows : {4, 3, 2, 1}) {
      if (flow.stripeDim >= 0) {
        std::tie(tiling.columnDim, tiling.columns) =
            std::pair(flow.stripeDim, flow.sizes[flow.stripeDim]);
        for (int64_t rowDim : ArrayRef(parallel).take_front(rows == 1 ? 1 : parallel.size())) {
          std::tie(tiling.rowDim, tiling.rows) = std::pair(rowDim, rows);
          if (rows <= tilesAtMost(rowDim))
            descend(tiling);
        }
        continue;
      }
      // Weights that were packed for the row streams must come that way, if only to one column.
      if (weights && weights->columns == 0 && !axes.n.dims.empty()) {
        std::tie(tiling.rowDim, tiling.rows) = std::pair(axes.n.dims.front(), rows);
        std::tie(tiling.columnDim, tiling.columns) = std::pair(-1, 1);
        descend(tiling);
      }
      for (int64_t columns : reverse(seq_inclusive<int64_t>(1, xdna::kColumns))) {
        if (isRough && (rows % 2 != 0 || !std::has_single_bit(uint64_t(columns))))
          continue;
        for (int64_t columnDim : parallel) {
          for (int64_t rowDim : ArrayRef(parallel).take_front(rows == 1 ? 1 : parallel.size())) {
            bool hasWork =
                rowDim == columnDim
                    ? rows * (columns - 1) < tilesAtMost(rowDim) && rows <= tilesAtMost(rowDim)
                    : rows <= tilesAtMost(rowDim) && columns <= tilesAtMost(columnDim);
            if (!hasWork)
              continue;
            std::tie(tiling.rowDim, tiling.rows) = std::pair(rowDim, rows);
            std::tie(tiling.columnDim, tiling.columns) = std::pair(columnDim, columns);
            descend(tiling);
          }
        }
      }
    }
  }
  return best && !isRough && !accepts ? leastStalled() : best;
}

/// Large tiles leave no room to keep their buffers in different banks. That is too slow to find out
/// for any but the best few.
Tiling TilingSearch::leastStalled() const {
  constexpr int kMostFinalists = 8;
  std::pair winner(kUnfit, *best);
  int count = 0;
  for (const auto &[stallFree, tiling] : finalists) {
    if (stallFree >= winner.first || count == kMostFinalists)
      break;
    TiledNest nest(flow, tiling);
    if (std::optional<CoreMemory> memory = planCoreMemory(nest, Care::Some)) {
      ++count;
      NestCost cost = estimateCost(nest, flow.costs);
      cost.cores += memory->stallCycles;
      if (cost.total() < winner.first)
        winner = {cost.total(), tiling};
    }
  }
  return winner.second;
}

} // namespace

int64_t orderOfWeights(const Dataflow &flow, const Tiling &tiling) {
  Axes axes(flow);
  const auto *outer = find_if(tiling.order, [&](int64_t dim) {
    return is_contained(axes.n.dims, dim) || is_contained(axes.k.dims, dim);
  });
  return outer != tiling.order.end() && is_contained(axes.k.dims, *outer) ? -1 : 1;
}

const Action *weightsOf(const Dataflow &flow) {
  const Action *product = flow.product();
  int load = product ? flow.buffers[product->buffers[1]].copy : -1;
  return load >= 0 && flow.actions[load].isLaidOut() ? &flow.actions[load] : nullptr;
}

std::optional<WeightTiling> WeightTiling::of(const Dataflow &flow, const Tiling &tiling) {
  if (!weightsOf(flow))
    return std::nullopt;
  Axes axes(flow);
  int64_t n = axes.n.dims.empty() ? 1 : tiling.tile[axes.n.dims.back()];
  return WeightTiling{n, axes.n.extent(tiling.tile) / n, axes.k.extent(tiling.tile),
                      is_contained(axes.n.dims, tiling.rowDim) ? tiling.rows : 1,
                      is_contained(axes.n.dims, tiling.columnDim) ? tiling.columns : 0};
}

std::optional<Tiling> findTiling(const Dataflow &flow, int64_t scriptBytes,
                                 const std::optional<WeightTiling> &weights, TilingFilter accepts) {
  return TilingSearch(flow, weights, accepts).run(scriptBytes, /*isRough=*/false);
}

std::optional<Tiling> findRoughTiling(const Dataflow &flow, int64_t scriptBytes,
                                      const std::optional<WeightTiling> &weights) {
  // Weights that are packed already leave few ways, and need not lie on a power of two of columns.
  return TilingSearch(flow, weights, nullptr).run(scriptBytes, /*isRough=*/!weights);
}

} // namespace deploy::tile
