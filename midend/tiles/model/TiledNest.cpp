// A nest's actions within their loops: as a tiling would place them, or as the IR has them.

#include "midend/tiles/model/TiledNest.h"

using namespace mlir;

namespace deploy::tile {

TiledNest::TiledNest(const Dataflow &flow, Tiling chosen)
    : flow(flow), tiling(std::move(chosen)), steps(tiling.stepsFor(flow.sizes)) {
  Shape loops(make_filter_range(tiling.order, [&](int64_t dim) { return steps[dim] > 1; }));
  DimSet reducing = toDimSet(loops) & flow.streamed;
  if (reducing != 0 && !contains(reducing, loops.back()))
    heldDim = loops.back();
  replayed = tiling.resident ? repeatingDims() : 0;

  // An action lies in the innermost loop along which it, or anything that it reads, changes. A
  // resident panel is replayed whole, so the cores take even the parts again that they still have.
  SmallVector<size_t, 16> depths, depthOfBuffer(flow.buffers.size());
  for (const Action &action : flow.actions) {
    DimSet dims = action.dims | (action.isLoad() && portOf(action) == Port::Column ? replayed : 0);
    size_t depth = loops.size();
    while (depth > 0 && !contains(dims, loops[depth - 1]))
      --depth;
    for (int buffer : action.buffers)
      depth = std::max(depth, depthOfBuffer[buffer]);
    depths.push_back(depth);
    for (int buffer : action.accumulates ? ArrayRef<int>() : action.results())
      depthOfBuffer[buffer] = depth;
  }

  // An epilogue follows the reduction's loops. Held sums are done one by one, in their last steps.
  size_t parallel = loops.size() - std::popcount(reducing);
  size_t epilogueDepth = heldDim < 0 ? parallel : loops.size();
  auto add = [&](size_t depth, bool isAfter) {
    for (int index : seq(int(depths.size())))
      if (depths[index] == depth &&
          isAfter == (depth == epilogueDepth && flow.actions[index].isEpilogue))
        program.push_back({Item::Kind::Action, index, isAfter && heldDim >= 0 ? reducing : 0});
  };
  for (size_t depth = 0; depth <= loops.size(); ++depth) {
    add(depth, /*isAfter=*/false);
    if (depth < loops.size())
      program.push_back({Item::Kind::Loop, int(loops[depth])});
  }
  for (size_t depth = loops.size() + 1; depth-- > 0;) {
    if (depth == epilogueDepth)
      add(depth, /*isAfter=*/true);
    if (depth > 0)
      program.push_back({Item::Kind::End, int(loops[depth - 1])});
  }
  link();
}

TiledNest::TiledNest(const Dataflow &flow)
    : flow(flow), tiling(Tiling::from(NestOp(flow.op).getTilingAttr())),
      steps(tiling.stepsFor(flow.sizes)) {
  read(*NestOp(flow.op).getBody(), 0);
  link();
}

void TiledNest::read(Block &block, DimSet onlyInLast) {
  auto add = [&](Item::Kind kind, int64_t subject) {
    program.push_back({kind, int(subject), onlyInLast});
  };
  auto actionOf = [&](Operation *op) {
    return std::ranges::find(flow.actions, op, &Action::op) - flow.actions.begin();
  };
  for (Operation &op : block) {
    TypeSwitch<Operation *>(&op)
        .Case<LoadOp, StoreOp, CallOp>([&](auto) { add(Item::Kind::Action, actionOf(&op)); })
        .Case([&](AllocOp alloc) { add(Item::Kind::Alloc, flow.indexOf(alloc)); })
        .Case([&](FreeOp free) { add(Item::Kind::Free, flow.indexOf(free.getBuffer())); })
        .Case(
            [&](WaitOp wait) { add(Item::Kind::Wait, actionOf(wait.getToken().getDefiningOp())); })
        .Case([&](PickOp pick) { heldDim = dimOf(scf::getForInductionVarOwner(pick.getStep())); })
        .Case([&](scf::IfOp guard) {
          read(*guard.thenBlock(), onlyInLast | dimBit(dimOf(loopEndedBy(guard))));
        })
        .Case([&](scf::ForOp loop) {
          int64_t dim = dimOf(loop);
          replayed |= loop->hasAttr(kReplayedAttribute) ? dimBit(dim) : 0;
          if (auto scalar = loop.getUpperBound().getDefiningOp<ScalarOp>())
            counts.emplace_back(program.size(), scalar);
          add(Item::Kind::Loop, dim);
          read(*loop.getBody(), onlyInLast);
          add(Item::Kind::End, dim);
        });
  }
}

void TiledNest::link() {
  sites.resize(flow.actions.size());
  SmallVector<int> open;
  DimSet loops = 0;
  for (auto [index, item] : enumerate(program)) {
    if (item.kind == Item::Kind::Action) {
      sites[item.subject] = {int(index), stepsOf(loops & ~item.onlyInLast)};
    } else if (item.kind == Item::Kind::Loop || item.kind == Item::Kind::End) {
      loops ^= dimBit(item.subject);
      if (item.kind == Item::Kind::Loop)
        open.push_back(int(index));
      else
        program[item.partner = open.pop_back_val()].partner = int(index);
    }
  }
}

std::optional<std::pair<int, int>> TiledNest::spanOf(int buffer) const {
  bool gathers = flow.buffers[buffer].gathers;
  const int copy = flow.buffers[buffer].copy;
  // The room that this gains is for larger tiles. More pairs would gain nothing.
  const bool isBrief = copy < 0 || isLate(copy);
  const bool shares = isBrief || (tiling.buffering != Buffering::Paired && isDoneOnce(copy));
  if (!shares || (gathers && heldDim >= 0))
    return std::nullopt;
  std::optional<std::pair<int, int>> uses;
  for (auto [action, site] : zip_equal(flow.actions, sites))
    if (is_contained(action.buffers, buffer))
      uses = uses ? std::pair(std::min(uses->first, site.item), std::max(uses->second, site.item))
                  : std::pair(site.item, site.item);
  if (!uses)
    return std::nullopt;
  // It lasts through each loop that has only some of its uses, or over whose steps it gathers.
  auto [first, last] = *uses;
  for (auto [begin, loop] : enumerate(program)) {
    if (loop.kind != Item::Kind::Loop || int(begin) > uses->second || loop.partner < uses->first)
      continue;
    if (int(begin) > uses->first || loop.partner < uses->second ||
        (gathers && contains(flow.streamed, loop.subject)))
      std::tie(first, last) = std::pair(std::min(first, int(begin)), std::max(last, loop.partner));
  }
  // A load may start with the nest, and a store may end with it.
  if (isBrief)
    return std::pair(first, last);
  return flow.actions[copy].isLoad() ? std::pair(0, last) : std::pair(first, int(program.size()));
}

/// Each step around a counted loop becomes a nest of its own.
bool TiledNest::isDoneOnce(int copy) const {
  const bool willBeCut = flow.countedDim >= 0 && !NestOp(flow.op).getTiling();
  const bool isInCountedLoop = any_of(counts, [&](const auto &count) {
    return count.first < sites[copy].item && sites[copy].item < program[count.first].partner;
  });
  return copiesOf(flow.actions[copy].buffers[0]) == 1 && !isInCountedLoop &&
         (willBeCut ? (flow.actions[copy].dims & flow.streamed) == 0 : runsOf(copy) == 1);
}

bool TiledNest::isLate(int copy) const {
  constexpr int64_t kLeastBytes = 4096;
  const Action &action = flow.actions[copy];
  if (tiling.buffering != Buffering::Lean || action.isCall() || heldDim >= 0 ||
      flow.countedDim >= 0)
    return false;
  const Layout &layout = flow.layoutOf(action);
  return layout.encoding == Encoding::Blocks && (action.dims & flow.streamed) == 0 &&
         stepsOf(flow.streamed) > 1 && runsOf(copy) > 1 && counts.empty() &&
         copiesOf(action.buffers[0]) == 1 && layout.bytes(tiling.tile) >= kLeastBytes;
}

int64_t TiledNest::copiesOf(int index) const {
  const CoreBuffer &buffer = flow.buffers[index];
  if (std::optional<uint64_t> copies = AllocOp(buffer.op).getCopies())
    return int64_t(*copies);
  if (heldDim >= 0 && buffer.gathers)
    return kMaxCopies;
  if (buffer.copy < 0 || tiling.buffering == Buffering::Single || stepsOf(buffer.dims) == 1)
    return 1;
  if (tiling.buffering == Buffering::Paired)
    return kMaxCopies;
  bool isHeld = any_of(flow.actions, [&](const Action &action) {
    bool isMainWork = action.accumulates ||
                      (buffer.layout.encoding == Encoding::Rows && !action.site.along.empty());
    return isMainWork && is_contained(ArrayRef(action.buffers).drop_back(), index);
  });
  return isHeld ? kMaxCopies : 1;
}

DimSet TiledNest::repeatingDims() const {
  if (heldDim >= 0 || flow.countedDim >= 0)
    return 0;
  DimSet carried = 0, repeating = 0;
  for (const Action &action : flow.actions)
    if (action.isLoad() && portOf(action) == Port::Column)
      carried |= action.dims;
  for (int64_t dim : reverse(tiling.order)) {
    if (contains(flow.reducedDims(), dim) || steps[dim] == 1)
      continue;
    if (contains(carried, dim))
      break;
    repeating |= dimBit(dim);
  }
  return repeating;
}

int64_t TiledNest::stepsOf(DimSet dims) const {
  int64_t product = 1;
  for (dims &= flow.allDims(); dims != 0; dims &= dims - 1)
    product *= steps[std::countr_zero(dims)];
  return product;
}

SmallVector<Stretch, 1> TiledNest::stretches() const {
  SmallVector<Stretch, 1> list;
  int begin = 0;
  for (auto [loop, count] : counts) {
    list.push_back({begin, loop});
    list.push_back({loop, begin = program[loop].partner + 1, count});
  }
  list.push_back({begin, int(program.size())});
  return list;
}

Port TiledNest::portOf(const Action &copy) const {
  if (copy.isStore())
    return Port::Output;
  return tiling.columnDim >= 0 && contains(copy.dims, tiling.columnDim) ? Port::Column : Port::Row;
}

int64_t TiledNest::slicesOf(const Action &copy) const {
  bool differsByRow = tiling.rowDim >= 0 && contains(copy.dims, tiling.rowDim);
  return copy.isStore() || (portOf(copy) == Port::Column && differsByRow) ? tiling.rows : 1;
}

Shape TiledNest::origin(ArrayRef<int64_t> step, int64_t row, int64_t column) const {
  Shape index(step);
  if (tiling.columnDim >= 0)
    index[tiling.columnDim] = index[tiling.columnDim] * tiling.columns + column;
  if (tiling.rowDim >= 0)
    index[tiling.rowDim] = index[tiling.rowDim] * tiling.rows + row;
  for (auto [dim, position, size, tile] : enumerate(index, flow.sizes, tiling.tile))
    position = std::min(position * tile,
                        (flow.keepsTilesWhole(int64_t(dim)) ? size : alignUp(size, tile)) - tile);
  return index;
}

Shape TiledNest::extentAt(ArrayRef<int64_t> step) const {
  Shape extent = tiling.tile;
  for (int64_t dim : toDims(flow.streamed))
    extent[dim] = std::min(extent[dim], flow.sizes[dim] - step[dim] * extent[dim]);
  return extent;
}

} // namespace deploy::tile
