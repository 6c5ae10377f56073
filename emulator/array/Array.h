// All tiles and the streams between them, from one reset to the next.
#pragma once

#include "emulator/array/Circuit.h"
#include "emulator/array/Switches.h"
#include "emulator/array/Tile.h"
#include "xdna/formats/Operations.h"

#include <deque>

namespace deploy::emulator {

class Array final : private Actor {
public:
  /// One array at a time uses a context: it takes the scheduler's events with it when it ends.
  explicit Array(Context &context);
  ~Array() override;

  Tile &tile(xdna::TileId id) { return tiles[id.index()]; }
  /// Faults if the address is in no tile.
  Tile &tileAt(uint32_t address);

  uint32_t read(uint32_t address) { return tileAt(address).read(xdna::offsetOf(address)); }
  void apply(const xdna::Write &write);
  void apply(const xdna::MaskWrite &write);
  void apply(const xdna::BlockWrite &write);

  /// Has the circuits traced again, once the writes of this cycle are done.
  void routesChanged() { context.scheduler.wake(*this); }

  /// One line for each core and channel that waits.
  std::string describeWaits() const;

  Context &context;
  MemoryTileRow memoryTiles;
  Switches switches;
  std::deque<Tile> tiles;

private:
  void act() override;

  std::deque<Circuit> circuits;
};

} // namespace deploy::emulator
