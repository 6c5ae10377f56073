// Writes a probe's configuration and streams by hand, in the ways that public binaries do.
#pragma once

#include "runtime/selftest/Probe.h"
#include "xdna/array/Descriptor.h"
#include "xdna/array/Router.h"
#include "xdna/formats/Cdo.h"
#include "xdna/formats/InstructionStream.h"

namespace deploy::selftest {

/// Where a core sees its own memory, and the id by which it names its own lock 0.
constexpr uint32_t kCoreMemory = 0x70000, kCoreLock = 48;

/// Addresses and lock ids in descriptors count from the tile's own first.
class Rig {
public:
  /// The input buffer gets distinct words, and every other one poison.
  Rig(size_t inputWords, size_t outputWords);

  // The configuration.
  /// From a shim's MM2S 0 to a tile's S2MM 0, and from that tile's MM2S 0 back.
  void connectBothWays(xdna::TileId tile);
  void connect(xdna::TileId from, xdna::Channel source, xdna::TileId to, xdna::Channel sink,
               int track = 0);
  void setLock(xdna::TileId tile, int lock, uint32_t value);
  /// Leaves the core out of reset, but not enabled.
  static xdna::Cdo loadCore(xdna::TileId core, const std::string &assembly);
  void configure(const xdna::Cdo &commands);
  void configure(const xdna::RegisterWrite &write) { configuration.add(write); }

  // The current stream.
  /// Shim transfers. A `send` reads a buffer; a `fetch` writes one, and waits for its token.
  void send(int column, const xdna::Descriptor &descriptor, xdna::Task task = {},
            uint32_t buffer = kInputBuffer);
  void fetch(int column, const xdna::Descriptor &descriptor, uint32_t runs = 1,
             uint32_t buffer = kOutputBuffer);
  void defineOnShim(int column, int id, uint32_t buffer, const xdna::Descriptor &descriptor);
  void define(xdna::TileId tile, int id, const xdna::Descriptor &descriptor);
  void push(xdna::TileId tile, xdna::Channel channel, xdna::Task task);
  void start(xdna::TileId tile, xdna::Channel channel, int id, const xdna::Descriptor &descriptor,
             uint32_t runs = 1);
  void awaitToken(int column, xdna::Channel channel);
  /// Polls until the status has none of these bits.
  void pollStatus(xdna::TileId tile, xdna::Channel channel, uint32_t mask);
  void run(const xdna::Cdo &commands);
  xdna::InstructionStream stream;
  /// Ends the current stream, and begins another.
  void nextStream();

  Trial finish();
  Trial trial;

  /// A descriptor's registers.
  static std::vector<uint32_t> wordsOf(xdna::TileKind kind, xdna::Descriptor descriptor);
  /// The shim descriptor that `fetch` uses. `send` takes the one that its task names.
  static constexpr int kFetchDescriptor = 15;

private:
  xdna::Cdo configuration;
  xdna::Router router;
  std::set<int> columnsWithTokens;
};

xdna::RegisterWrite enableCore(xdna::TileId core);
xdna::RegisterWrite enableBus(xdna::TileId core);

constexpr xdna::LockAction take(int lock) { return {lock, -1}; }
constexpr xdna::LockAction give(int lock) { return {lock, 1}; }

/// Assembly: the lines, and enough nops after them that all their results have landed.
std::string settled(const std::string &lines);
std::string nops(int count);

/// A probe in which one core finds `memory` at the start of its own, runs `body`, and sends the
/// same bytes back to the output buffer. The stream writes its descriptors.
Trial runOnCore(const Bytes &memory, const std::string &body);

} // namespace deploy::selftest
