// What coded weights ask of the layer that multiplies by them.
#pragma once

#include "midend/kernel/Codes.h"
#include "midend/layers/Roles.h"

namespace deploy::array {

/// Whether a load reads an nn.dequantize.
bool isCoded(LoadOp load);

/// Whether every tile of such a product's weights begins with a unit (kernel/Codes.h).
bool walksWholeUnits(const Roles &roles);

/// Scales have a second part only if the load is `split`, and they need one.
kernel::CodeFormat formatOf(LoadOp load);

} // namespace deploy::array
