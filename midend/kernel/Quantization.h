// Recognises quantisation in a map's body, which is far shorter as a whole than op by op.
#pragma once

#include "midend/kernel/Kernel.h"

#include "mlir/IR/PatternMatch.h"

namespace deploy::kernel {

/// min(max(roundeven(x) + offset, low), high), with integers so small that bf16 holds the result.
struct Saturation {
  mlir::math::RoundEvenOp rounding;
  float offset = 0;
  float low = 0;
  float high = 0;
};

std::optional<Saturation> matchSaturation(mlir::Value value);

/// Keeps a value that is quantised and at once dequantised as a float. Unless the map is `high`,
/// turns the division of a computed value by a constant step into products, and marks its rounding
/// `afn`: such a value has no exact ties to keep, so 15 bits decide nearly every rounding.
void populateQuantizationPatterns(mlir::RewritePatternSet &patterns);

} // namespace deploy::kernel
