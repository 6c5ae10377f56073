// Port numbering is from Xilinx/aie-rt, driver/src/global/xaie2pgbl_reginit.c, and the rules of
// connection from driver/src/stream_switch/xaie_ss_aieml.c.
#include "xdna/array/Switch.h"

#include "support/Error.h"

#include <numeric>

namespace deploy::xdna {
namespace {

constexpr int kPortKinds = 9;
using PortCounts = std::array<int, kPortKinds>;

/// By TileKind and PortRole. The registers are in the order of PortKind.
constexpr std::array<std::array<PortCounts, 2>, 3> kPortCounts = {{
    {{{0, 0, 1, 1, 8, 4, 4, 4, 1}, {0, 0, 1, 1, 6, 4, 6, 4, 0}}},
    {{{0, 6, 1, 0, 6, 0, 4, 0, 1}, {0, 6, 1, 0, 4, 0, 6, 0, 0}}},
    {{{1, 2, 1, 1, 6, 4, 4, 4, 2}, {1, 2, 1, 1, 4, 4, 6, 4, 0}}},
}};

// A packet slot's fields, and where a master in packet mode keeps the selects that it accepts.
constexpr int kSlotIdShift = 24;
constexpr int kSlotMaskShift = 16;
constexpr uint32_t kSlotEnable = 1U << 8;
constexpr int kSlotSelectShift = 4;
constexpr uint32_t kArbiterMask = 7;
constexpr uint32_t kPacketIdMask = 0x1F;
constexpr int kMasterSelectsShift = 3;

const PortCounts &countsOf(TileKind tile, PortRole role) {
  return kPortCounts[static_cast<int>(tile)][static_cast<int>(role)];
}

/// The register of a port that is known to exist.
uint32_t portAddress(TileId tile, PortRole role, int number) {
  const RegisterMap &map = registers(tile.kind());
  return arrayAddress(tile, (role == PortRole::Master ? map.switchMasters : map.switchSlaves) +
                                kWordBytes * number);
}

int firstNumber(TileKind tile, PortRole role, PortKind kind) {
  const PortCounts &counts = countsOf(tile, role);
  return std::accumulate(counts.begin(), counts.begin() + static_cast<int>(kind), 0);
}

bool isVertical(Port port) { return port.kind == PortKind::South || port.kind == PortKind::North; }

bool memoryTileHasPath(Port slave, Port master) {
  constexpr Port kLastDma = {PortKind::Dma, 5};
  if (slave.kind == master.kind || (isVertical(slave) && isVertical(master)))
    return slave.index == master.index;
  if (slave.kind == PortKind::Trace)
    return master.kind == PortKind::South || master == kLastDma;
  if (slave.kind == PortKind::Control && master.kind == PortKind::Dma)
    return master == kLastDma;
  return true;
}

bool coreTileHasPath(Port slave, Port master) {
  if (slave.kind == master.kind)
    return slave.kind != PortKind::Core && slave.index == master.index;
  if (slave.kind == PortKind::Trace)
    return master.kind == PortKind::Fifo || master.kind == PortKind::South ||
           master == Port{PortKind::Dma, 0};
  return slave.kind != PortKind::Control || master.kind != PortKind::Dma;
}

bool shimHasPath(Port slave, Port master) {
  if (slave.kind == master.kind)
    return slave.kind == PortKind::South || slave.index == master.index;
  if (slave.kind == PortKind::Trace)
    return master.kind == PortKind::Fifo || master.kind == PortKind::South ||
           master == Port{PortKind::West, 0} || master == Port{PortKind::East, 0};
  return true;
}

} // namespace

std::string_view toString(PortKind kind) {
  constexpr std::array<std::string_view, kPortKinds> kNames = {
      "core", "DMA", "control", "FIFO", "south", "west", "north", "east", "trace"};
  return kNames[static_cast<int>(kind)];
}

std::string toString(Port port) { return std::format("{} {}", toString(port.kind), port.index); }

int portCount(TileKind tile, PortRole role, PortKind kind) {
  return countsOf(tile, role)[static_cast<int>(kind)];
}

int portCount(TileKind tile, PortRole role) {
  const PortCounts &counts = countsOf(tile, role);
  return std::accumulate(counts.begin(), counts.end(), 0);
}

std::optional<int> portNumber(TileKind tile, PortRole role, Port port) {
  if (port.index < 0 || port.index >= portCount(tile, role, port.kind))
    return std::nullopt;
  return firstNumber(tile, role, port.kind) + port.index;
}

std::optional<Port> portWithNumber(TileKind tile, PortRole role, int number) {
  const PortCounts &counts = countsOf(tile, role);
  for (int kind = 0; kind < kPortKinds && number >= 0; number -= counts[kind++])
    if (number < counts[kind])
      return Port{static_cast<PortKind>(kind), number};
  return std::nullopt;
}

Port dmaPort(TileKind tile, Channel channel) {
  if (tile != TileKind::Shim)
    return {PortKind::Dma, channel.index};
  return {PortKind::South,
          channel.direction == Direction::MM2S ? 3 + 4 * channel.index : 2 + channel.index};
}

std::optional<TilePort> downstreamSlave(TilePort master) {
  const auto [column, row] = master.tile;
  const int index = master.port.index;
  TilePort slave;
  switch (master.port.kind) {
  case PortKind::South:
    slave = {{column, row - 1}, {PortKind::North, index}};
    break;
  case PortKind::North:
    slave = {{column, row + 1}, {PortKind::South, index}};
    break;
  case PortKind::West:
    slave = {{column - 1, row}, {PortKind::East, index}};
    break;
  case PortKind::East:
    slave = {{column + 1, row}, {PortKind::West, index}};
    break;
  default:
    return std::nullopt;
  }
  return slave.tile.exists() ? std::optional(slave) : std::nullopt;
}

bool canConnect(TileKind tile, Port slave, Port master) {
  if (!portNumber(tile, PortRole::Slave, slave) || !portNumber(tile, PortRole::Master, master))
    return false;
  if (slave.kind == PortKind::Control && master.kind == PortKind::Control)
    return false;
  return tile == TileKind::Shim     ? shimHasPath(slave, master)
         : tile == TileKind::Memory ? memoryTileHasPath(slave, master)
                                    : coreTileHasPath(slave, master);
}

std::vector<RegisterWrite> circuitConnection(TileId tile, Port slave, Port master) {
  if (!tile.exists() || !canConnect(tile.kind(), slave, master))
    throw InputError("the switch of {} cannot connect slave {} to master {}", toString(tile),
                     toString(slave), toString(master));
  const int from = firstNumber(tile.kind(), PortRole::Slave, slave.kind) + slave.index;
  const int to = firstNumber(tile.kind(), PortRole::Master, master.kind) + master.index;
  return {{portAddress(tile, PortRole::Master, to), kPortEnable | static_cast<uint32_t>(from)},
          {portAddress(tile, PortRole::Slave, from), kPortEnable}};
}

RegisterWrite shimDmaConnection(int column, Channel channel) {
  // Two bits for each south port choose what it is joined to; 1 is the DMA.
  const bool sends = channel.direction == Direction::MM2S;
  const int shift = sends ? 10 + 4 * channel.index : 4 + 2 * channel.index;
  return {arrayAddress(shimTile(column), sends ? kShimMuxOffset : kShimDemuxOffset), 1U << shift,
          3U << shift};
}

std::vector<RegisterWrite> tokenRoute(int column) {
  // The arbiter and the select that mlir-aie's designs use.
  constexpr uint32_t kArbiter = 5;
  constexpr uint32_t kSelect = 3;
  const TileId shim = shimTile(column);
  const int control = firstNumber(TileKind::Shim, PortRole::Slave, PortKind::Control);
  const int south = firstNumber(TileKind::Shim, PortRole::Master, PortKind::South);
  return {{portAddress(shim, PortRole::Master, south),
           kPortEnable | kPortPacketMode | 1U << (kMasterSelectsShift + kSelect) | kArbiter},
          {portAddress(shim, PortRole::Slave, control), kPortEnable | kPortPacketMode},
          {arrayAddress(shim, kShimRegisters.switchSlots + kWordBytes * kSlotsPerSlave * control),
           kTokenPacketId << kSlotIdShift | kPacketIdMask << kSlotMaskShift | kSlotEnable |
               kSelect << kSlotSelectShift | kArbiter}};
}

RegisterWrite tokenController(int column, Channel channel) {
  return {arrayAddress(shimTile(column), channelControlOffset(TileKind::Shim, channel)),
          kTokenPacketId << kControllerIdShift, kControllerIdMask};
}

bool routesPacket(uint32_t slotWord, uint32_t masterWord, uint32_t packetId) {
  constexpr uint32_t kPacketMaster = kPortEnable | kPortPacketMode;
  const uint32_t mask = slotWord >> kSlotMaskShift & kPacketIdMask;
  const uint32_t select = slotWord >> kSlotSelectShift & 3;
  return (slotWord & kSlotEnable) != 0 && ((slotWord >> kSlotIdShift ^ packetId) & mask) == 0 &&
         (masterWord & kPacketMaster) == kPacketMaster &&
         (masterWord & kArbiterMask) == (slotWord & kArbiterMask) &&
         (masterWord >> (kMasterSelectsShift + select) & 1) != 0;
}

} // namespace deploy::xdna
