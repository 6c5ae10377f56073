// Finds attention: a product, a softmax of its rows, and a product with those.
//
// As one layer it takes the keys and values a few at a time, and keeps for each query a base that
// no score so far is much above, the sum of the exponentials, and their weighted sum of values.
// Both sums are scaled down whenever the base grows (Milakov and Gimelshein, arXiv 1805.02867). So
// any length fits a core.
#pragma once

#include "midend/layers/Roles.h"

namespace deploy::array {

/// The parts of a layer that is attention.
struct Attention {
  static std::optional<Attention> of(LayerOp layer);

  /// The products that give the scores and the result.
  ContractOp scoring, weighting;
  LoadOp queries, keys, values;
  /// The softmax's operand, and the loads besides `scoring` that it is computed from.
  mlir::Value scores;
  llvm::SmallVector<LoadOp, 2> masks;
  /// The dimensions of the queries, of the keys, within a key, and within a value. There may be
  /// only one query, and then no dimension for it.
  Axis query, key, depth, width;

  /// The dimension along which an access lies side by side in core memory.
  int64_t innerDim(mlir::Operation *access) const;
  /// Whether the DMA can bring each mask for a whole tile of scores, and moves only whole words.
  bool suitsStorage() const;
};

/// The same as three layers, with the tensors between them.
struct AttentionLayers {
  /// `last` is the product with the values.
  static std::optional<AttentionLayers> endingIn(LayerOp last);

  /// Inserts, in front of the last, one layer that does the work of all. Null unless it is
  /// attention.
  LayerOp join() const;
  std::array<LayerOp, 3> layers() const;
  void erase() const;

  LoadOp scores, weights;
};

/// The ops that compute `value`, in order, as far back as the loads and the products.
llvm::SetVector<mlir::Operation *> opsLeadingTo(mlir::Value value);

} // namespace deploy::array
