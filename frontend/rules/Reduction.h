// What other rules share with those for reductions.
#pragma once

#include "midend/nn/Builder.h"

namespace deploy::frontend {

/// 1 for the first of the largest elements along an axis, and 0 for all others.
mlir::Value markLargest(nn::Builder &builder, mlir::Value input, int64_t axis);

} // namespace deploy::frontend
