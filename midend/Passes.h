// The passes from the nn dialect to the steps of the instruction stream, which Passes.td describes.
#pragma once

#include "midend/array/ArrayOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace deploy::array {

/// An attribute for a function: the names of the nodes to compute with high precision. Locations
/// say which ops come from those, since they outlive every rewrite.
constexpr llvm::StringLiteral kPreciseAttribute = "array.precise";

/// A unit attribute for a function's result that is only looked at. It is bound wherever it lies,
/// in the storage that it would have anyway, and the layers after it read it from there.
constexpr llvm::StringLiteral kProbeAttribute = "array.probe";

/// A unit attribute for a function's f32 result that the model declares as a 16-bit float. Such a
/// result is stored as bf16, and any other as f32.
constexpr llvm::StringLiteral kNarrowResultAttribute = "array.narrow";

/// An integer attribute for an argument and a result: the result is the next run's argument. The
/// functions of a module share the state of each number, which must have one type in all of them.
constexpr llvm::StringLiteral kStateAttribute = "array.state";

/// The driver resets the NPU after 2 s. An NPU that has been idle runs at 44% of its full clock,
/// and the slow costs take up to twice the typical time.
constexpr double kLongestDispatchUs = 4e5;

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "midend/Passes.h.inc"

} // namespace deploy::array
