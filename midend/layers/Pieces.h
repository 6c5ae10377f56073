// Copies of a layer that do a part of its work.
#pragma once

#include "midend/layers/Nest.h"

namespace deploy::array {

/// Inserts before `layer` a copy that covers `size` indices of `dim`, from `first` on.
LayerOp pieceOf(LayerOp layer, int64_t dim, int64_t first, int64_t size);

/// Whether the kernels and the DMA can run a layer on its tensors as they are stored.
bool suitsStorage(LayerOp layer);

} // namespace deploy::array
