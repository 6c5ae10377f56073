// Picks elements along an axis, by indices that are known at compile time or are not.
//
// A DMA walks only forwards, and by strides that the compiler knows. All else is a *selection*: for
// each result, the cores go through the whole axis, and keep the element whose place is the index.
#pragma once

#include "midend/nn/Builder.h"

namespace deploy::frontend {

/// More slices than this cost more in the instruction stream than a CPU segment would.
constexpr size_t kMaxGatherSlices = 256;

/// Joins slices and broadcasts of `input`. Null if that takes more than `maxSlices` of them.
mlir::Value gather(nn::Builder &builder, mlir::Value input, int64_t axis,
                   llvm::ArrayRef<int64_t> indices, size_t maxSlices = kMaxGatherSlices);

/// The same by whatever means is fastest. Throws Unsupported if all are too slow.
mlir::Value pick(nn::Builder &builder, mlir::Value input, int64_t axis,
                 llvm::ArrayRef<int64_t> indices);

/// The same for a vector of i32.
mlir::Value pick(nn::Builder &builder, mlir::Value input, int64_t axis, mlir::Value indices);

/// A selection. `indices` has the input's rank, and broadcasts with it along the other axes. Throws
/// Unsupported if it would be too slow.
mlir::Value selectAlong(nn::Builder &builder, mlir::Value input, int64_t axis, mlir::Value indices);

/// Combines, for each of `keys` along an axis, those elements of the input whose own key is
/// `accepted` beside it. The three have one rank, and broadcast along the other axes.
mlir::Value combineWhere(nn::Builder &builder, nn::Reduction kind, mlir::Value input, int64_t axis,
                         mlir::Value ownKeys, mlir::Value keys,
                         nn::Scalar (*accepted)(nn::Operand own, nn::Operand key));

/// The i32 from 0 to `size` - 1, along one axis of a tensor of that rank.
mlir::Value countAlong(nn::Builder &builder, int64_t size, int64_t axis, int64_t rank);

mlir::Value reverse(nn::Builder &builder, mlir::Value input, int64_t axis);

/// Repeats each element `count` times along an axis.
mlir::Value repeatElements(nn::Builder &builder, mlir::Value input, int64_t axis, int64_t count);

} // namespace deploy::frontend
