// Strided views: how a tensor's elements lie in the memory that holds them.
#pragma once

#include "midend/array/ArrayOps.h"

namespace deploy::array {

/// The offset and the strides count elements. The stride of a dimension of size 1 means nothing.
struct View {
  mlir::Value source;
  int64_t offset = 0;
  Shape shape;
  Shape strides;

  /// Packs the dimensions in `order`, outermost first. Innermost runs start at multiples of
  /// `pitch`.
  static View dense(ArrayRef<int64_t> shape, ArrayRef<int64_t> order, int64_t pitch = 1);
  static View rowMajor(ArrayRef<int64_t> shape);

  View transposed(ArrayRef<int64_t> permutation) const;
  /// `steps` may be empty, for steps of 1.
  View sliced(ArrayRef<int64_t> offsets, ArrayRef<int64_t> sizes,
              ArrayRef<int64_t> steps = {}) const;
  /// Nothing if the new shape joins dimensions that are not neighbours in memory.
  std::optional<View> reshaped(ArrayRef<int64_t> newShape) const;

  /// The dimensions from the largest stride to the smallest, after those of size 1.
  Shape order() const;
  /// The dimension with the smallest stride, if any is longer than 1.
  std::optional<int64_t> innermost() const;
  /// One past the last element.
  int64_t end() const;
  bool isRowMajor() const;
  bool sameElements(const View &other) const;

  /// Visits the offset of each element, in row-major order.
  template <typename Visit>
  void forEachOffset(Visit visit) const {
    walk(0, offset, visit);
  }

private:
  template <typename Visit>
  void walk(size_t dim, int64_t start, Visit &visit) const {
    if (dim == shape.size())
      return visit(start);
    for (int64_t i = 0; i < shape[dim]; ++i)
      walk(dim + 1, start + i * strides[dim], visit);
  }
};

} // namespace deploy::array
