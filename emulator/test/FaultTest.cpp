// Provokes each fault of the array.
#include "emulator/test/ArrayFixture.h"

namespace deploy::emulator::test {
namespace {

using enum FaultKind;
using Faults = ArrayFixture;

TEST_F(Faults, LockOverflow) {
  setLock(kCore, 2, 60);
  start(kCore, s2mm(0), 0, {.release = LockAction{2, 1}}, 4);
  pollIdle(kCore, s2mm(0));
  const FaultSite site = expectFault(LockOverflow, "S2MM 0 releases lock 2 by 1, but it holds 63");
  EXPECT_EQ(site.tile, kCore);
  EXPECT_EQ(site.address, lockValueOffset(kCore.kind(), 2));
}

TEST_F(Faults, LockUnderflow) {
  start(kCore, s2mm(0), 0, {.release = LockAction{2, -1}});
  expectFault(LockOverflow, "by -1, but it holds 0");
}

TEST_F(Faults, RunningDescriptorIsRewritten) {
  start(kMemory, s2mm(0), 5, {.address = kOwn, .lengthWords = 4});
  describe(kMemory, 5, {});
  const FaultSite site = expectFault(DescriptorInUse, "descriptor 5 is rewritten");
  EXPECT_EQ(site.address, descriptorOffset(kMemory.kind(), 5));
  EXPECT_EQ(site.operation, 2);
}

TEST_F(Faults, DescriptorLaterInAWaitingChainIsRewritten) {
  start(kCore, s2mm(1), 0, {.lengthWords = 4});
  describe(kCore, 2, {});
  start(kCore, s2mm(1), 1, {.next = 2});
  describe(kCore, 2, {});
  expectFault(DescriptorInUse, "descriptor 2 is rewritten while a task of S2MM 1");
}

TEST_F(Faults, DescriptorIsFreeOnceItsLastRunHasPassedIt) {
  const auto rewriteTheFirstOfTwo = [&](uint32_t runs) {
    stream = {};
    describe(kCore, 1, {.lengthWords = 4});
    start(kCore, s2mm(0), 0, {.next = 1}, runs);
    describe(kCore, 0, {});
  };
  rewriteTheFirstOfTwo(1);
  EXPECT_NO_THROW(run());
  rewriteTheFirstOfTwo(2);
  expectFault(DescriptorInUse, "descriptor 0");
}

TEST_F(Faults, QueueHoldsFourBesidesTheRunningTask) {
  describe(kCore, 0, {.lengthWords = 4});
  for (int task = 0; task < 6; ++task)
    push(kCore, s2mm(0), {0});
  EXPECT_EQ(expectFault(QueueFull, "S2MM 0").operation, 6);
}

TEST_F(Faults, ShimLeavesItsBuffer) {
  input = iota(32);
  routeThrough(kShim);
  sendInput({.address = 4, .lengthWords = 16, .iteration = {2, 16}}, 2);
  collect(32);
  const FaultSite site = expectFault(OutOfBounds, "bytes 68 to 132 of buffer 0, which has 128");
  EXPECT_EQ(site.operation, 2) << "the push is named, not the operation that had been reached";
}

TEST_F(Faults, ShimDescriptorIsNotPatched) {
  start(kShim, mm2s(0), 0, {.lengthWords = 1});
  pollIdle(kShim, mm2s(0));
  expectFault(OutOfBounds, "is its patch missing?");
}

TEST_F(Faults, PatchOfTheLastDispatchIsStale) {
  input = iota(1);
  routeThrough(kShim);
  sendInput({.lengthWords = 1});
  collect(1);
  run();
  stream = {};
  push(kShim, mm2s(0), {0});
  collect(1);
  EXPECT_THAT([&] { runAgain(); },
              testing::ThrowsMessage<Fault>(testing::HasSubstr("in no buffer of this dispatch")));
}

TEST_F(Faults, PatchIsMisalignedOrMisplaced) {
  input = iota(4);
  patch(kShim, 0, 0, 2);
  expectFault(OutOfBounds, "byte 2 of buffer 0");
  stream = {};
  patch(kCore, 0, 0);
  expectFault(UnknownRegister, "not the address of a shim's descriptor");
}

TEST_F(Faults, MissingBufferIsTheCallersError) {
  patch(kShim, 0, 2);
  EXPECT_THROW(run(), InputError);
}

TEST_F(Faults, TileDmaLeavesItsMemory) {
  start(kCore, s2mm(0), 0, {.address = 0xFFFC, .lengthWords = 2});
  expectFault(OutOfBounds, "reaches 0xfffc to 0x10004");
  stream = {};
  start(kMemory, s2mm(0), 0, {.address = 0, .lengthWords = 2});
  expectFault(OutOfBounds, "its memory is 0x80000 to 0x180000");
  stream = {};
  start(kMemory, s2mm(4), 0, {.address = 2 * kOwn, .lengthWords = 2});
  expectFault(OutOfBounds, "its memory is 0x80000 to 0x100000");
}

TEST_F(Faults, MemoryTileChannelUsesTheWrongHalf) {
  start(kMemory, s2mm(1), 23, {});
  expectFault(BadDescriptor, "descriptor 23 on S2MM 1 is not one that this channel can use");
  stream = {};
  describe(kMemory, 24, {});
  start(kMemory, mm2s(2), 0, {.next = 24});
  expectFault(BadDescriptor, "descriptor 24 on MM2S 2");
}

TEST_F(Faults, DescriptorCannotRun) {
  push(kCore, s2mm(0), {3});
  expectFault(BadDescriptor, "is not marked valid");
  stream = {};
  start(kMemory, s2mm(0), 0, {.address = kOwn, .lengthWords = 2, .dimensions = {{{1, 1, 1, 0}}}});
  expectFault(BadDescriptor, "only an MM2S channel can");
  stream = {};
  start(kMemory, s2mm(0), 0, {.acquire = LockAction{0, -1}});
  expectFault(BadDescriptor, "names lock 0, which this channel cannot reach");
  stream = {};
  write(kCore, channelControlOffset(kCore.kind(), s2mm(0)), xdna::kChannelReset);
  start(kCore, s2mm(0), 0, {});
  expectFault(BadDescriptor, "held in reset");
}

TEST_F(Faults, MemoryWasNeverWritten) {
  for (const TileId tile : {kMemory, kCore}) {
    const uint32_t own = limits(tile.kind()).ownMemoryAddress;
    design = {};
    stream = {};
    routeThrough(tile);
    writeBlock(tile, 0, iota(19));
    start(tile, mm2s(0), 0, {.address = own, .lengthWords = 10, .dimensions = {{{2, 1}, {0, 6}}}});
    collect(10);
    expectFault(UnwrittenMemory, std::format("sends the byte at {:#x}", own + 19 * 4));
  }
}

TEST_F(Faults, UnknownRegister) {
  write(kCore, 0x1D018, 0);
  expectFault(UnknownRegister, "core tile (0,2), address 0x1d018, stream operation 0");
  stream = {};
  write({8, 0}, 0, 0);
  expectFault(UnknownRegister, "no tile at column 8");
}

TEST_F(Faults, FeatureIsNotEmulated) {
  start(kCore, mm2s(0), 0, {.packet = xdna::PacketHeader{}});
  expectFault(Unsupported, "packets");
  stream = {};
  write(kShim, channelControlOffset(kShim.kind(), s2mm(0)), xdna::kChannelReset);
  expectFault(Unsupported, "pausing");
}

TEST_F(Faults, SwitchHasNoSuchPath) {
  // Master north 0 from slave south 1: a stream cannot change lanes in a memory tile.
  design.add(xdna::RegisterWrite{arrayAddress(kMemory, 0xB002C), xdna::kPortEnable | 8});
  EXPECT_EQ(expectFault(BadRoute, "from slave south 1 to master north 0").operation, std::nullopt);
}

TEST_F(Faults, RouteChangesUnderItsWords) {
  input = iota(2);
  routeThrough(kMemory);
  sendInput({.lengthWords = 2});
  pollIdle(kShim, mm2s(0));
  write(kShim, xdna::kShimMuxOffset, 0);
  expectFault(BadRoute, "changes while words are on their way");
}

TEST_F(Faults, TransferOutlivesTheStream) {
  output.resize(4);
  routeThrough(kMemory);
  receiveOutput({.lengthWords = 4});
  expectFault(LeftRunning, "S2MM 0 can still write the host's memory");
}

TEST_F(Faults, TokenIsNeverAwaited) {
  routeThrough(kMemory);
  receiveOutput({});
  pollIdle(kShim, s2mm(0));
  expectFault(LeftRunning, "without having waited for a token");
}

TEST_F(Faults, TokenNeedsItsRouteAndItsPacketId) {
  receiveOutput({});
  awaitOutput();
  expectFault(Deadlock, "issued one that no route carried");

  design.add(xdna::tokenRoute(0));
  EXPECT_NO_THROW(run());

  stream = {};
  describe(kShim, 0, {});
  push(kShim, s2mm(0), {.issueToken = true});
  awaitOutput();
  expectFault(Deadlock, "issued one that no route carried");
}

TEST_F(Faults, DeadlockSaysWhoWaitsForWhat) {
  input = iota(100);
  routeThrough(kMemory);
  start(kMemory, s2mm(0), 0,
        {.address = kOwn, .lengthWords = 100, .acquire = LockAction{kOwnLock + 7, -2}});
  sendInput({.lengthWords = 100});
  collect(100);
  expectFault(Deadlock, R"(deadlock: the stream waits for a token from shim (0,0) S2MM 0
  shim (0,0) S2MM 0 (descriptor 1) waits to receive 100 of its 100 words from memory tile (0,1) MM2S 0
  shim (0,0) MM2S 0 (descriptor 0) waits to send 88 of its 100 words to memory tile (0,1) S2MM 0
  memory tile (0,1) S2MM 0 (descriptor 0) waits for lock 7 of memory tile (0,1) to reach 2; it holds 0)");
}

TEST_F(Faults, OneIdleReceiverStopsAMulticast) {
  input = iota(100);
  route(kShim, 0, kMemory, 0);
  route(kShim, 0, kCore, 1);
  start(kMemory, s2mm(0), 0, {.address = kOwn, .lengthWords = 100});
  sendInput({.lengthWords = 100});
  pollIdle(kMemory, s2mm(0));
  expectFault(Deadlock, "94 of its 100 words to core tile (0,2) S2MM 1 (no task)");
}

TEST_F(Faults, RouteLeadsNowhere) {
  input = iota(100);
  design.add(xdna::shimDmaConnection(0, mm2s(0)));
  design.add(circuitConnection(kShim, dmaPort(kShim.kind(), mm2s(0)), {PortKind::North, 2}));
  sendInput({.lengthWords = 100});
  pollIdle(kShim, mm2s(0));
  expectFault(Deadlock, "slave south 2 of memory tile (0,1) is not enabled");
}

TEST_F(Faults, EndlessWorkTimesOut) {
  start(kCore, s2mm(0), 0, {.next = 0});
  pollIdle(kCore, s2mm(0));
  expectFault(Timeout, "core tile (0,2) S2MM 0 status", {.timeoutMicroseconds = 50});
}

TEST_F(Faults, NextRunStartsFromAFreshArray) {
  input = iota(4);
  routeThrough(kShim);
  collect(4);
  expectFault(Deadlock, "waits to receive");
  stream = {};
  sendInput({.lengthWords = 4});
  collect(4);
  runAgain();
  EXPECT_EQ(output, input);
}

} // namespace
} // namespace deploy::emulator::test
