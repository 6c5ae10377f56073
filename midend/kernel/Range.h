// Interval analysis of a map's body: what spares a guard, a split or a wide conversion.
#pragma once

#include "midend/kernel/Kernel.h"

#include <limits>

namespace deploy::kernel {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr float kMaxBf16 = 0x1.FEp127F;
/// bf16 holds every integer up to this.
constexpr float kMaxExactInteger = 256;

/// The numbers that a float, or a signed integer, may be. A float may always be NaN too.
struct Range {
  double low = -kInfinity;
  double high = kInfinity;
  bool isInteger = false;

  bool isWithin(double min, double max) const { return low >= min && high <= max; }
  bool isWithin(double magnitude) const { return isWithin(-magnitude, magnitude); }
  bool isNonNegative() const { return low >= 0; }
  bool isNonPositive() const { return high <= 0; }
};

/// The value of an f32 or bf16 constant.
std::optional<float> floatConstant(mlir::Value value);

/// Computes ranges on demand and remembers them, so no op may be erased while it is in use.
class RangeAnalysis {
public:
  explicit RangeAnalysis(MapOp map);

  Range get(mlir::Value value);
  /// Narrows the range of `value` by what the caller knows.
  void assume(mlir::Value value, Range range);

private:
  Range derive(mlir::Operation *op);

  llvm::DenseMap<mlir::Value, Range> known;
};

} // namespace deploy::kernel
