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

/// Makes index i of a dimension and index t of `tap` share the position i * stride + t * dilation.
/// So a buffer holds each pixel once, however many windows it lies in.
struct Window {
  /// Negative if there is no window.
  int64_t tap = -1;
  int64_t stride = 1, dilation = 1;

  bool operator==(const Window &) const = default;
  explicit operator bool() const { return tap >= 0; }
};

/// One direction of a tile in core memory. It runs through some of the dimensions, outermost first;
/// with none, it has a single position.
struct Axis {
  llvm::SmallVector<int64_t, 2> dims;
  /// Core memory has room for the next multiple of this.
  int64_t granule = 1;
  /// Every position holds the same, so one block stands for all along this axis.
  bool repeats = false;
  /// For the first of `dims`.
  Window window;

  bool operator==(const Axis &) const = default;
  DimSet dimSet() const { return toDimSet(dims); }
  Window windowOn(int64_t dim) const { return dim == dims.front() ? window : Window(); }
  /// The positions that a tile with these sizes has along one of `dims`.
  int64_t extentOf(int64_t dim, ArrayRef<int64_t> tile) const {
    return windowOn(dim)
               ? (tile[dim] - 1) * window.stride + (tile[window.tap] - 1) * window.dilation + 1
               : tile[dim];
  }
  /// The same along all of them, and the room that it takes.
  int64_t extent(ArrayRef<int64_t> tile) const {
    int64_t product = 1;
    for (int64_t dim : dims)
      product *= extentOf(dim, tile);
    return product;
  }
  int64_t padded(ArrayRef<int64_t> tile) const { return alignUp(extent(tile), granule); }
};

} // namespace deploy::array
