// A master in circuit mode has one slave, and a slave one master upstream, so a route is a tree.
#include "emulator/array/Switches.h"

#include <set>

namespace deploy::emulator {

using xdna::Port;
using xdna::PortKind;
using xdna::PortRole;
using xdna::RegisterKind;
using xdna::TileKind;
using xdna::TilePort;

namespace {

constexpr uint32_t kModeBits = xdna::kPortEnable | xdna::kPortPacketMode;

bool isCircuit(uint32_t portWord) { return (portWord & kModeBits) == xdna::kPortEnable; }
bool isPacket(uint32_t portWord) { return (portWord & kModeBits) == kModeBits; }

std::string describe(std::string_view role, TilePort port) {
  return std::format("{} {} of {}", role, toString(port.port), toString(port.tile));
}

/// For a port that the tile has.
int slaveNumber(TilePort slave) {
  return portNumber(slave.tile.kind(), PortRole::Slave, slave.port).value_or(0);
}

} // namespace

uint32_t &Switches::registerAt(xdna::TileId tile, const xdna::DecodedRegister &where) {
  Registers &registers = tiles[tile.index()];
  switch (where.kind) {
  case RegisterKind::SwitchMaster:
    return registers.masters[where.index];
  case RegisterKind::SwitchSlave:
    return registers.slaves[where.index];
  case RegisterKind::SwitchSlot:
    return registers.slots[where.index][where.within / xdna::kWordBytes];
  case RegisterKind::ShimMux:
    return registers.mux;
  default:
    return registers.demux;
  }
}

uint32_t Switches::read(xdna::TileId tile, const xdna::DecodedRegister &where) {
  return registerAt(tile, where);
}

void Switches::write(xdna::TileId tile, const xdna::DecodedRegister &where, uint32_t value) {
  if (where.kind == RegisterKind::SwitchMaster && isCircuit(value)) {
    const auto number = static_cast<int>(value & xdna::kMasterConfigurationMask);
    const auto slave = portWithNumber(tile.kind(), PortRole::Slave, number);
    const Port master = portWithNumber(tile.kind(), PortRole::Master, where.index).value_or(Port{});
    if (!slave || !canConnect(tile.kind(), *slave, master))
      context.fault(
          FaultKind::BadRoute,
          {tile, xdna::registers(tile.kind()).switchMasters + xdna::kWordBytes * where.index},
          "the switch has no path from slave {} to master {}",
          slave ? toString(*slave) : std::to_string(number), toString(master));
  }
  registerAt(tile, where) = value;
}

bool Switches::joinsShimDma(int column, xdna::Channel channel) const {
  const Registers &registers = tiles[xdna::shimTile(column).index()];
  const xdna::RegisterWrite wanted = shimDmaConnection(column, channel);
  const bool sends = channel.direction == xdna::Direction::MM2S;
  return ((sends ? registers.mux : registers.demux) & wanted.mask) == wanted.value;
}

std::vector<Port> Switches::mastersOf(TilePort slave, std::optional<uint32_t> packetId) const {
  const Registers &registers = tiles[slave.tile.index()];
  const int number = slaveNumber(slave);
  const auto takes = [&](uint32_t master) {
    if (isCircuit(registers.slaves[number]))
      return isCircuit(master) &&
             (master & xdna::kMasterConfigurationMask) == static_cast<uint32_t>(number);
    return isPacket(registers.slaves[number]) && packetId &&
           std::ranges::any_of(registers.slots[number], [&](uint32_t slot) {
             return xdna::routesPacket(slot, master, *packetId);
           });
  };
  std::vector<Port> masters;
  for (int master = 0; master < kMaxPorts; ++master)
    if (takes(registers.masters[master]))
      if (const auto port = portWithNumber(slave.tile.kind(), PortRole::Master, master))
        masters.push_back(*port);
  return masters;
}

Route Switches::trace(xdna::TileId tile, xdna::Channel sender) const {
  Route route;
  if (tile.kind() == TileKind::Shim && !joinsShimDma(tile.column, sender))
    route.deadEnd = "the shim's mux does not join it to the switch";
  else
    followSlave({tile, dmaPort(tile.kind(), sender)}, route);
  return route;
}

void Switches::followSlave(TilePort slave, Route &route) const {
  ++route.switches;
  const uint32_t word = tiles[slave.tile.index()].slaves[slaveNumber(slave)];
  const std::vector<Port> masters = mastersOf(slave, std::nullopt);
  if (isPacket(word)) {
    route.deadEnd = describe("slave", slave) + " switches packets";
    route.unsupported = true;
  } else if (masters.empty() && !route.unsupported) {
    route.deadEnd =
        describe("slave", slave) + (isCircuit(word) ? " feeds no master" : " is not enabled");
  }
  for (const Port master : masters)
    followMaster({slave.tile, master}, route);
}

void Switches::followMaster(TilePort master, Route &route) const {
  if (const auto slave = downstreamSlave(master)) {
    followSlave(*slave, route);
    return;
  }
  const TileKind kind = master.tile.kind();
  for (int index = 0; index < xdna::limits(kind).channels; ++index) {
    const xdna::Channel channel = xdna::s2mm(index);
    if (dmaPort(kind, channel) == master.port &&
        (kind != TileKind::Shim || joinsShimDma(master.tile.column, channel))) {
      route.receivers.push_back({master.tile, channel});
      return;
    }
  }
  if (route.unsupported)
    return;
  const PortKind port = master.port.kind;
  route.unsupported = port == PortKind::Core || port == PortKind::Control || port == PortKind::Fifo;
  route.deadEnd = describe("master", master) + " leads to no DMA channel";
}

bool Switches::deliversToken(xdna::TileId tile, uint32_t packetId) const {
  // Packet routes can join, and so can run in circles.
  std::set<TilePort> seen;
  for (std::vector<TilePort> slaves = {{tile, {PortKind::Control, 0}}}; !slaves.empty();) {
    const TilePort slave = slaves.back();
    slaves.pop_back();
    for (const Port master : mastersOf(slave, packetId)) {
      if (slave.tile.kind() == TileKind::Shim && master == Port{PortKind::South, 0})
        return true;
      if (const auto next = xdna::downstreamSlave({slave.tile, master});
          next && seen.insert(*next).second)
        slaves.push_back(*next);
    }
  }
  return false;
}

} // namespace deploy::emulator
