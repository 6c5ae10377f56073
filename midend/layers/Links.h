// What the passes that run layers piece by piece know of each layer.
#pragma once

#include "midend/layers/Nest.h"

namespace deploy::array {

/// What each piece of each layer loses to its start and its end.
constexpr double kRampMicroseconds = 10;

/// A layer, and the dimension along which it is cut.
struct Link {
  /// The outermost dimension of the result. Nothing if the layer writes state, or is attention.
  static std::optional<Link> of(LayerOp layer);

  int64_t size() const { return LayerOp(layer).getSizes()[dim]; }

  LayerOp layer;
  int64_t dim;
};

/// Of the whole tensor that an array.load or an array.store walks.
double bytesOf(mlir::Operation *access);

/// Each piece reads them again.
double bytesOfWeights(LayerOp layer);

} // namespace deploy::array
