// Lays a tile of a constant out as the cores want it.
#pragma once

#include "midend/tiles/model/TiledNest.h"

namespace deploy::tile {

/// Writes the tile's image in core memory over `bytes`, which are zeros. What lies outside the
/// constant stays zero.
void encodeConstantTile(llvm::MutableArrayRef<uint8_t> bytes, const TiledNest &nest,
                        const Action &load, ArrayRef<int64_t> origin);

} // namespace deploy::tile
