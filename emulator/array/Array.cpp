// Builds the tiles, carries register accesses to them, and keeps circuits in step with switches.
#include "emulator/array/Array.h"

namespace deploy::emulator {

Array::Array(Context &context) : context(context), switches(context) {
  for (int column = 0; column < xdna::kColumns; ++column)
    for (int row = 0; row < xdna::kRows; ++row)
      tiles.emplace_back(*this, xdna::TileId{column, row});
  for (Tile &tile : tiles) {
    if (tile.kind == xdna::TileKind::Core)
      tile.core = std::make_unique<CoreDriver>(*this, tile);
    for (DmaChannel &channel : tile.channels)
      if (channel.id().direction == xdna::Direction::MM2S)
        circuits.emplace_back(context, channel);
  }
  routesChanged();
}

Array::~Array() { context.scheduler.clear(); }

Tile &Array::tileAt(uint32_t address) {
  const xdna::TileId id = xdna::tileOf(address);
  if (!id.exists())
    context.fault(FaultKind::UnknownRegister, {.address = address},
                  "the array has no tile at column {}, row {}", id.column, id.row);
  return tile(id);
}

void Array::apply(const xdna::Write &write) {
  tileAt(write.address).write(xdna::offsetOf(write.address), write.value);
}

void Array::apply(const xdna::MaskWrite &write) {
  tileAt(write.address).writeMasked(xdna::offsetOf(write.address), write.value, write.mask);
}

void Array::apply(const xdna::BlockWrite &write) {
  uint32_t address = write.address;
  for (const uint32_t word : write.words) {
    apply(xdna::Write{address, word});
    address += xdna::kWordBytes;
  }
}

void Array::act() {
  // A receiver may move from one circuit to another, so all let go before any connects.
  std::vector<std::pair<Circuit *, Route>> changes;
  for (Circuit &circuit : circuits) {
    Route route = switches.trace(circuit.sender().tileId(), circuit.sender().id());
    if (route != circuit.route()) {
      circuit.disconnect();
      changes.emplace_back(&circuit, std::move(route));
    }
  }
  for (auto &[circuit, route] : changes) {
    std::vector<DmaChannel *> receivers;
    receivers.reserve(route.receivers.size());
    for (const Route::Receiver &receiver : route.receivers)
      receivers.push_back(&tile(receiver.tile).channel(receiver.channel));
    circuit->connect(std::move(route), receivers);
  }
}

std::string Array::describeWaits() const {
  std::string text;
  for (const Tile &tile : tiles) {
    if (const auto wait = tile.core ? tile.core->describeWait() : std::nullopt)
      text += "\n  " + *wait;
    for (const DmaChannel &channel : tile.channels)
      if (!channel.idle())
        text += "\n  " + channel.describeWait();
  }
  return text;
}

} // namespace deploy::emulator
