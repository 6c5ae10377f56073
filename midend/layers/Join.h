// Makes one layer of two, of which the second reads what the first writes.
#pragma once

#include "midend/layers/Nest.h"

namespace deploy::array {

inline LayerOp layerOf(mlir::Operation *access) { return cast<LayerOp>(access->getParentOp()); }

/// The store that fills a load's tensor, if nothing else touches that tensor.
StoreOp soleProducer(LoadOp load);

/// Whether a value that is reduced and then broadcast must be so along one and the same dimension.
enum class Statistic : uint8_t { Yes, No };

/// Inserts, in front of the load's layer, one that does the work of both layers without the tensor
/// between them. Null if the two do not visit the same elements.
LayerOp joinLayers(StoreOp store, LoadOp load, Statistic statistic = Statistic::Yes);

} // namespace deploy::array
