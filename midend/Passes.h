// The passes from the nn dialect to the steps of the instruction stream, which the .td files here
// describe and Pipeline.h puts in order.
#pragma once

#include "midend/array/Refusal.h"
#include "midend/array/Target.h"
#include "midend/tiles/ir/TileOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace deploy::array {

/// An attribute for a function: the names of the nodes to compute with high precision. Locations
/// say which ops come from those, since they outlive every rewrite.
constexpr llvm::StringLiteral kPreciseAttribute = "array.precise";

/// A unit attribute for a function's result that is only looked at. It is bound wherever it lies,
/// in the storage that it would have anyway, and the layers after it read it from there. Its bind
/// has the attribute too.
constexpr llvm::StringLiteral kProbeAttribute = "array.probe";

/// A unit attribute for a function's f32 result that the model declares as a 16-bit float. Such a
/// result is stored as bf16, and any other as f32.
constexpr llvm::StringLiteral kNarrowResultAttribute = "array.narrow";

/// An integer attribute for an argument and a result: the result is the next run's argument.
/// Either may lack the other. The
/// functions of a module share the state of each number, which must have one type in all of them.
constexpr llvm::StringLiteral kStateAttribute = "array.state";

/// A unit attribute for a function that takes a decoder some tokens further. Its numbers depend on
/// a cache, which no sample holds.
constexpr llvm::StringLiteral kDecoderAttribute = "array.decoder";

/// An attribute for a function: a list of samples, the most telling first. Each is a list with the
/// elements of every argument, as f32.
constexpr llvm::StringLiteral kSamplesAttribute = "array.samples";
/// A unit attribute beside it: the samples are long texts of random tokens.
constexpr llvm::StringLiteral kLongTextAttribute = "array.long_text";

/// An integer attribute for a function: which of the model's shapes it belongs to. The default is
/// 0.
constexpr llvm::StringLiteral kVariantAttribute = "array.variant";

inline int64_t variantOf(mlir::func::FuncOp function) {
  auto number = function->getAttrOfType<mlir::IntegerAttr>(kVariantAttribute);
  return number ? number.getInt() : 0;
}

/// Each of a model's shapes may have a copy of weights that are no larger, laid out as suits it
/// best.
constexpr size_t kSmallWeightsBytes = 64 << 10;

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "midend/ArrayPasses.h.inc"

} // namespace deploy::array

namespace deploy::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "midend/TilePasses.h.inc"

} // namespace deploy::tile
