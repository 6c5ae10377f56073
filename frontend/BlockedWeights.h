// Keeps as codes the weights that a DequantizeLinear with blocks gives to a product.
#pragma once

#include "frontend/Model.h"

namespace deploy::frontend {

/// Makes a MatMulNBits, with the product's name, of each such product whose blocks lie along its
/// sums. Any other is left as it is.
void codeBlockedWeights(Model &model);

} // namespace deploy::frontend
