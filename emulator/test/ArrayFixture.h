// Builds small designs and streams for the array's tests, and runs them.
#pragma once

#include "emulator/Emulator.h"
#include "xdna/array/Descriptor.h"
#include "xdna/array/Switch.h"
#include "xdna/formats/InstructionStream.h"
#include "xdna/formats/Xclbin.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

namespace deploy::emulator::test {

using xdna::Channel;
using xdna::Descriptor;
using xdna::LockAction;
using xdna::mm2s;
using xdna::PortKind;
using xdna::s2mm;
using xdna::TileId;
using Words = std::vector<uint32_t>;

inline constexpr TileId kShim = xdna::shimTile(0);
inline constexpr TileId kMemory = xdna::memoryTile(0);
inline constexpr TileId kCore = xdna::coreTile(0, 0);
/// A memory tile's own memory and its own lock 0, as its DMA names them.
inline constexpr uint64_t kOwn = xdna::kMemoryTileLimits.ownMemoryAddress;
inline constexpr int kOwnLock = xdna::kMemoryTileLimits.ownLockId;

inline Words iota(size_t count, uint32_t first = 1) {
  Words words(count);
  std::iota(words.begin(), words.end(), first);
  return words;
}

/// Buffer 0 is `input`, and buffer 1 is `output`.
class ArrayFixture : public testing::Test {
protected:
  /// A circuit up or down one column, on lane 0. Called again from the same sender, it forks.
  void route(TileId from, int sender, TileId to, int receiver) {
    const bool up = to.row > from.row;
    const xdna::Port leaving = {up ? PortKind::North : PortKind::South, 0};
    const xdna::Port entering = {up ? PortKind::South : PortKind::North, 0};
    xdna::Port slave = dmaPort(from.kind(), mm2s(sender));
    for (TileId at = from; at != to; at.row += up ? 1 : -1, slave = entering)
      design.add(circuitConnection(at, slave, leaving));
    design.add(circuitConnection(to, slave, dmaPort(to.kind(), s2mm(receiver))));
    if (from.row == xdna::kShimRow)
      design.add(xdna::shimDmaConnection(from.column, mm2s(sender)));
    if (to.row == xdna::kShimRow)
      design.add(xdna::shimDmaConnection(to.column, s2mm(receiver)));
  }

  /// From the shim to channel 0 of `tile` and back, with the tokens' route.
  void routeThrough(TileId tile) {
    route(xdna::shimTile(tile.column), 0, tile, 0);
    route(tile, 0, xdna::shimTile(tile.column), 0);
    design.add(xdna::tokenRoute(tile.column));
  }

  void write(TileId tile, uint32_t offset, uint32_t value) {
    stream.add({arrayAddress(tile, offset), value});
  }
  void writeBlock(TileId tile, uint32_t offset, Words words) {
    stream.operations.emplace_back(xdna::BlockWrite{arrayAddress(tile, offset), std::move(words)});
  }
  void setLock(TileId tile, int lock, uint32_t value) {
    write(tile, lockValueOffset(tile.kind(), lock), value);
  }
  void describe(TileId tile, int index, const Descriptor &descriptor) {
    writeBlock(tile, descriptorOffset(tile.kind(), index), encode(tile.kind(), descriptor));
  }
  void push(TileId tile, Channel channel, xdna::Task task) {
    write(tile, channelQueueOffset(tile.kind(), channel), encode(tile.kind(), task));
  }
  void start(TileId tile, Channel channel, int index, const Descriptor &descriptor,
             uint32_t runs = 1) {
    describe(tile, index, descriptor);
    push(tile, channel, {index, runs});
  }
  void poll(TileId tile, uint32_t offset, uint32_t value, uint32_t mask = ~0U) {
    stream.operations.emplace_back(xdna::MaskPoll{arrayAddress(tile, offset), value, mask});
  }
  void pollIdle(TileId tile, Channel channel) {
    poll(tile, channelStatusOffset(tile.kind(), channel), 0, xdna::kStatusBusyMask);
  }
  void patch(TileId shim, int index, uint32_t buffer, uint64_t byteOffset = 0) {
    stream.operations.emplace_back(
        xdna::AddressPatch{arrayAddress(shim, xdna::shimAddressOffset(index)), buffer, byteOffset});
  }

  /// Sends from `input` on MM2S 0, with descriptor 0.
  void sendInput(const Descriptor &descriptor, uint32_t runs = 1, TileId shim = kShim) {
    describe(shim, 0, descriptor);
    patch(shim, 0, 0, descriptor.address);
    push(shim, mm2s(0), {0, runs});
  }
  /// Receives into `output` on S2MM 0, with descriptor 1, and asks for a token.
  void receiveOutput(const Descriptor &descriptor) {
    describe(kShim, 1, descriptor);
    patch(kShim, 1, 1, descriptor.address);
    stream.add(xdna::tokenController(0, s2mm(0)));
    push(kShim, s2mm(0), {.firstDescriptor = 1, .issueToken = true});
  }
  void awaitOutput() { stream.operations.emplace_back(xdna::WaitToken{kShim, s2mm(0)}); }
  /// Makes `output` this long, fills it, and waits for that.
  void collect(uint32_t words) {
    output.assign(words, 0xDEAD);
    receiveOutput({.lengthWords = words});
    awaitOutput();
  }

  RunResult run(Options options = {}) {
    emulator = Emulator(options);
    emulator.load(writeXclbin(design));
    return runAgain();
  }
  RunResult runAgain() {
    const auto bytes = [](Words &words) {
      return std::span(reinterpret_cast<uint8_t *>(words.data()), words.size() * sizeof(uint32_t));
    };
    return emulator.run(writeInstructionStream(stream), std::array{bytes(input), bytes(output)});
  }

  /// Runs, expects a fault of this kind whose message holds `text`, and returns its site.
  FaultSite expectFault(FaultKind kind, const std::string &text, Options options = {}) {
    try {
      run(options);
      ADD_FAILURE() << "no fault";
      return {};
    } catch (const Fault &fault) {
      EXPECT_EQ(fault.kind, kind) << fault.what();
      EXPECT_THAT(fault.what(), testing::HasSubstr(text));
      return fault.site;
    }
  }

  xdna::Cdo design;
  xdna::InstructionStream stream;
  Words input;
  Words output;
  Emulator emulator;
};

} // namespace deploy::emulator::test
