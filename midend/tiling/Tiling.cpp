// How a layer is cut into tiles and spread over the cores, and what follows from that.

#include "midend/tiling/Tiling.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using kernel::Call;
using kernel::kBlockSide;

Tiling Tiling::from(TilingAttr attribute) {
  return {Shape(attribute.getTile().asArrayRef()),
          Shape(attribute.getOrder().asArrayRef()),
          attribute.getRowDim(),
          attribute.getRows(),
          attribute.getColumnDim(),
          attribute.getColumns(),
          static_cast<Buffering>(attribute.getBuffering()),
          attribute.getResident(),
          attribute.getScriptBytes()};
}

TilingAttr Tiling::toAttribute(MLIRContext *context) const {
  return TilingAttr::get(context, DenseI64ArrayAttr::get(context, tile),
                         DenseI64ArrayAttr::get(context, order), rowDim, rows, columnDim, columns,
                         buffering, resident, scriptBytes);
}

TiledLayer::TiledLayer(const Plan &plan, Tiling chosen) : plan(plan), tiling(std::move(chosen)) {
  for (int64_t dim : seq<int64_t>(plan.sizes.size())) {
    int64_t spread =
        (dim == tiling.rowDim ? tiling.rows : 1) * (dim == tiling.columnDim ? tiling.columns : 1);
    steps.push_back(divideUp(plan.sizes[dim], tiling.tile[dim] * spread));
  }
  if (plan.roles.streamed != 0 && !contains(plan.roles.streamed, tiling.order.back()))
    heldDim = tiling.order.back();
}

Shape TiledLayer::origin(ArrayRef<int64_t> step, int64_t row, int64_t column) const {
  Shape index(step);
  if (tiling.columnDim >= 0)
    index[tiling.columnDim] = index[tiling.columnDim] * tiling.columns + column;
  if (tiling.rowDim >= 0)
    index[tiling.rowDim] = index[tiling.rowDim] * tiling.rows + row;
  for (auto [position, size, tile] : zip_equal(index, plan.sizes, tiling.tile))
    position = std::min(position, divideUp(size, tile) - 1) * tile;
  return index;
}

Port TiledLayer::portOf(const Slot &slot) const {
  if (slot.kind == Slot::Kind::Result)
    return Port::Output;
  return tiling.columnDim >= 0 && contains(slot.dims, tiling.columnDim) ? Port::Column : Port::Row;
}

int64_t TiledLayer::slicesOf(const Slot &slot) const {
  return portOf(slot) == Port::Column && contains(slot.dims, tiling.rowDim) ? tiling.rows : 1;
}

int64_t TiledLayer::depthOf(int index) const {
  const Slot &slot = plan.slots[index];
  if (heldDim >= 0 && any_of(plan.stages, [&](const Stage &stage) {
        return stage.gathers && stage.output == index;
      }))
    return kHeldSteps;
  if (slot.kind == Slot::Kind::Temporary || tiling.buffering == Tiling::kSingle ||
      timesFor(slot.dims) == 1)
    return 1;
  if (tiling.buffering == Tiling::kDouble)
    return 2;
  bool isHeld = any_of(plan.stages, [&](const Stage &stage) {
    bool isMainWork = stage.gathers || plan.roles.kind == Roles::Kind::Rows;
    return isMainWork && is_contained(stage.inputs, index);
  });
  return isHeld ? 2 : 1;
}

DimSet TiledLayer::reloadDims(const Slot &slot) const {
  // A resident panel is replayed whole, the parts that a core still has included.
  return slot.dims |
         (tiling.resident && slot.isLoaded() && portOf(slot) == Port::Column ? repeatingDims() : 0);
}

DimSet TiledLayer::redoDims(const Stage &stage) const {
  DimSet dims = stage.dims;
  for (int input : stage.inputs)
    dims |= reloadDims(plan.slots[input]);
  return dims;
}

int64_t TiledLayer::timesFor(DimSet dims) const {
  int64_t outer = 1, times = 1;
  for (int64_t dim : tiling.order) {
    outer *= isInLoop(dims, dim) ? steps[dim] : 1;
    if (contains(dims, dim) && steps[dim] > 1)
      times = outer;
  }
  return times;
}

int64_t TiledLayer::timesRun(const Stage &stage) const { return timesFor(redoDims(stage)); }

DimSet TiledLayer::repeatingDims() const {
  if (heldDim >= 0)
    return 0;
  DimSet carried = 0, repeating = 0;
  for (const Slot &slot : plan.slots)
    if (slot.isLoaded() && portOf(slot) == Port::Column)
      carried |= slot.dims;
  for (int64_t dim : reverse(tiling.order)) {
    if (contains(plan.reducedDims(), dim) || steps[dim] == 1)
      continue;
    if (contains(carried, dim))
      break;
    repeating |= dimBit(dim);
  }
  return repeating;
}

int64_t TiledLayer::stepsOf(DimSet dims) const {
  int64_t product = 1;
  for (auto [dim, count] : enumerate(steps))
    if (contains(dims, dim))
      product *= count;
  return product;
}

Shape TiledLayer::extentAt(ArrayRef<int64_t> step) const {
  Shape extent = tiling.tile;
  for (int64_t dim : toDims(plan.roles.streamed))
    extent[dim] = std::min(extent[dim], plan.sizes[dim] - step[dim] * extent[dim]);
  return extent;
}

bool TiledLayer::hasSpareRoom(const Slot &slot) const {
  bool isFilled = slot.kind == Slot::Kind::Constant ||
                  (slot.kind != Slot::Kind::Tensor && slot.format != Slot::Format::Rows);
  return !isFilled && any_of(slot.axes, [&](const Axis &axis) {
    return axis.extent(tiling.tile) != axis.padded(tiling.tile);
  });
}

bool TiledLayer::hasSpareDepth(ArrayRef<int64_t> extent) const {
  return plan.roles.k.extent(extent) != plan.roles.k.padded(extent);
}

namespace {

constexpr int64_t kVectorBytes = kernel::kBlockAlignmentBytes;
constexpr int64_t kBlockElements = kBlockSide * kBlockSide;

int64_t blocks(const Axis &axis, ArrayRef<int64_t> tile) { return axis.padded(tile) / kBlockSide; }

std::array<int64_t, 2> swapped(std::array<int64_t, 2> pair) { return {pair[1], pair[0]}; }

/// The bytes of a vector that lie at `start` or later within each `period`.
uint64_t maskFrom(int64_t start, int64_t period) {
  uint64_t mask = 0;
  for (int64_t byte = 0; byte < kVectorBytes; ++byte)
    mask |= uint64_t{byte % period >= start} << byte;
  return mask;
}

/// Zeroes an operand from the end of k to the end of the blocks that the product takes. Eight
/// values share an exponent, and whatever lies there might be huge, or NaN.
SmallVector<Call, 1> clearCalls(const Slot &slot, const Axis &k, ArrayRef<int64_t> tile,
                                ArrayRef<int64_t> extent) {
  int64_t element = elementBytes(slot.storage), row = kBlockSide * element;
  int64_t blockColumn = slot.blockStrides(tile)[1];
  SmallVector<Call, 1> calls;
  auto clear = [&](int64_t begin, int64_t end, uint64_t mask) {
    int64_t columns = slot.transposed ? blocks(slot.axes[1], tile) : 1;
    if (begin < end)
      calls.push_back({.sizes = {columns, (end - begin) / kVectorBytes, 1},
                       .operands = {{begin, {blockColumn, kVectorBytes}}},
                       .clearMask = mask});
  };
  // k runs along the rows of a transposed operand, and across the block columns of any other.
  int64_t valid = k.extent(extent), unit = slot.transposed ? kVectorBytes : blockColumn;
  int64_t perUnit = slot.transposed ? kVectorBytes / row : kBlockSide;
  uint64_t partial = slot.transposed ? maskFrom(valid % perUnit * row, kVectorBytes)
                                     : maskFrom(valid % perUnit * element, row);
  clear(valid / perUnit * unit, divideUp(valid, perUnit) * unit, partial);
  clear(divideUp(valid, perUnit) * unit, k.padded(extent) / perUnit * unit, ~uint64_t{0});
  return calls;
}

/// The blocks of a slot along its axes. Its spare depth is left out, but keeps its room.
std::array<int64_t, 2> gridOf(const Slot &slot, ArrayRef<int64_t> extent) {
  return {blocks(slot.axes[0], extent), blocks(slot.axes[1], extent)};
}

std::array<int64_t, 3> mapSizes(const Plan &plan, const Stage &stage, ArrayRef<int64_t> extent) {
  const Slot &output = plan.slots[stage.output];
  if (output.format == Slot::Format::Blocks) {
    auto [least, most] = std::ranges::minmax(gridOf(output, extent));
    return {least, most, kBlockElements};
  }
  std::array<int64_t, 3> sizes;
  for (auto [size, dim] : zip_equal(sizes, stage.walk))
    size = dim < 0 ? 1 : extent[dim];
  return sizes;
}

} // namespace

SmallVector<Call, 1> TiledLayer::callsOf(const Stage &stage, ArrayRef<int64_t> extent) const {
  ArrayRef<int64_t> tile = tiling.tile;
  const Roles &roles = plan.roles;
  const Slot &output = plan.slots[stage.output];
  auto input = [&](int index) -> const Slot & { return plan.slots[stage.inputs[index]]; };
  auto strides = [&](const Slot &slot) {
    return slot.format == Slot::Format::Blocks ? slot.blockStrides(tile) : std::array<int64_t, 2>{};
  };
  switch (stage.kind) {
  case Stage::Kind::Clear:
    return clearCalls(output, roles.k, tile, extent);
  case Stage::Kind::Transpose: {
    auto [rows, columns] = gridOf(input(0), extent);
    return {{.sizes = {rows, columns, 1},
             .operands = {{0, strides(input(0))}, {0, swapped(strides(output))}}}};
  }
  case Stage::Kind::Pack: {
    auto [rows, depth] = gridOf(output, extent);
    std::array<int64_t, 2> source = strides(input(0));
    return {{.sizes = {rows, depth, 1},
             .operands = {{0, input(0).transposed ? swapped(source) : source}, {}}}};
  }
  case Stage::Kind::Matmul:
    return {{.sizes = {blocks(roles.m, extent), blocks(roles.n, extent), blocks(roles.k, extent)},
             .operands = {{0, strides(input(0))}, {0, strides(input(1))}, {0, strides(output)}},
             .lhsSigned = plan.aSigned,
             .rhsSigned = plan.bSigned}};
  case Stage::Kind::Map:
    break;
  }
  Call call{.sizes = mapSizes(plan, stage, extent)};
  for (int index : concat<const int>(stage.inputs, ArrayRef(stage.output))) {
    const Slot &slot = plan.slots[index];
    if (slot.format == Slot::Format::Rows)
      call.operands.push_back(
          {0, {slot.rowStride(stage.walk[0], tile), slot.rowStride(stage.walk[1], tile)}});
    else if (call.sizes[0] == gridOf(output, extent)[0])
      call.operands.push_back({0, strides(slot)});
    else
      call.operands.push_back({0, swapped(strides(slot))});
  }
  return {call};
}

double TiledLayer::cyclesOf(const Stage &stage) const {
  // Rough figures for the two simplest kernels.
  constexpr double kSimpleCallCycles = 40, kTransposeCyclesPerVector = 1.5;
  ArrayRef<int64_t> tile = tiling.tile;
  const Slot &output = plan.slots[stage.output];
  switch (stage.kind) {
  case Stage::Kind::Clear:
    return hasSpareDepth(tile) ? 2 * kSimpleCallCycles : 0;
  case Stage::Kind::Transpose:
    return kSimpleCallCycles +
           kTransposeCyclesPerVector * double(output.bytes(tile)) / kVectorBytes;
  case Stage::Kind::Pack: {
    const Slot &source = plan.slots[stage.inputs[0]];
    auto [rows, depth] = gridOf(output, tile);
    return double(estimatePackCycles(source.storage, source.transposed, rows, depth, output.part));
  }
  case Stage::Kind::Matmul:
    return double(kernel::estimateMatmulCycles(blocks(plan.roles.m, tile),
                                               blocks(plan.roles.n, tile),
                                               blocks(plan.roles.k, tile), /*accumulate=*/true));
  case Stage::Kind::Map:
    break;
  }
  auto [planes, rows, lanes] = mapSizes(plan, stage, tile);
  const auto &[call, plane, row, vector] = stage.mapCycles;
  auto vectors = double(divideUp(lanes, kernel::kMapLanes));
  return call + double(planes) * (plane + double(rows) * (row + vectors * vector));
}
