// The nn dialect and its ops, which NnOps.td describes.
#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace deploy::nn {

using Shape = llvm::SmallVector<int64_t, 6>;

/// Builds the body of an nn.map from its arguments, and returns the scalar to yield.
using BodyBuilder = llvm::function_ref<mlir::Value(mlir::ImplicitLocOpBuilder &, mlir::ValueRange)>;

inline mlir::RankedTensorType typeOf(mlir::Value tensor) {
  return llvm::cast<mlir::RankedTensorType>(tensor.getType());
}
inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value tensor) { return typeOf(tensor).getShape(); }
inline int64_t rankOf(mlir::Value tensor) { return typeOf(tensor).getRank(); }
inline mlir::Type elementTypeOf(mlir::Value tensor) { return typeOf(tensor).getElementType(); }

/// With two, the last chunk of an nn.attend is never its first, and so its loads can overlap.
constexpr int64_t kFewestChunks = 2;
/// A core takes a cache's keys and values in multiples of the first, and holds no longer row of
/// both.
constexpr int64_t kCacheGranule = 8, kLongestCacheRow = 384;

/// The rows of an nn.recur are whole vectors.
constexpr int64_t kRecurrenceLanes = 32;

/// The type in which elements are computed: f32 for f32, and i32 for every integer type.
mlir::Type widen(mlir::Type elementType);

/// The shape to which two shapes of one rank broadcast, if their sizes agree.
std::optional<Shape> broadcastShapes(llvm::ArrayRef<int64_t> lhs, llvm::ArrayRef<int64_t> rhs);

/// How many whole windows fit along an axis.
int64_t countWindows(int64_t size, int64_t window, int64_t stride, int64_t dilation);

/// A shape as messages show it, such as "[1, 3, 224]".
std::string toString(llvm::ArrayRef<int64_t> shape);

} // namespace deploy::nn

#include "midend/nn/NnDialect.h.inc"
#include "midend/nn/NnEnums.h.inc"

#define GET_OP_CLASSES
#include "midend/nn/NnOps.h.inc"
