// Where a NaN in a tensor would go.
#pragma once

#include "midend/nn/NnOps.h"

namespace deploy::nn {

/// Whether a NaN anywhere in the tensor would reach a product of floats, with no selection on the
/// way that could leave it out.
bool nanReachesProduct(mlir::Value tensor);

} // namespace deploy::nn
