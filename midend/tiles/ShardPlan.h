// Finds the tensors of a function that can stay in the memory tiles, and where they would lie.
//
// A column reaches only its own memory tile. So a tensor can stay if it can be cut into stripes
// along its outermost dimension, and each nest that touches it has a dimension that walks just that
// way: the tokens of a transformer, the rows of an image. Each column then works on its own stripe,
// and the weights reach all columns at once on the row streams. A tensor that windows or attention
// read across the stripes goes through DRAM.
#pragma once

#include "midend/tiles/Lifetimes.h"
#include "midend/tiles/model/Dataflow.h"

namespace deploy::tile {

struct ShardPlan {
  /// `excluded` tensors stay in DRAM.
  ShardPlan(ArrayRef<Dataflow> flows, const llvm::DenseSet<mlir::Value> &excluded);

  struct Stripes {
    /// Negative if the nest touches no shard.
    int64_t dim = -1;
    int64_t length = 0;
    /// Equal for the nests that shards link.
    int64_t group = -1;
  };
  struct Shard {
    int64_t elements = 0, address = 0;
    Lifetime nests, moments;
  };

  /// What the shards leave to a nest's streams, if any are in their way.
  std::optional<int64_t> roomFor(int64_t nest) const;

  /// By nest.
  llvm::SmallVector<Stripes, 0> stripes;
  llvm::MapVector<mlir::Value, Shard> shards;
};

} // namespace deploy::tile
