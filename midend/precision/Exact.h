// Gives a layer all of f32's bits, which the matrix multiplier does not have.
#pragma once

#include "midend/layers/Nest.h"

namespace deploy::precision {

/// A product becomes a sum of elementwise ones, which takes some hundred times as long. Fails, and
/// changes nothing, if the layer would then not fit a core.
mlir::LogicalResult makeExact(array::LayerOp layer);

} // namespace deploy::precision
