// Places buffers in one memory, so that those which are never live together can share it.

#include "midend/tiles/model/Arena.h"

using namespace llvm;
using namespace deploy::tile;

SmallVector<Range> Arena::gaps(Lifetime lifetime) const {
  SmallVector<Range> free;
  int64_t next = alignUp(memory.begin, alignment);
  for (const Claim &claim : claims) {
    if (!claim.lifetime.overlaps(lifetime))
      continue;
    if (claim.range.begin > next)
      free.push_back({next, claim.range.begin});
    next = std::max(next, claim.range.end);
  }
  if (next < memory.end)
    free.push_back({next, memory.end});
  return free;
}

void Arena::claim(int64_t address, int64_t bytes, Lifetime lifetime) {
  Range range{address, address + alignUp(bytes, alignment)};
  auto *place =
      partition_point(claims, [&](const Claim &old) { return old.range.begin < address; });
  claims.insert(place, {range, lifetime});
  highest = std::max(highest, range.end);
}

std::optional<int64_t> Arena::allocate(int64_t bytes, Lifetime lifetime) {
  for (Range gap : gaps(lifetime)) {
    if (gap.size() >= bytes) {
      claim(gap.begin, bytes, lifetime);
      return gap.begin;
    }
  }
  return std::nullopt;
}

void Arena::advanceTo(int64_t moment) {
  erase_if(claims, [&](const Claim &claim) { return claim.lifetime.last < moment; });
}
