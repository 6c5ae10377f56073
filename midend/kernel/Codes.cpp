// Estimates the cycles of kernel.coded_matmul.

#include "midend/kernel/Codes.h"

#include <algorithm>

namespace deploy::kernel {

int64_t CodedProduct::estimateCycles(int64_t m, int64_t n, int64_t k) const {
  // The multiplier bounds a step, or else the loads do. Too few registers cost a fifth more.
  constexpr int64_t kCallCycles = 30, kGroupCycles = 50, kSlackCycles = 3;
  int64_t rows = isShort ? 1 : kMatmulRowGranule, parts = splitsLhs ? 2 : 1;
  int64_t products = kMatmulKGranule * parts * (codes.hasZeroPoints && codes.bits == 8 ? 2 : 1);
  int64_t scaling = codes.runs() * (codes.scaleParts() + (isFine ? 4 : 0));
  int64_t step = std::max(rows * (products + scaling), 4 * parts + 3 + 2 * rows) + kSlackCycles;
  return kCallCycles + k / kMatmulKGranule * (kGroupCycles + m / rows * n * step * 6 / 5);
}

} // namespace deploy::kernel
