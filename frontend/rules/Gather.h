// Picks elements along an axis by indices that are known at compile time.
#pragma once

#include "midend/nn/Builder.h"

namespace deploy::frontend {

/// More slices than this cost more in the instruction stream than a CPU segment would.
constexpr size_t kMaxGatherSlices = 256;

/// Joins slices and broadcasts of `input`. Null if that takes more than `maxSlices` of them.
mlir::Value gather(nn::Builder &builder, mlir::Value input, int64_t axis,
                   llvm::ArrayRef<int64_t> indices, size_t maxSlices = kMaxGatherSlices);

/// Repeats each element `count` times along an axis.
mlir::Value repeatElements(nn::Builder &builder, mlir::Value input, int64_t axis, int64_t count);

} // namespace deploy::frontend
