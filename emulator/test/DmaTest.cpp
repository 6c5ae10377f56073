// What descriptors, locks and routes do with data, and what it costs.
#include "emulator/test/ArrayFixture.h"
#include "xdna/array/Costs.h"

namespace deploy::emulator::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using xdna::Costs;
constexpr const Costs &kCosts = xdna::kTypicalCosts;

class Dma : public ArrayFixture {
protected:
  /// Stores all of `input` in the tile, and then sends it as `outgoing` says.
  void bounce(TileId tile, Descriptor outgoing) {
    const xdna::TileLimits &limits = xdna::limits(tile.kind());
    const auto words = static_cast<uint32_t>(input.size());
    routeThrough(tile);
    start(tile, s2mm(0), 0,
          {.address = limits.ownMemoryAddress,
           .lengthWords = words,
           .release = LockAction{limits.ownLockId, 1}});
    outgoing.address += limits.ownMemoryAddress;
    outgoing.acquire = {limits.ownLockId, -1};
    start(tile, mm2s(0), 1, outgoing);
    sendInput({.lengthWords = words});
    collect(outgoing.lengthWords);
  }

  /// Passes `input` through a ring of four slots of 16 words, guarded by two counting locks.
  void ring() {
    constexpr uint32_t kRuns = 30;
    constexpr uint32_t kWords = 16 * kRuns;
    const auto slot = [](int acquired, int released) {
      return Descriptor{.address = kOwn,
                        .lengthWords = 16,
                        .iteration = {4, 16},
                        .acquire = LockAction{kOwnLock + acquired, -1},
                        .release = LockAction{kOwnLock + released, 1}};
    };
    input = iota(kWords);
    routeThrough(kMemory);
    setLock(kMemory, 0, 4);
    start(kMemory, s2mm(0), 0, slot(0, 1), kRuns);
    start(kMemory, mm2s(0), 1, slot(1, 0), kRuns);
    sendInput({.lengthWords = kWords});
    collect(kWords);
  }

  /// The estimated cycles for the first `columns` shims to read `descriptor` eight times.
  double readCycles(int columns, const Descriptor &descriptor) {
    design = {};
    stream = {};
    input.resize(size_t{1} << 21);
    for (int column = 0; column < columns; ++column) {
      route(xdna::shimTile(column), 0, xdna::memoryTile(column), 0);
      start(xdna::memoryTile(column), s2mm(0), 0,
            {.address = kOwn, .lengthWords = descriptor.lengthWords}, 8);
      sendInput(descriptor, 8, xdna::shimTile(column));
    }
    for (int column = 0; column < columns; ++column)
      pollIdle(xdna::memoryTile(column), s2mm(0));
    return static_cast<double>(run().cycles);
  }
};

TEST_F(Dma, CoreTileTransposesWords) {
  input = iota(6);
  bounce(kCore, {.lengthWords = 6, .dimensions = {{{2, 3}, {0, 1}}}});
  run();
  EXPECT_THAT(output, ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST_F(Dma, MemoryTileWalksFourDimensions) {
  input = iota(16, 0);
  bounce(kMemory, {.lengthWords = 16, .dimensions = {{{2, 8}, {2, 4}, {2, 2}, {0, 1}}}});
  EXPECT_THAT(run().features, Contains("memory tile descriptor: 4 dimensions"));
  EXPECT_THAT(output, ElementsAre(0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15));
}

TEST_F(Dma, MemoryTilePadsWithZeros) {
  input = iota(4);
  bounce(kMemory, {.lengthWords = 15, .dimensions = {{{2, 1, 1, 2}, {2, 2, 1, 0}}}});
  run();
  EXPECT_THAT(output, ElementsAre(0, 0, 0, 0, 0, 0, 1, 2, 0, 0, 0, 3, 4, 0, 0));
}

TEST_F(Dma, ShimGathersAndScatters) {
  input = iota(12, 0);
  output.assign(8, 99);
  routeThrough(kShim);
  sendInput({.address = 4, .lengthWords = 2, .dimensions = {{{0, 2}}}, .iteration = {2, 6}}, 2);
  receiveOutput({.address = 4, .lengthWords = 4, .dimensions = {{{2, 1}, {0, 4}}}});
  awaitOutput();
  const RunResult result = run();
  EXPECT_THAT(output, ElementsAre(99, 1, 3, 99, 99, 7, 9, 99));
  EXPECT_EQ(result.dramReadBytes, 16);
  EXPECT_EQ(result.dramWriteBytes, 16);
}

TEST_F(Dma, RepeatsAWholeChain) {
  routeThrough(kCore);
  writeBlock(kCore, 0, iota(4));
  describe(kCore, 7, {.address = 0, .lengthWords = 1, .iteration = {3, 1}});
  start(kCore, mm2s(0), 2, {.address = 12, .lengthWords = 1, .next = 7}, 4);
  collect(8);
  run();
  EXPECT_THAT(output, ElementsAre(4, 1, 4, 2, 4, 3, 4, 1));
}

TEST_F(Dma, IterationIsWrittenBackAndOutlivesTheDispatch) {
  routeThrough(kCore);
  design.commands.emplace_back(xdna::BlockWrite{arrayAddress(kCore, 0), iota(3)});
  design.commands.emplace_back(
      xdna::BlockWrite{arrayAddress(kCore, descriptorOffset(kCore.kind(), 0)),
                       encode(kCore.kind(), Descriptor{.lengthWords = 1, .iteration = {3, 1}})});
  push(kCore, mm2s(0), {0, 2});
  collect(2);
  run();
  EXPECT_THAT(output, ElementsAre(1, 2));
  runAgain();
  EXPECT_THAT(output, ElementsAre(3, 1));
  emulator.reconfigure();
  runAgain();
  EXPECT_THAT(output, ElementsAre(1, 2));
}

TEST_F(Dma, RingGivesTheSameWordsUnderEveryJitterSeed) {
  ring();
  const uint64_t cycles = run().cycles;
  EXPECT_EQ(output, input);
  for (uint64_t seed = 0; seed < 10; ++seed) {
    std::ranges::fill(output, 0);
    EXPECT_GE(run({.jitterSeed = seed}).cycles, cycles);
    EXPECT_EQ(output, input) << "seed " << seed;
  }
  EXPECT_EQ(run({.jitterSeed = 3}).cycles, run({.jitterSeed = 3}).cycles);
}

TEST_F(Dma, JitterExposesAMissingLock) {
  input = iota(64);
  routeThrough(kMemory);
  writeBlock(kMemory, 0, Words(64));
  start(kMemory, s2mm(0), 0, {.address = kOwn, .lengthWords = 64});
  sendInput({.lengthWords = 64});
  for (int wait = 0; wait < 4; ++wait)
    setLock(kMemory, 0, 0);
  start(kMemory, mm2s(0), 1, {.address = kOwn, .lengthWords = 64});
  collect(64);
  run();
  ASSERT_EQ(output, input) << "the undisturbed timing hides the race";
  int exposed = 0;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    run({.jitterSeed = seed});
    exposed += output != input ? 1 : 0;
  }
  EXPECT_GT(exposed, 0);
}

TEST_F(Dma, MemoryTileReachesItsNeighbour) {
  routeThrough(kMemory);
  writeBlock(xdna::memoryTile(1), 8, iota(3));
  start(kMemory, mm2s(0), 0,
        {.address = 2 * kOwn + 8, .lengthWords = 3, .acquire = LockAction{2 * kOwnLock + 5, -2}});
  setLock(xdna::memoryTile(1), 5, 3);
  collect(3);
  poll(xdna::memoryTile(1), lockValueOffset(kMemory.kind(), 5), 1);
  run();
  EXPECT_EQ(output, iota(3));
}

TEST_F(Dma, MulticastFeedsReceiversThatCutItDifferently) {
  const TileId upper = xdna::coreTile(0, 2);
  input = iota(3000);
  routeThrough(kCore);
  route(kShim, 0, upper, 0);
  start(kCore, s2mm(0), 0, {.lengthWords = 100, .iteration = {30, 100}}, 30);
  start(upper, s2mm(0), 0, {.lengthWords = 3000});
  sendInput({.lengthWords = 3000});
  pollIdle(kCore, s2mm(0));
  poll(upper, 2999 * xdna::kWordBytes, 3000);
  start(kCore, mm2s(0), 1, {.lengthWords = 3000});
  collect(3000);
  EXPECT_THAT(run().features, Contains("shim channel: multicast"));
  EXPECT_EQ(output, input);
}

TEST_F(Dma, SwitchesHoldOnlyAFewWords) {
  const auto sendToNobody = [&](uint32_t words) {
    stream = {};
    sendInput({.lengthWords = words});
    pollIdle(kShim, mm2s(0));
  };
  input = iota(100);
  routeThrough(kMemory);
  sendToNobody(2 * xdna::kSwitchBufferWords);
  EXPECT_NO_THROW(run());
  sendToNobody(2 * xdna::kSwitchBufferWords + 1);
  expectFault(FaultKind::Deadlock, "waits to send 1 of its 13 words");
}

TEST_F(Dma, ResetEmptiesAChannel) {
  routeThrough(kCore);
  writeBlock(kCore, 0, iota(2));
  start(kCore, mm2s(0), 0, {.lengthWords = 1, .acquire = LockAction{0, -1}});
  push(kCore, mm2s(0), {0});
  poll(kCore, channelStatusOffset(kCore.kind(), mm2s(0)),
       xdna::kStatusRunning | xdna::kStatusStalledOnAcquire | 1 << xdna::kStatusQueueSizeShift);
  write(kCore, channelControlOffset(kCore.kind(), mm2s(0)), xdna::kChannelReset);
  write(kCore, channelControlOffset(kCore.kind(), mm2s(0)), 0);
  setLock(kCore, 0, 2);
  start(kCore, mm2s(0), 0, {.address = 4, .lengthWords = 1});
  collect(1);
  run();
  EXPECT_THAT(output, ElementsAre(2));
}

TEST_F(Dma, PollOfALockRequestAcquiresIt) {
  start(kMemory, s2mm(0), 0, {.release = LockAction{kOwnLock + 3, 1}}, 5);
  poll(kMemory, lockRequestOffset(kMemory.kind(), 3, true, -4), 1);
  poll(kMemory, lockRequestOffset(kMemory.kind(), 3, false, 2), 1);
  poll(kMemory, lockValueOffset(kMemory.kind(), 3), 3);
  EXPECT_NO_THROW(run());
}

TEST_F(Dma, TimelineHasEveryOperation) {
  ring();
  const RunResult result = run({.recordTimeline = true});
  ASSERT_EQ(result.timeline.size(), stream.operations.size());
  for (size_t i = 1; i < result.timeline.size(); ++i)
    EXPECT_EQ(result.timeline[i].startCycle, result.timeline[i - 1].endCycle);
  EXPECT_EQ(result.timeline.back().endCycle, result.cycles);
  EXPECT_EQ(result.timeline.front().dramWriteBytes, 0);
  EXPECT_EQ(result.timeline.back().dramWriteBytes, output.size() * xdna::kWordBytes);
}

TEST_F(Dma, EstimatesFollowTheCostTable) {
  constexpr uint32_t kWords = 1 << 16;
  constexpr double kBytes = 8.0 * kWords * xdna::kWordBytes;
  const double alone = kBytes / kCosts.shimReadBytesPerCycle;
  EXPECT_NEAR(readCycles(1, {.lengthWords = kWords}) / alone, 1, 0.03);
  EXPECT_NEAR(readCycles(8, {.lengthWords = kWords}) / (8 * kBytes / kCosts.dramBytesPerCycle()), 1,
              0.03);
  // Runs of 16 bytes cost the minimum, unless they follow one another.
  EXPECT_NEAR(readCycles(1, {.lengthWords = kWords, .dimensions = {{{4, 1}, {0, 8}}}}) / alone,
              kCosts.dramLeastRunBytes / 16.0, 0.1);
  EXPECT_NEAR(readCycles(1, {.lengthWords = kWords, .dimensions = {{{4, 1}, {0, 4}}}}) / alone, 1,
              0.03);
  const Descriptor farApart = {.lengthWords = kWords,
                               .dimensions = {{{512, 1}, {2, 1 << 20}, {0, 512}}}};
  EXPECT_NEAR(readCycles(1, farApart) / alone,
              Costs::kDramLargeStepFactor * kCosts.dramSlowdown(2048), 0.1);
}

TEST_F(Dma, ShortRunsCostMoreWhileOtherShimsReadThemToo) {
  constexpr uint32_t kWords = 1 << 14, kRuns = 8 * kWords / 4;
  EXPECT_NEAR(readCycles(8, {.lengthWords = kWords, .dimensions = {{{4, 1}, {0, 8}}}}) /
                  (8 * kRuns * kCosts.dramLeastSharedRunBytes / kCosts.dramBytesPerCycle()),
              1, 0.03);
}

TEST_F(Dma, ATaskStartsLateAndItsTokenInterrupts) {
  input = iota(1);
  bounce(kMemory, {.lengthWords = 1});
  const auto cycles = [&](const Costs &costs) { return double(run({.costs = costs}).cycles); };
  const double typical = cycles(kCosts);
  EXPECT_NEAR(cycles({.shimWriteStartCycles = 2000}) - cycles({.shimWriteStartCycles = 1000}), 1000,
              2);
  EXPECT_NEAR(cycles({.tokenMicroseconds = kCosts.tokenMicroseconds + 1}) - typical,
              kCosts.toCycles(1), 2);
  EXPECT_NEAR(cycles({.interruptMicroseconds = kCosts.interruptMicroseconds + 1}) - typical,
              kCosts.toCycles(1), 2);
}

} // namespace
} // namespace deploy::emulator::test
