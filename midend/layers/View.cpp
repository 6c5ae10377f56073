// Strided views: how a tensor's elements lie in the memory that holds them.

#include "midend/layers/View.h"

using namespace deploy::array;

View View::dense(ArrayRef<int64_t> shape, ArrayRef<int64_t> order, int64_t pitch) {
  View view{.shape = Shape(shape), .strides = Shape(shape.size(), 0)};
  int64_t stride = 1;
  for (int64_t dim : llvm::reverse(order)) {
    if (shape[dim] == 1)
      continue;
    view.strides[dim] = stride;
    stride = alignUp(stride * shape[dim], pitch);
  }
  return view;
}

View View::rowMajor(ArrayRef<int64_t> shape) {
  return dense(shape, llvm::to_vector(llvm::seq<int64_t>(shape.size())));
}

View View::transposed(ArrayRef<int64_t> permutation) const {
  View view{source, offset};
  for (int64_t dim : permutation) {
    view.shape.push_back(shape[dim]);
    view.strides.push_back(strides[dim]);
  }
  return view;
}

View View::sliced(ArrayRef<int64_t> offsets, ArrayRef<int64_t> sizes,
                  ArrayRef<int64_t> steps) const {
  View view{source, offset, Shape(sizes), strides};
  for (auto [start, stride] : llvm::zip_equal(offsets, strides))
    view.offset += start * stride;
  for (auto [step, stride] : llvm::zip(steps, view.strides))
    stride *= step;
  return view;
}

std::optional<View> View::reshaped(ArrayRef<int64_t> newShape) const {
  // Joins neighbours into runs, innermost first. Each new dimension must lie within one run.
  struct Run {
    int64_t size, stride;
  };
  llvm::SmallVector<Run> runs;
  for (auto [size, stride] : llvm::reverse(llvm::zip_equal(shape, strides))) {
    if (size == 1)
      continue;
    if (!runs.empty() && runs.back().size * runs.back().stride == stride)
      runs.back().size *= size;
    else
      runs.push_back({size, stride});
  }
  View view{source, offset, Shape(newShape), Shape(newShape.size(), 0)};
  Run *run = runs.begin();
  for (auto [size, stride] : llvm::reverse(llvm::zip_equal(newShape, view.strides))) {
    if (size == 1)
      continue;
    if (run->size % size != 0)
      return std::nullopt;
    stride = run->stride;
    *run = {run->size / size, run->stride * size};
    if (run->size == 1)
      ++run;
  }
  return view;
}

Shape View::order() const {
  Shape dims = llvm::to_vector(llvm::seq<int64_t>(shape.size()));
  auto rank = [&](int64_t dim) { return shape[dim] == 1 ? INT64_MAX : strides[dim]; };
  llvm::stable_sort(dims, [&](int64_t lhs, int64_t rhs) { return rank(lhs) > rank(rhs); });
  return dims;
}

std::optional<int64_t> View::innermost() const {
  Shape dims = order();
  if (dims.empty() || shape[dims.back()] == 1)
    return std::nullopt;
  return dims.back();
}

int64_t View::end() const {
  int64_t last = offset;
  for (auto [size, stride] : llvm::zip_equal(shape, strides))
    last += (size - 1) * stride;
  return last + 1;
}

bool View::isRowMajor() const {
  View packed = rowMajor(shape);
  packed.source = source;
  packed.offset = offset;
  return sameElements(packed);
}

bool View::sameElements(const View &other) const {
  if (source != other.source || offset != other.offset || shape != other.shape)
    return false;
  return llvm::all_of(llvm::seq(shape.size()), [&](size_t dim) {
    return shape[dim] == 1 || strides[dim] == other.strides[dim];
  });
}
