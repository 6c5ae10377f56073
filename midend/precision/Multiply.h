// A float32 matrix product on the host, with one order of summing for every processor.
#pragma once

#include <cstdint>

namespace deploy::precision {

/// The strides count elements.
struct Matrix {
  const float *data = nullptr;
  int64_t rows = 0, columns = 0;
  int64_t rowStride = columns, columnStride = 1;

  float at(int64_t row, int64_t column) const {
    return data[row * rowStride + column * columnStride];
  }
  Matrix transposed() const { return {data, columns, rows, columnStride, rowStride}; }
};

/// Adds `a` times `b` to a row-major matrix. A BLAS would be a large dependency for this one use,
/// and would sum in an order that suits the processor.
void addProduct(Matrix a, Matrix b, float *result);

} // namespace deploy::precision
