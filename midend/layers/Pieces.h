// Copies of a layer that do a part of its work.
#pragma once

#include "midend/layers/Nest.h"

namespace deploy::array {

/// `size` indices of `dim`, from `first` on.
struct Section {
  int64_t dim, first, size;
};

/// Inserts before `layer` a copy that covers only these sections of their dimensions.
LayerOp pieceOf(LayerOp layer, ArrayRef<Section> sections);

/// Whether the kernels and the DMA can run a layer on its tensors as they are stored.
bool suitsStorage(LayerOp layer);

} // namespace deploy::array
