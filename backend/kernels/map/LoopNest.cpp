// Arranges the three sizes of a map's call as the four loop levels that its kernel has.
#include "backend/kernels/map/LoopNest.h"

#include "xdna/array/Limits.h"

using namespace mlir;
using namespace deploy::kernel;

namespace deploy::backend {

using Level = LoopNest::Level;

int64_t LoopNest::wrapStep(size_t level, size_t operand) const {
  return levels[level + 1].strides[operand] -
         (levels[level].size - 1) * levels[level].strides[operand];
}

static int64_t accessBytes(MapInput operand) {
  return (operand.isScalar ? 1 : kMapLanes) * elementBytes(operand.storage);
}

/// Innermost first. Drops those of size 1, and joins neighbours that are contiguous.
static SmallVector<Level, 3> merge(ArrayRef<Level> dimensions) {
  SmallVector<Level, 3> merged;
  for (const Level &next : dimensions) {
    auto continues = [&](int64_t inner, int64_t outer) {
      return inner * merged.back().size == outer;
    };
    if (next.size == 1)
      continue;
    if (!merged.empty() && llvm::equal(merged.back().strides, next.strides, continues))
      merged.back().size *= next.size;
    else
      merged.push_back(next);
  }
  return merged;
}

static bool staysInMemory(const LoopNest &nest, ArrayRef<MapInput> inputs, int64_t overrun) {
  constexpr int64_t kMemoryBytes = xdna::kCoreTileLimits.memoryBytes;
  for (auto [operand, input] : llvm::enumerate(inputs)) {
    int64_t low = nest.addresses[operand];
    int64_t high = low + accessBytes(input);
    for (auto [index, level] : llvm::enumerate(nest.levels)) {
      int64_t extra = index == 1 ? llvm::divideCeilSigned(overrun, nest.levels[0].size) : 0;
      int64_t reach = (level.size - 1 + extra) * level.strides[operand];
      (reach < 0 ? low : high) += reach;
    }
    if (low < 0 || high > kMemoryBytes)
      return false;
  }
  return true;
}

static LoopNest reverseLevelOne(LoopNest nest) {
  Level &level = nest.levels[1];
  for (auto [address, stride] : llvm::zip(nest.addresses, level.strides)) {
    address += (level.size - 1) * stride;
    stride = -stride;
  }
  return nest;
}

LoopNest planLoops(MapKind kind, ArrayRef<MapInput> operands, const Call &call, int64_t overrun) {
  SmallVector<int64_t, 4> addresses;
  Level d0{call.sizes[0]};
  Level d1{call.sizes[1]};
  Level vectors{llvm::divideCeilSigned(call.sizes[2], kMapLanes)};
  for (auto [operand, place] : llvm::zip_equal(operands, call.operands)) {
    addresses.push_back(place.address);
    d0.strides.push_back(place.strides[0]);
    d1.strides.push_back(place.strides[1]);
    vectors.strides.push_back(operand.isScalar ? 0 : accessBytes(operand));
  }
  // As level 1, this sends an overrun back to the start of level 0, which is always safe.
  Level once{1, SmallVector<int64_t, 4>(operands.size(), 0)};
  if (kind == MapKind::ReduceLanes)
    return {addresses, {vectors, once, d1, d0}};
  if (kind != MapKind::Elementwise) {
    auto around = [&](size_t dim) {
      return Level{call.outerSizes[dim],
                   llvm::map_to_vector<4>(call.operands, [&](const CallOperand &operand) {
                     return operand.outerStrides[dim];
                   })};
    };
    Level aroundD1 = call.outerSizes[1] > 1 ? around(1) : once;
    return call.outerSizes[0] > 1 ? LoopNest{addresses, {d1, aroundD1, d0, around(0)}}
                                  : LoopNest{addresses, {d1, aroundD1, vectors, d0}};
  }

  // An elementwise map may run in any order: take the longest inner loop that is safe.
  SmallVector<Level, 3> dimensions = merge({vectors, d1, d0});
  dimensions.resize(3, once);
  LoopNest best{addresses, {dimensions[0], once, dimensions[1], dimensions[2]}};
  std::array order = {0, 1, 2};
  do {
    auto [a, b, c] = order;
    LoopNest forward{addresses, {dimensions[a], dimensions[b], dimensions[c], once}};
    LoopNest single{addresses, {dimensions[a], once, dimensions[b], dimensions[c]}};
    for (const LoopNest &nest : {forward, reverseLevelOne(forward), single})
      if (nest.innerTrips() > best.innerTrips() &&
          staysInMemory(nest, operands.drop_back(), overrun))
        best = nest;
  } while (std::ranges::next_permutation(order).found);
  return best;
}

} // namespace deploy::backend
