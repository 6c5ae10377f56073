// The decisions that the shapes of one model share, though each is compiled on its own.
//
// Shapes that split and cut their weights alike pack them to the same bytes, and a device then
// holds those once. Following the first shape's decisions also saves most of a compile.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <map>

namespace deploy::array {

/// Each pass follows the entries that it finds, and adds those that it does not.
struct Lineage : std::map<std::string, std::vector<int64_t>> {
  /// The module's. Nothing if it is compiled with no thought of other shapes.
  static std::optional<Lineage> of(mlir::ModuleOp module);
  void attachTo(mlir::ModuleOp module) const;
};

/// On a module whose variants are one model at nearby sizes. They all take the last one's
/// precision, and so have its kernels.
constexpr llvm::StringLiteral kAlikeAttribute = "array.alike";

/// On a module that other shapes may follow, of which nothing is known yet.
constexpr llvm::StringLiteral kLeadsAttribute = "array.leads";

/// On a module whose lineage comes from an earlier shape.
constexpr llvm::StringLiteral kFollowsAttribute = "array.follows";

/// With a lineage, array.buffers has this attribute: the offsets in the constants buffer at which
/// its pieces begin. No transfer crosses from one into the next.
constexpr llvm::StringLiteral kPiecesAttribute = "array.pieces";

} // namespace deploy::array
