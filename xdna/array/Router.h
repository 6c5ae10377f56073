// Lays circuits between DMA channels.
#pragma once

#include "xdna/array/Switch.h"

#include <set>

namespace deploy::xdna {

/// Each circuit keeps one track, the same port index in every switch that it passes, so no two meet
/// as long as those that run side by side have different tracks.
class Router {
public:
  /// Returns the writes that the circuit adds. It goes north or south first, and then east or west.
  /// Circuits from one source share their trunk.
  std::vector<RegisterWrite> connect(TileId from, Channel source, TileId to, Channel sink,
                                     int track);

private:
  std::set<TilePort> masters;
};

} // namespace deploy::xdna
