// The transfers of a tile.fetch or a tile.surround, which fill shards before their nest loads them.
#pragma once

#include "midend/tiles/ir/TileOps.h"
#include "midend/tiles/model/Sweep.h"

namespace deploy::tile {

/// Everything counts words.
struct Preparation {
  static Preparation of(FetchOp op);
  static Preparation of(SurroundOp op);

  /// From DRAM into a column's shard.
  struct Fill {
    Sweep source;
    llvm::SmallVector<Sweep, 3> targets;
  };
  /// What one memory tile copies among its own shard, at offset 0, and those of its neighbours.
  struct Copies {
    int column;
    llvm::SmallVector<Sweep, 4> sources, targets;
  };

  mlir::Value shards, tensor;
  /// The nest whose results the copies read or, if there are none, the fills.
  mlir::Value after;
  bool fillsWithResults = false;
  /// By column.
  llvm::SmallVector<Fill, 0> fills;
  llvm::SmallVector<Copies, 0> copies;
};

} // namespace deploy::tile
