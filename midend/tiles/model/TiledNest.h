// A nest's actions within their loops: as a tiling would place them, or as the IR has them.
//
// tile-build-loops writes the first as IR, and reading that IR gives it back. So the cost model,
// which sees the first, and the passes after it, which see the second, work on the same program.
#pragma once

#include "midend/tiles/model/Dataflow.h"

namespace deploy::tile {

/// One line of the program.
struct Item {
  /// Only a program that was read from the IR has the last three.
  enum class Kind : uint8_t { Action, Loop, End, Alloc, Wait, Free };

  Kind kind = Kind::Action;
  /// Action and Wait: the action. Alloc and Free: the buffer. Loop and End: the dimension.
  int subject = 0;
  /// It runs only in the last step of these dimensions.
  DimSet onlyInLast = 0;
  /// Loop and End: the index of the other.
  int partner = 0;
};

/// A part of the program's outermost list. The cores finish one before they begin the next.
struct Stretch {
  int begin = 0, end = 0;
  /// If set, the stretch is one loop, which runs this many times.
  ScalarOp count;
};

class TiledNest {
public:
  /// Places each action in the outermost loop that it can stay in.
  TiledNest(const Dataflow &flow, Tiling tiling);
  /// Reads a nest that has its loops.
  explicit TiledNest(const Dataflow &flow);

  const Dataflow &flow;
  Tiling tiling;
  /// The trip count of each dimension's loop.
  const Shape steps;
  llvm::SmallVector<Item, 24> program;
  /// The loops for whose steps the memory tiles send the column streams' tiles again.
  DimSet replayed = 0;
  /// A product may run the two steps of one dimension inside its reduction, and hold the sums of
  /// both. That doubles its tile without doubling the buffers in which its operands land. Negative
  /// if not.
  int64_t heldDim = -1;

  /// No loop depends on it.
  void setBuffering(Buffering buffering) { tiling.buffering = buffering; }

  /// How often an action is done, at most.
  int64_t runsOf(int action) const { return sites[action].runs; }
  /// The first and the last item for which a buffer must keep its contents. Nothing if it must do
  /// so throughout, as for the DMA in a loop.
  std::optional<std::pair<int, int>> spanOf(int buffer) const;
  int64_t copiesOf(int buffer) const;
  /// Whether a core waits for a copy, and overlaps it with nothing, so that temporaries can have
  /// its buffer's memory in between. That suits a large tile which moves once for a whole
  /// reduction.
  bool isLate(int copy) const;
  /// The loops that would be `replayed` if the tiling were resident: the innermost ones of parallel
  /// dimensions, for as long as the column streams carry the same in each of their steps.
  DimSet repeatingDims() const;
  int64_t stepsOf(DimSet dims) const;
  llvm::SmallVector<Stretch, 1> stretches() const;

  Port portOf(const Action &copy) const;
  /// How many tiles of a copy its stream carries at once: one for each row, or one for all.
  int64_t slicesOf(const Action &copy) const;
  /// The first index along each dimension of the tile that a core has at a step.
  Shape origin(ArrayRef<int64_t> step, int64_t row, int64_t column) const;
  /// The tile, with only what is left of each reduced dimension at a step.
  Shape extentAt(ArrayRef<int64_t> step) const;

private:
  struct Site {
    int item = 0;
    int64_t runs = 1;
  };

  void read(mlir::Block &block, DimSet onlyInLast);
  void link();
  bool isDoneOnce(int copy) const;

  llvm::SmallVector<Site, 16> sites;
  /// The loops with a run-time count, by their items.
  llvm::SmallVector<std::pair<int, ScalarOp>, 0> counts;
};

} // namespace deploy::tile
