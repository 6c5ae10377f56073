// A float32 matrix product on the host, with one order of summing for every processor.

#include "midend/precision/Multiply.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace deploy::precision {

/// A patch of sums fills twelve of AVX2's registers, and a strip of B half of a first-level cache.
constexpr int64_t kPatchRows = 6, kLanes = 16, kStripDepth = 256;

using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

/// Adds to the first `width` columns of `result`. `strip` has kLanes values for each column of `a`.
#ifdef __x86_64__
__attribute__((target_clones("avx512f", "fma", "default")))
#endif
static void addStrip(Matrix a, const float *strip, int64_t width, float *result, int64_t pitch) {
  for (int64_t first = 0; first < a.rows; first += kPatchRows) {
    std::array<const float *, kPatchRows> rows;
    for (int64_t row = 0; row < kPatchRows; ++row)
      rows[row] = a.data + std::min(first + row, a.rows - 1) * a.rowStride;
    std::array<Lanes, kPatchRows> sums{};
    for (int64_t step = 0; step < a.columns; ++step) {
      Lanes lanes;
      std::memcpy(&lanes, strip + step * kLanes, sizeof lanes);
#pragma GCC unroll 6
      for (int64_t row = 0; row < kPatchRows; ++row)
        sums[row] += rows[row][step * a.columnStride] * lanes;
    }
    std::array<std::array<float, kLanes>, kPatchRows> patch;
    std::memcpy(&patch, &sums, sizeof patch);
    for (int64_t row = 0; row < std::min(kPatchRows, a.rows - first); ++row)
      for (int64_t lane = 0; lane < width; ++lane)
        result[(first + row) * pitch + lane] += patch[row][lane];
  }
}

void addProduct(Matrix a, Matrix b, float *result) {
  std::vector<float> strip(kStripDepth * kLanes);
  for (int64_t start = 0; start < b.rows; start += kStripDepth) {
    Matrix part = a;
    part.data += start * a.columnStride;
    part.columns = std::min(kStripDepth, b.rows - start);
    for (int64_t column = 0; column < b.columns; column += kLanes) {
      int64_t width = std::min(kLanes, b.columns - column);
      for (int64_t step = 0; step < part.columns; ++step)
        for (int64_t lane = 0; lane < width; ++lane)
          strip[step * kLanes + lane] = b.at(start + step, column + lane);
      addStrip(part, strip.data(), width, result + column, b.columns);
    }
  }
}

} // namespace deploy::precision
