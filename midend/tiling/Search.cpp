// Finds the tiling of a layer that the cost model likes best.

#include "midend/tiling/Search.h"

#include "midend/array/Fabric.h"
#include "midend/kernel/Script.h"
#include "midend/tiling/CoreMemory.h"
#include "midend/tiling/CostModel.h"
#include "midend/tiling/MemoryTile.h"
#include "midend/tiling/Sweeps.h"

using namespace llvm;
using namespace deploy;
using namespace deploy::array;

namespace {

/// Above the cost of any tiling that fits. Those that do not are ranked by how far off they are.
constexpr double kUnfit = 1e18;
/// The largest dimensions are the ones worth spreading.
constexpr size_t kSpreadCandidates = 3;

bool fitsDescriptors(const TiledLayer &layer) {
  const Shape &tile = layer.tiling.tile;
  int64_t descriptors = 0;
  for (auto [index, slot] : enumerate(layer.plan.slots)) {
    if (slot.kind == Slot::Kind::Temporary)
      continue;
    descriptors += layer.depthOf(int(index)) + int64_t(layer.slicesOf(slot) > 1);
    if (slot.kind == Slot::Kind::Constant)
      continue;
    TileTraffic traffic(slot, tile);
    if (!traffic.inCore().fitTo(xdna::TileKind::Core))
      return false;
    if (slot.kind != Slot::Kind::Result)
      continue;
    // Each dimension of a result is trimmed in its last tile only.
    Shape tiled = toDims(slot.dims);
    erase_if(tiled, [&](int64_t dim) { return tile[dim] == 1; });
    for (DimSet atEdge : seq(dimBit(std::ssize(tiled)))) {
      Shape origin(tile.size(), 0);
      for (int64_t which : toDims(atEdge))
        origin[tiled[which]] =
            alignUp(layer.plan.sizes[tiled[which]], tile[tiled[which]]) - tile[tiled[which]];
      if (!traffic.keptWords(origin).fitTo(xdna::TileKind::Memory))
        return false;
    }
  }
  return descriptors <= kernel::kPageDescriptor;
}

bool canBeResident(const TiledLayer &layer) {
  // The column stream must carry all of its operands anew in each pass.
  DimSet streamed = layer.plan.roles.streamed;
  if (layer.repeatingDims() == 0 || layer.stepsOf(streamed) == 1)
    return false;
  bool carries = false;
  for (const Slot &slot : layer.plan.slots) {
    if (!slot.isLoaded() || layer.portOf(slot) != Port::Column)
      continue;
    carries |= (slot.dims & streamed) != 0;
    if (layer.timesFor(layer.reloadDims(slot)) % layer.stepsOf(~streamed) != 0)
      return false;
  }
  MemoryTileNeeds needs = memoryTileNeeds(layer);
  return carries && needs.columnBytes % (fabric::kRingSlots * xdna::kWordBytes) == 0 &&
         needs.fits();
}

/// A dimension whose tile size is chosen.
struct Knob {
  int64_t dim;
  /// Sizes are multiples of this, unless a tile has the whole dimension.
  int64_t granule;
  /// Core memory is taken in multiples of this.
  int64_t roomGranule;
  int64_t largest;
  int64_t start;
};

SmallVector<Knob> knobsOf(const Plan &plan) {
  constexpr int64_t kMostRows = 255, kMostLanes = 16384, kMostBlockSide = 1024, kTypical = 64;
  const Roles &roles = plan.roles;
  SmallVector<Knob> knobs;
  if (roles.kind == Roles::Kind::Rows) {
    for (int64_t dim : roles.rowDims) {
      if (contains(roles.whole, dim))
        continue;
      if (dim == roles.rowDims.back())
        knobs.push_back({dim, kernel::kMapLanes, kernel::kMapLanes, kMostLanes, 8 * kTypical});
      else
        knobs.push_back({dim, 1, 1, kMostRows, 4});
    }
    return knobs;
  }
  for (const Axis *axis : {&roles.m, &roles.n, &roles.k}) {
    // A tile may end at any row, but lanes start on a block.
    bool isLanes = any_of(plan.slots, [&](const Slot &slot) {
      return slot.format == Slot::Format::Blocks && slot.kind != Slot::Kind::Constant &&
             slot.axes[1].dims == axis->dims;
    });
    int64_t granule = axis == &roles.k ? axis->granule : isLanes ? kernel::kBlockSide : 1;
    if (axis->dims.size() == 1)
      knobs.push_back({axis->dims[0], granule, axis->granule, kMostBlockSide, kTypical});
    if (axis->dims.size() == 2) {
      knobs.push_back({axis->dims[0], 1, 1, kTypical, 2});
      // Lanes are cut only where they have to be: a further knob makes the search much longer.
      int64_t lanes = plan.sizes[axis->dims[1]];
      int64_t inner = axis != &roles.n ? 1 : lanes <= kTypical ? lanes : kernel::kBlockSide;
      knobs.push_back({axis->dims[1], inner, inner, kMostRows, kTypical});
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
    int64_t tile = std::min(size, alignUp(divideUp(size, tiles), knob.granule));
    if (sizes.empty() || sizes.back() != tile)
      sizes.push_back(tile);
  }
  return sizes;
}

SmallVector<Shape, 2> loopOrders(const Plan &plan) {
  DimSet reduced = plan.reducedDims();
  Shape order = plan.slots[plan.result].view.order();
  erase_if(order, [&](int64_t dim) { return contains(reduced, dim); });
  SmallVector<Shape, 2> orders = {order};
  if (plan.roles.kind == Roles::Kind::Product) {
    DimSet ofB = accessDims(plan.roles.b);
    std::ranges::stable_partition(order, [&](int64_t dim) { return contains(ofB, dim); });
    if (order != orders.front())
      orders.push_back(order);
  }
  // Reduced dimensions in the order in which DRAM holds them.
  Shape inner = toDims(reduced);
  for (const Slot &slot : plan.slots)
    if (slot.kind == Slot::Kind::Tensor && includes(slot.dims, reduced))
      stable_sort(inner, [&](int64_t lhs, int64_t rhs) {
        return slot.view.strides[lhs] > slot.view.strides[rhs];
      });
  for (Shape &outer : orders)
    outer.append(inner);
  for (int64_t held :
       toDims(plan.roles.k.dims.empty() ? 0 : plan.roles.m.dimSet() | plan.roles.n.dimSet())) {
    Shape holding = orders.front();
    erase(holding, held);
    holding.push_back(held);
    orders.push_back(holding);
  }
  return orders;
}

class Search {
public:
  Search(const Plan &plan, const std::optional<WeightTiling> &weights, TilingFilter accepts)
      : plan(plan), weights(weights), accepts(accepts), knobs(knobsOf(plan)) {}

  /// A rough search tries only even numbers of rows, and powers of two of columns.
  std::optional<Tiling> run(int64_t scriptBytes, bool isRough);

private:
  double costOf(Tiling &tiling, double toBeat) const;
  void descend(Tiling tiling);

  const Plan &plan;
  std::optional<WeightTiling> weights;
  TilingFilter accepts;
  SmallVector<Knob> knobs;
  std::optional<Tiling> best;
  double bestCost = kUnfit;
};

/// Also chooses the buffering and the residency.
double Search::costOf(Tiling &tiling, double toBeat) const {
  tiling.resident = false;
  for (Tiling::Buffering buffering : {Tiling::kDouble, Tiling::kPartial, Tiling::kSingle}) {
    tiling.buffering = buffering;
    TiledLayer layer(plan, tiling);
    if (int64_t excess = excessCoreBytes(layer); excess > 0) {
      if (buffering == Tiling::kSingle)
        return kUnfit * double(2 + excess);
      continue;
    }
    if (layer.heldDim >= 0 && layer.stepsOf(plan.roles.streamed) == 1)
      return kUnfit;
    double cost = estimateCost(layer).total();
    if (layer.repeatingDims() != 0) {
      tiling.resident = true;
      TiledLayer resident(plan, tiling);
      double other = canBeResident(resident) ? estimateCost(resident).total() : kUnfit;
      tiling.resident = other < cost;
      cost = std::min(cost, other);
    }
    if (cost >= toBeat || fitsDescriptors(layer))
      return cost;
    tiling.resident = false;
  }
  // Smaller tiles come closer to what descriptors can hold.
  return kUnfit * (2 + double(excessCoreBytes(TiledLayer(plan, tiling))) /
                           xdna::kCoreTileLimits.memoryBytes);
}

/// Moves one or two sizes to their neighbours, for as long as that gains anything.
void Search::descend(Tiling tiling) {
  std::optional<WeightTiling> own = WeightTiling::of(plan, tiling);
  if (weights && (own->rows != weights->rows || own->columns != weights->columns))
    return;
  int64_t heldDim = TiledLayer(plan, tiling).heldDim;
  SmallVector<Shape> choices;
  Shape position;
  for (const Knob &knob : knobs) {
    int64_t spread = (knob.dim == tiling.rowDim ? tiling.rows : 1) *
                     (knob.dim == tiling.columnDim ? tiling.columns : 1);
    Shape &sizes = choices.emplace_back(sizesFor(knob, plan.sizes[knob.dim], spread));
    if (knob.dim == heldDim) {
      erase_if(sizes, [&](int64_t tile) {
        return divideUp(plan.sizes[heldDim], tile * spread) != TiledLayer::kHeldSteps;
      });
      // Only a tile that memory limits has anything to gain.
      if (sizes.empty() || sizes.front() < 2 * knob.roomGranule ||
          (weights && !contains(plan.roles.m.dimSet(), heldDim)))
        return;
    }
    if (weights && contains(plan.roles.n.dimSet(), knob.dim))
      sizes = {knob.dim == plan.roles.n.dims.back() ? weights->n : weights->outerN};
    if (weights && contains(plan.roles.k.dimSet(), knob.dim))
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
    if (double found = costOf(tiling, cost); found < cost) {
      cost = found;
      next = point;
      if (found < bestCost && planCoreMemory(TiledLayer(plan, tiling), /*avoidStalls=*/false) &&
          (!accepts || accepts(tiling))) {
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

std::optional<Tiling> Search::run(int64_t scriptBytes, bool isRough) {
  Tiling tiling{.tile = Shape(plan.sizes.size(), 1), .scriptBytes = scriptBytes};
  for (int64_t dim : toDims(plan.roles.whole))
    tiling.tile[dim] = plan.sizes[dim];
  Shape parallel = toDims(plan.allDims() & ~plan.reducedDims());
  stable_sort(parallel,
              [&](int64_t lhs, int64_t rhs) { return plan.sizes[lhs] > plan.sizes[rhs]; });
  parallel.truncate(
      std::min(parallel.size(), kSpreadCandidates + size_t(plan.roles.m.dims.size() / 2)));

  auto tilesAtMost = [&](int64_t dim) {
    const auto *knob = find_if(knobs, [&](const Knob &knob) { return knob.dim == dim; });
    return divideUp(plan.sizes[dim], knob == knobs.end() ? 1 : knob->granule);
  };
  for (const Shape &order : loopOrders(plan)) {
    tiling.order = order;
    if (parallel.empty())
      descend(tiling);
    for (int64_t rows : {4, 3, 2, 1}) {
      // Weights that were packed for the row streams must come that way, if only to one column.
      if (weights && weights->columns == 0 && !plan.roles.n.dims.empty()) {
        std::tie(tiling.rowDim, tiling.rows) = std::pair(plan.roles.n.dims.front(), rows);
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
  return best;
}

} // namespace

mlir::Value array::weightsOf(const Plan &plan) {
  LoadOp b = plan.roles.b;
  return b && !tensorOf(b) ? b.getSource() : nullptr;
}

std::optional<WeightTiling> WeightTiling::of(const Plan &plan, const Tiling &tiling) {
  if (!weightsOf(plan))
    return std::nullopt;
  const Roles &roles = plan.roles;
  int64_t n = roles.n.dims.empty() ? 1 : tiling.tile[roles.n.dims.back()];
  return WeightTiling{n, roles.n.extent(tiling.tile) / n, roles.k.extent(tiling.tile),
                      is_contained(roles.n.dims, tiling.rowDim) ? tiling.rows : 1,
                      is_contained(roles.n.dims, tiling.columnDim) ? tiling.columns : 0};
}

std::optional<Tiling> array::findTiling(const Plan &plan, int64_t scriptBytes,
                                        const std::optional<WeightTiling> &weights,
                                        TilingFilter accepts) {
  return Search(plan, weights, accepts).run(scriptBytes, /*isRough=*/false);
}

std::optional<Tiling> array::findRoughTiling(const Plan &plan) {
  return Search(plan, std::nullopt, nullptr).run(kUsualScriptBytes, /*isRough=*/true);
}
