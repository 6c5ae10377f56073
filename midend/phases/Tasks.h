// Makes the DMA tasks of the shims and the memory tiles for one nest.
#pragma once

#include "midend/tiles/model/TiledNest.h"

namespace deploy::tile {

/// Appends them to `phase`, in an order in which each needs only earlier ones to finish. Loads that
/// come after `previous` are marked as dependent. The buffers grow to hold whatever is read.
mlir::LogicalResult appendTasks(PhaseOp phase, const TiledNest &nest, NestOp previous,
                                BuffersOp buffers);

} // namespace deploy::tile
