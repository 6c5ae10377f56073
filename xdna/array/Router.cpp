// Lays circuits between DMA channels.
#include "xdna/array/Router.h"

#include <algorithm>

namespace deploy::xdna {

std::vector<RegisterWrite> Router::connect(TileId from, Channel source, TileId to, Channel sink,
                                           int track) {
  std::vector<RegisterWrite> writes;
  const auto link = [&](TileId tile, Port slave, Port master) {
    if (masters.insert({tile, master}).second)
      std::ranges::copy(circuitConnection(tile, slave, master), std::back_inserter(writes));
  };
  Port slave = dmaPort(from.kind(), source);
  for (TileId tile = from; tile != to;) {
    const PortKind way = tile.row != to.row ? tile.row < to.row ? PortKind::North : PortKind::South
                         : tile.column < to.column ? PortKind::East
                                                   : PortKind::West;
    link(tile, slave, {way, track});
    const TilePort next = *downstreamSlave({tile, {way, track}});
    tile = next.tile;
    slave = next.port;
  }
  link(to, slave, dmaPort(to.kind(), sink));
  return writes;
}

} // namespace deploy::xdna
