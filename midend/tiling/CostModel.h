// Estimates how long a tiled layer takes, from the costs that the emulator's clock uses too.
#pragma once

#include "midend/tiling/Tiling.h"

namespace deploy::array {

/// All in cycles. The first four are work that goes on at the same time.
struct LayerCost {
  double cores = 0;
  double streams = 0;
  double dram = 0;
  /// The command processor's work on transfers after the first of each channel.
  double commands = 0;
  /// Until the first kernel starts, and after the last one ends.
  double ramp = 0;
  /// The command processor's work before the layer starts, while the layer before it runs.
  double setUp = 0;

  double running() const;
  /// What tilings are ranked by.
  double total() const;
};

LayerCost estimateCost(const TiledLayer &layer, const xdna::Costs &costs);
/// With the costs that the layer is planned for.
inline LayerCost estimateCost(const TiledLayer &layer) {
  return estimateCost(layer, layer.plan.costs);
}

/// Whether the memory tiles join the short lines of their cores' results into long ones. That takes
/// more descriptors, and saves DRAM's time.
bool interleavesResults(const TiledLayer &layer);

} // namespace deploy::array
