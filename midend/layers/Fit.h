// Whether a layer that has been changed can still be run.
#pragma once

#include "midend/layers/Roles.h"

namespace deploy::array {

/// Whether the kernels can run the layer, and a core holds their code and its smallest tile,
/// however its tensors are stored.
bool fitsCores(LayerOp layer);

} // namespace deploy::array
