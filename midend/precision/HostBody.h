// A layer's body on the host, forwards and backwards, but for its matrix product.
#pragma once

#include "midend/precision/Tape.h"

namespace deploy::precision {

/// Whether the host can compute every op of the body.
bool runsOnHost(array::LayerOp layer);

/// Stores the layer's result on the tape, where the sums of its product must be.
void runBody(array::LayerOp layer, Tape &tape);

/// Passes the slopes of the result on to the sums, and to the floats that the body loads.
void traceBody(array::LayerOp layer, Tape &tape);

/// Whether a load is an operand of the product, and of nothing else.
bool isOnlyFactor(array::LoadOp load);

} // namespace deploy::precision
