// The registers of all stream switches, and the routes that they make.
#pragma once

#include "emulator/array/Context.h"
#include "xdna/array/RegisterDecoder.h"
#include "xdna/array/Switch.h"

#include <array>

namespace deploy::emulator {

/// Where the words of one MM2S channel go.
struct Route {
  struct Receiver {
    xdna::TileId tile;
    xdna::Channel channel;
    bool operator==(const Receiver &) const = default;
  };

  std::vector<Receiver> receivers;
  /// How many switches the route crosses, over all its branches.
  int switches = 0;
  /// Why nothing can flow, if a branch leads nowhere.
  std::optional<std::string> deadEnd;
  /// The dead end is a part of the hardware that is not emulated.
  bool unsupported = false;
  bool operator==(const Route &) const = default;
};

class Switches {
public:
  explicit Switches(Context &context) : context(context) {}

  /// `where` is a master, a slave, a slot, or a shim's mux or demux.
  uint32_t read(xdna::TileId tile, const xdna::DecodedRegister &where);
  void write(xdna::TileId tile, const xdna::DecodedRegister &where, uint32_t value);

  Route trace(xdna::TileId tile, xdna::Channel sender) const;

  /// Whether a token with this packet id gets from the tile's control port to the command
  /// processor, which listens on a shim's master south 0.
  bool deliversToken(xdna::TileId tile, uint32_t packetId) const;

private:
  static constexpr int kMaxPorts = 32;

  struct Registers {
    std::array<uint32_t, kMaxPorts> masters = {};
    std::array<uint32_t, kMaxPorts> slaves = {};
    std::array<std::array<uint32_t, xdna::kSlotsPerSlave>, kMaxPorts> slots = {};
    uint32_t mux = 0;
    uint32_t demux = 0;
  };

  uint32_t &registerAt(xdna::TileId tile, const xdna::DecodedRegister &where);
  bool joinsShimDma(int column, xdna::Channel channel) const;
  /// The masters that take a slave's words or, with a packet id, its packets.
  std::vector<xdna::Port> mastersOf(xdna::TilePort slave, std::optional<uint32_t> packetId) const;
  void followSlave(xdna::TilePort slave, Route &route) const;
  void followMaster(xdna::TilePort master, Route &route) const;

  Context &context;
  std::array<Registers, size_t{xdna::kColumns} * xdna::kRows> tiles;
};

} // namespace deploy::emulator
