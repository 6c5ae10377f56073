// Writes a nest's schedule out as a script for each row of cores.
#pragma once

#include "midend/tiles/model/TiledNest.h"

namespace deploy::tile {

/// Builds those of the first rows. Cores that the tiling leaves idle drop what the broadcasts bring
/// them, since a broadcast waits for every receiver. The nest needs its waits and its addresses.
llvm::SmallVector<ScriptOp> buildScripts(mlir::ImplicitLocOpBuilder &builder, const TiledNest &nest,
                                         int64_t rows = xdna::kCoreRows);

/// The last command of each page.
constexpr int64_t kPageTrailerBytes = 16;
/// Pages are multiples of this, which keeps the words of a row stream easy to cut into chunks.
constexpr int64_t kPageGranuleBytes = 1024;

} // namespace deploy::tile
