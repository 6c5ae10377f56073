// What the passes after tile-choose-tilings do to one nest. That pass does the same to a copy, to
// see how long its script will be.
#pragma once

#include "midend/tiles/ir/KernelModel.h"

namespace deploy::tile {

void buildLoops(NestOp nest, KernelModels &kernels);
void multiBuffer(NestOp nest, KernelModels &kernels);
void deriveWaits(NestOp nest);
/// Returns whether the buffers fit.
bool allocateCore(NestOp nest, KernelModels &kernels, bool avoidStalls);

} // namespace deploy::tile
