// How a layer is cut into tiles and spread over the cores, and what follows from that.
#pragma once

#include "midend/tiling/Plan.h"

namespace deploy::array {

/// All cores go through the same steps. At each, the cores of a column take neighbouring tiles
/// along `rowDim`, and those of a row take neighbouring tiles along `columnDim`. A core whose tile
/// would lie past the end repeats the last one.
struct Tiling {
  /// Which buffers come in pairs, so that the DMA can work on one while a kernel has the other.
  enum Buffering : uint8_t {
    kSingle,
    /// Those that a core holds for most of the time.
    kPartial,
    kDouble,
  };

  Shape tile;
  /// The loops over the steps, outermost first. Those of reduced dimensions are last, but
  /// for TiledLayer::heldDim.
  Shape order;
  /// The dimensions are negative if the layer has none to spread.
  int64_t rowDim = -1, rows = 1;
  int64_t columnDim = -1, columns = 1;
  Buffering buffering = kDouble;
  /// What the column streams carry stays in the memory tiles while it is needed again.
  bool resident = false;
  /// Core memory that is left free for the script's page.
  int64_t scriptBytes = 0;

  static Tiling from(TilingAttr attribute);
  TilingAttr toAttribute(mlir::MLIRContext *context) const;
};

/// A plan with a tiling.
class TiledLayer {
public:
  TiledLayer(const Plan &plan, Tiling tiling);

  const Plan &plan;
  const Tiling tiling;
  /// The trip count of each dimension's loop.
  Shape steps;

  /// A product may run the two steps of one dimension inside its reduction, and hold the sums of
  /// both. That doubles its tile without doubling the buffers in which its operands land. Negative
  /// if not.
  int64_t heldDim = -1;
  static constexpr int64_t kHeldSteps = 2;

  /// Whether something that varies along `dims` takes part in the loop of `dim`. What does not vary
  /// along the reduction is used before it or after it.
  bool isInLoop(DimSet dims, int64_t dim) const {
    return (dims & plan.roles.streamed) != 0 || !contains(plan.roles.streamed, dim);
  }

  /// The first index along each dimension of the tile that a core has at a step.
  Shape origin(ArrayRef<int64_t> step, int64_t row, int64_t column) const;

  Port portOf(const Slot &slot) const;
  /// How many tiles of a loaded slot its stream carries at once. Each core keeps one of them.
  int64_t slicesOf(const Slot &slot) const;
  /// How many buffers a slot has.
  int64_t depthOf(int slot) const;

  /// The dimensions whose steps bring a new tile of a slot, and a new run of a stage.
  DimSet reloadDims(const Slot &slot) const;
  DimSet redoDims(const Stage &stage) const;
  /// How often work is done that must be redone whenever the tile moves along one of `dims`.
  int64_t timesFor(DimSet dims) const;
  int64_t timesRun(const Stage &stage) const;

  /// The innermost loops of parallel dimensions, for as long as the column streams carry the same
  /// in each of their steps.
  DimSet repeatingDims() const;
  int64_t stepsOf(DimSet dims) const;

  /// The tile, with only what is left of each reduced dimension at a step.
  Shape extentAt(ArrayRef<int64_t> step) const;
  /// Whether kernels compute on parts of a slot's buffers that nothing fills. Those are zeroed
  /// first, so that a core never works on memory that was not written.
  bool hasSpareRoom(const Slot &slot) const;
  /// Whether a Clear has anything to do for a tile of this extent.
  bool hasSpareDepth(ArrayRef<int64_t> extent) const;
  /// The calls of a stage, with addresses that count from the start of each operand's buffer.
  llvm::SmallVector<kernel::Call, 1> callsOf(const Stage &stage, ArrayRef<int64_t> extent) const;
  /// An estimate for one run of a stage on a whole tile.
  double cyclesOf(const Stage &stage) const;
};

} // namespace deploy::array
