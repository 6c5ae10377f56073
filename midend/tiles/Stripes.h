// How a copy walks its tensor, as far as that decides whether the tensor can be cut into stripes.
#pragma once

#include "midend/tiles/model/Dataflow.h"

namespace deploy::tile {

/// A copy's steps along the outermost of its dimensions that are not reduced. Everything counts
/// elements.
struct OuterWalk {
  /// Nothing if there is no such dimension, or if the copy's runs are no whole blocks or, for a
  /// store, words.
  static std::optional<OuterWalk> of(const Dataflow &flow, const Action &copy);

  int64_t dim, size, stride;
  /// The first element of the first step, and one past its last.
  int64_t begin, end;
  /// How many a step passes. Those in several windows count for each.
  int64_t points;
  bool isStore;

  /// Whether each step stays within its own part of a tensor, and those parts are all of it.
  bool partitions(int64_t elements) const { return end <= stride && size * stride == elements; }
};

/// How the stripes of an image with a border lie in shards; see tile.surround.
struct Halo {
  /// Nothing unless the stores fill the same run of each row, and all walks go through the same
  /// rows.
  static std::optional<Halo> of(ArrayRef<OuterWalk> walks, kernel::Storage storage);

  int64_t row() const { return run + gap; }

  int64_t run, gap, above, below;
  /// What an element's index in the first shard is above that in the tensor.
  int64_t shift;
};

} // namespace deploy::tile
