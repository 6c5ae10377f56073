// Whether a layer that has been changed can still be run.
#pragma once

#include "midend/layers/Roles.h"

namespace deploy::array {

/// Whether the kernels can run the layer, and a core holds their code and its smallest tile,
/// however its tensors are stored.
bool fitsCores(LayerOp layer);

/// The same, if only its rows were short enough.
bool fitsKernels(LayerOp layer);

/// Replaces a layer whose rows are too long for a core by one for each reduction, and one for the
/// rest. Those can take a row piece by piece.
void cutAtReductions(LayerOp layer);

} // namespace deploy::array
