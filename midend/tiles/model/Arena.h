// Places buffers in one memory, so that those which are never live together can share it.
#pragma once

#include "midend/tiles/ir/Layout.h"

namespace deploy::tile {

/// The first and the last moment at which a buffer is live.
struct Lifetime {
  int64_t first = 0, last = INT64_MAX;
  bool overlaps(Lifetime other) const { return first <= other.last && other.first <= last; }
};

struct Range {
  int64_t begin = 0, end = 0;
  int64_t size() const { return end - begin; }
  int64_t overlap(Range other) const {
    return std::max<int64_t>(0, std::min(end, other.end) - std::max(begin, other.begin));
  }
};

/// Everything counts bytes. Sizes are rounded up to the alignment.
class Arena {
public:
  Arena(Range memory, int64_t alignment) : memory(memory), alignment(alignment) {}

  /// The ranges that are free for a whole lifetime, in ascending order.
  llvm::SmallVector<Range> gaps(Lifetime lifetime) const;
  void claim(int64_t address, int64_t bytes, Lifetime lifetime);
  /// Claims the lowest address that will do.
  std::optional<int64_t> allocate(int64_t bytes, Lifetime lifetime);
  /// Forgets the buffers that are dead by then, which keeps later searches short.
  void advanceTo(int64_t moment);
  /// One past the highest byte ever claimed.
  int64_t peak() const { return highest; }

private:
  struct Claim {
    Range range;
    Lifetime lifetime;
  };

  Range memory;
  int64_t alignment;
  int64_t highest = 0;
  /// By address.
  llvm::SmallVector<Claim> claims;
};

} // namespace deploy::tile
