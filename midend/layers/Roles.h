// Decides which dimensions of a layer the kernels will walk, and in what role.
#pragma once

#include "midend/layers/Nest.h"

namespace deploy::array {

/// Dimensions that have no role take a tile size of 1: they are loops of the script.
struct Roles {
  enum class Kind : uint8_t {
    /// Tiles are rows of vector lanes: elementwise work and reductions.
    Rows,
    /// Tiles are grids of blocks over m and n: elementwise work with transposed operands.
    Blocks,
    /// A matrix product over m, n and k, then elementwise work on its blocks.
    Product,
  };
  Kind kind = Kind::Rows;

  /// Rows: up to three dimensions. The last is the lanes'.
  Shape rowDims;

  /// Blocks and Product. The result is contiguous along n, where that can be had. If n runs through
  /// two dimensions, the inner one is a whole number of blocks.
  Axis m, n, k;
  /// Product: the operands that vary along m and along n.
  LoadOp a, b;

  /// Reduced dimensions that may be cut: a result gathers over several steps.
  DimSet streamed = 0;
  /// A reduced dimension that a tile must hold whole, since later work goes over it again.
  DimSet whole = 0;

  /// The dimension along which an access lies side by side in core memory; negative if none does.
  int64_t innerDim(mlir::Operation *access) const;
};

/// Nothing if the kernels cannot run the layer. They can run any layer that has not been fused.
std::optional<Roles> assignRoles(LayerOp layer);

/// Whether each run of an access starts on a word, and for a store also ends on one.
bool movesWholeWords(mlir::Operation *access, const Roles &roles);
/// The same, for runs along `inner`.
bool movesWholeWords(mlir::Operation *access, int64_t inner);

/// The first array.contract of a layer, or null.
ContractOp contractionOf(LayerOp layer);

/// Whether a map that leads to the result must keep two parts of each value.
bool needsHighMaps(LayerOp layer);

/// Whether widening the layer's result would leave bf16 between its kernels, unless it is made
/// fine.
bool staysCoarse(LayerOp layer);

} // namespace deploy::array
