// Estimates how long a tiled nest takes, from the costs that the emulator's clock uses too.
//
// It counts what the later passes would make, with their own code: the runs of each action in the
// program (TiledNest.h), the kernels' cycles (KernelModel.h), and the descriptors that are left
// when the traffic has been folded (Folding.h).
#pragma once

#include "midend/tiles/model/TiledNest.h"

namespace deploy::tile {

/// All in cycles. The first four are work that goes on at the same time.
struct NestCost {
  double cores = 0;
  double streams = 0;
  double dram = 0;
  /// The command processor's work on transfers after the first of each channel.
  double commands = 0;
  /// Until the first kernel starts, and after the last one ends.
  double ramp = 0;
  /// The command processor's work before the nest starts, while the nest before it runs.
  double setUp = 0;

  double running() const;
  /// What tilings are ranked by.
  double total() const;
};

/// Folding is the slow part, so `commands` stays 0 if the total reaches `toBeat` without them.
NestCost estimateCost(const TiledNest &nest, const xdna::Costs &costs,
                      double toBeat = std::numeric_limits<double>::infinity());

/// A total that no size of tile can beat, with the cores spread as `tiling` has them.
double leastCycles(const Dataflow &flow, const Tiling &tiling);

/// Whether the memory tiles join the short lines of their cores' results into long ones. That takes
/// more descriptors, and saves DRAM's time.
bool interleavesResults(const TiledNest &nest, const Action &store);

} // namespace deploy::tile
