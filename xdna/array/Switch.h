// The ports of a tile's stream switch, and the register writes that connect them.
#pragma once

#include "xdna/array/Registers.h"

#include <optional>
#include <string>
#include <vector>

namespace deploy::xdna {

enum class PortKind : uint8_t { Core, Dma, Control, Fifo, South, West, North, East, Trace };

/// Data enters a switch at a slave and leaves it at a master. Master north n of one tile feeds
/// slave south n of the tile above, and likewise in the other directions.
enum class PortRole : uint8_t { Slave, Master };

struct Port {
  PortKind kind = PortKind::Dma;
  int index = 0;
  auto operator<=>(const Port &) const = default;
};

std::string_view toString(PortKind kind);
std::string toString(Port port);

/// How many ports of this kind a tile has. Memory tiles have none to the west or east.
int portCount(TileKind tile, PortRole role, PortKind kind);
int portCount(TileKind tile, PortRole role);

/// The port's place among the switch's registers, if the tile has that port.
std::optional<int> portNumber(TileKind tile, PortRole role, Port port);
std::optional<Port> portWithNumber(TileKind tile, PortRole role, int number);

/// Where a channel meets its tile's switch: a slave for MM2S, a master for S2MM. A shim's channels
/// take over south ports, once shimDmaConnection has been written.
Port dmaPort(TileKind tile, Channel channel);

struct TilePort {
  TileId tile;
  Port port;
  auto operator<=>(const TilePort &) const = default;
};

/// The slave of a neighbouring tile that this master feeds, if it feeds one.
std::optional<TilePort> downstreamSlave(TilePort master);

/// Whether the switch has both ports and a path between them. In a memory tile, for example, a
/// stream that passes through must keep its index.
bool canConnect(TileKind tile, Port slave, Port master);

/// The writes that make a circuit from `slave` to `master`. Several masters may take the same
/// slave, which is a multicast. Throws InputError unless canConnect.
std::vector<RegisterWrite> circuitConnection(TileId tile, Port slave, Port master);

/// The masked write that gives a shim channel its south port.
RegisterWrite shimDmaConnection(int column, Channel channel);

/// The packet route by which a shim's tokens reach the command processor.
std::vector<RegisterWrite> tokenRoute(int column);

/// The masked write that gives a shim channel's tokens the packet id that tokenRoute accepts.
RegisterWrite tokenController(int column, Channel channel);

// The bits of a master's or a slave's register.
inline constexpr uint32_t kPortEnable = 1U << 31;
inline constexpr uint32_t kPortPacketMode = 1U << 30;
/// Of a master: the slave's number or, in packet mode, the arbiter and the accepted selects.
inline constexpr uint32_t kMasterConfigurationMask = 0x7F;
inline constexpr int kSlotsPerSlave = 4;

/// Whether a packet of this id, arriving at a slave with this slot, leaves by this master.
bool routesPacket(uint32_t slotWord, uint32_t masterWord, uint32_t packetId);

} // namespace deploy::xdna
