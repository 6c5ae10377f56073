// The array dialect and its ops, which the .td files here describe.
#pragma once

#include "midend/array/Llvm.h"
#include "midend/kernel/Call.h"
#include "xdna/array/Descriptor.h"

#include "mlir/IR/BuiltinOps.h"

namespace deploy::array {

class StoreOp;

/// Sizes, strides or indices: one for each dimension.
using Shape = llvm::SmallVector<int64_t, 6>;

constexpr int64_t divideUp(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t alignDown(int64_t value, int64_t granule) { return value / granule * granule; }
constexpr int64_t alignUp(int64_t value, int64_t granule) {
  return divideUp(value, granule) * granule;
}

/// How the elements of a tensor of this type lie in memory.
kernel::Storage storageOf(mlir::Type elementType, bool wide);

/// Of each part of the constants buffer: two lines of the host's cache, so that no burst starts
/// within one.
constexpr int64_t kConstantAlignmentBytes = 128;

/// Fails, with an error at `op`, unless a strided view walks forwards within `count` elements.
mlir::LogicalResult verifyView(mlir::Operation *op, int64_t count, int64_t offset,
                               ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides);

mlir::FailureOr<mlir::DenseI64ArrayAttr> parseIntegers(mlir::AsmParser &parser);

} // namespace deploy::array

#include "midend/array/ArrayDialect.h.inc"
#include "midend/array/ArrayEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "midend/array/ArrayAttrs.h.inc"

#define GET_OP_CLASSES
#include "midend/array/ArrayOps.h.inc"
