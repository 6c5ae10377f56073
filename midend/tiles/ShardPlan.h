// Finds the tensors of a function that can stay in the memory tiles, and where they would lie.
//
// A column reaches only its own memory tile. So a tensor can stay if it can be cut into stripes
// along its outermost dimension, and each nest that touches it has a dimension that walks just that
// way: the tokens of a transformer, the rows of an image. Each column then works on its own stripe,
// and the weights reach all columns at once on the row streams. Windows reach into the next stripe,
// so an image's shards get a halo. A nest may also fetch the stripes of a tensor in DRAM, to read
// its windows from the memory tiles.
#pragma once

#include "midend/tiles/Lifetimes.h"
#include "midend/tiles/Stripes.h"

namespace deploy::tile {

/// Of each memory tile. The rest holds two small rings, and a slot for each core's largest result.
constexpr int64_t kShardBytes = xdna::kMemoryTileLimits.memoryBytes - int64_t{160} * 1024;
/// Of all memory tiles together.
constexpr int64_t kChipBytes = kShardBytes * xdna::kColumns;
/// What shards that crowd the streams may take of each besides.
constexpr int64_t kCrowdingBytes = int64_t{64} * 1024;
/// Stripes may not make a group of nests use less than this share of the columns.
constexpr double kLeastShare = 0.75;
/// Fetching a stripe pays for a product whose windows read each element at least this often.
constexpr double kFewestReads = 2;

struct ShardPlan {
  /// Each of these gains in some models, and loses in others.
  struct Means {
    /// A result may take the place of an operand.
    bool worksInPlace = false;
    /// No tensor stays if it would make a group's stripes longer, and so fewer.
    bool keepsColumns = false;
    /// Shards may leave the streams less than usual.
    bool crowds = false;
    /// A tensor that waits long for its last reader gets only the room that the others leave.
    bool favoursBrief = false;
  };

  /// The `excluded` keys get no shards.
  ShardPlan(ArrayRef<Dataflow> flows, const llvm::DenseSet<mlir::Value> &excluded, Means means);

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
    /// The tensor in DRAM that it stands for, or that it is fetched from.
    mlir::Value tensor;
    /// What an element's index in the first shard is above that in the tensor.
    int64_t shift = 0;
    std::optional<Halo> halo;
    /// The nest that fetches it, or that surrounds it with its halo.
    int64_t preparer = -1;
  };

  /// A copy's key among the shards: its tensor if that stays on the chip, or its token if it
  /// fetches. Null if it has none.
  mlir::Value keyOf(const Action &copy) const;

  /// What the shards leave to a nest's streams, if any are in their way.
  std::optional<int64_t> roomFor(int64_t nest) const;

  /// Those that make a difference to this plan, whether it uses them or not.
  Means telling;
  /// By nest.
  llvm::SmallVector<Stripes, 0> stripes;
  llvm::MapVector<mlir::Value, Shard> shards;
};

} // namespace deploy::tile
