// Sets of a loop nest's dimensions, and the axes of a tile that they make.
#pragma once

#include "midend/array/ArrayOps.h"

namespace deploy::array {

/// Bit d stands for dimension d. A layer has none of size 1, so it cannot have more than fit.
using DimSet = uint64_t;

constexpr DimSet dimBit(int64_t dim) { return DimSet{1} << dim; }
constexpr bool contains(DimSet set, int64_t dim) { return (set & dimBit(dim)) != 0; }
constexpr bool includes(DimSet set, DimSet subset) { return (subset & ~set) == 0; }

inline DimSet toDimSet(ArrayRef<int64_t> dims) {
  DimSet set = 0;
  for (int64_t dim : dims)
    set |= dimBit(dim);
  return set;
}

inline Shape toDims(DimSet set) {
  Shape dims;
  for (; set != 0; set &= set - 1)
    dims.push_back(std::countr_zero(set));
  return dims;
}

/// One direction of a tile in core memory. It runs through some of the dimensions, outermost first;
/// with none, it has a single position.
struct Axis {
  llvm::SmallVector<int64_t, 2> dims;
  /// Core memory has room for the next multiple of this.
  int64_t granule = 1;
  /// Every position holds the same, so one block stands for all along this axis.
  bool repeats = false;

  bool operator==(const Axis &) const = default;
  DimSet dimSet() const { return toDimSet(dims); }
  /// The positions that a tile with these sizes has, and the room that it takes.
  int64_t extent(ArrayRef<int64_t> tile) const {
    int64_t product = 1;
    for (int64_t dim : dims)
      product *= tile[dim];
    return product;
  }
  int64_t padded(ArrayRef<int64_t> tile) const { return alignUp(extent(tile), granule); }
};

} // namespace deploy::array
