// Finds the tiling of a layer that the cost model likes best.
#pragma once

#include "midend/tiling/Tiling.h"

namespace deploy::array {

/// Tries each way to spread the layer over rows and columns, and for each walks downhill through
/// the tile sizes. The result fits the cores, the memory tiles and their descriptors.
std::optional<Tiling> findTiling(const Plan &plan, int64_t scriptBytes);

} // namespace deploy::array
