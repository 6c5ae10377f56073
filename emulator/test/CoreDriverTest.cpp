// Cores within the array: locks, neighbours, the processor bus, and reset.
#include "emulator/test/ArrayFixture.h"
#include "xdna/isa/Assembly.h"

#include <cstring>

namespace deploy::emulator::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

class Cores : public ArrayFixture {
protected:
  /// Loads and enables a core, with room after each instruction for its result to arrive.
  void program(TileId tile, const std::vector<std::string> &instructions) {
    std::string source;
    for (const std::string &instruction : instructions)
      source += instruction + "\nnop\nnop\nnop\nnop\nnop\nnop\nnop\nnop\n";
    const std::vector<uint8_t> bytes = xdna::isa::assemble(source + ".p2align 4").code;
    Words words(bytes.size() / xdna::kWordBytes);
    std::memcpy(words.data(), bytes.data(), bytes.size());
    design.commands.emplace_back(
        xdna::BlockWrite{arrayAddress(tile, xdna::kProgramMemoryOffset), words});
    design.commands.emplace_back(
        xdna::Write{arrayAddress(tile, xdna::kCoreControlOffset), xdna::kCoreEnable});
  }

  void enableBus() {
    design.commands.emplace_back(
        xdna::Write{arrayAddress(kCore, xdna::kProcessorBusOffset), xdna::kProcessorBusEnable});
  }
  void busWrite(uint32_t offset, uint32_t value) {
    code.insert(code.end(),
                {std::format("movxm p0, #{}", xdna::kProcessorBusWindow + offset),
                 std::format("movxm r0, #{}", static_cast<int32_t>(value)), "st.tm r0, [p0, #0]"});
  }
  void startFromCore(Channel channel, int index, const Descriptor &descriptor) {
    uint32_t offset = descriptorOffset(kCore.kind(), index);
    for (const uint32_t word : encode(kCore.kind(), descriptor))
      busWrite(std::exchange(offset, offset + xdna::kWordBytes), word);
    busWrite(channelQueueOffset(kCore.kind(), channel), encode(kCore.kind(), xdna::Task{index}));
  }
  void awaitHalt(TileId tile) {
    poll(tile, xdna::kCoreStatusOffset, xdna::kCoreStatusDone, xdna::kCoreStatusDone);
  }

  std::vector<std::string> code;
};

TEST_F(Cores, ProgramsItsOwnDma) {
  startFromCore(s2mm(0), 0, {.lengthWords = 3, .release = LockAction{0, 1}});
  code.insert(code.end(), {"mova r1, #-1", "acq #48, r1", "movxm p1, #0x70000", "lda r2, [p1, #4]",
                           "add r2, r2, #40", "st r2, [p1, #4]"});
  startFromCore(mm2s(0), 0, {.lengthWords = 3});
  code.emplace_back("done");
  enableBus();
  program(kCore, code);
  routeThrough(kCore);
  input = iota(3);
  sendInput({.lengthWords = 3});
  collect(3);

  const RunResult result = run();
  EXPECT_THAT(output, ElementsAre(1, 42, 3));
  EXPECT_THAT(result.features, Contains("core tile processor bus: write"));
  ASSERT_EQ(result.cores.size(), 1);
  EXPECT_GT(result.cores[0].busyCycles, 0);
  EXPECT_GT(result.cores[0].waitCycles, result.cores[0].busyCycles);
  for (uint64_t seed = 0; seed < 5; ++seed) {
    std::ranges::fill(output, 0);
    run({.jitterSeed = seed});
    EXPECT_THAT(output, ElementsAre(1, 42, 3));
  }
}

TEST_F(Cores, RewritesADescriptorThatItHasNotWaitedFor) {
  startFromCore(s2mm(0), 0, {.lengthWords = 3});
  startFromCore(s2mm(1), 0, {.lengthWords = 3});
  code.emplace_back("done");
  enableBus();
  program(kCore, code);
  expectFault(FaultKind::DescriptorInUse, "descriptor 0 is rewritten while a task of S2MM 0");
}

TEST_F(Cores, UsesTheBusBeforeItIsEnabled) {
  startFromCore(s2mm(0), 0, {});
  program(kCore, code);
  EXPECT_EQ(expectFault(FaultKind::Core, "not enabled").tile, kCore);
}

TEST_F(Cores, SharesMemoryAndLocksWithItsNeighbour) {
  const TileId east = xdna::coreTile(1, 0);
  program(east, {"movxm p0, #0x50000", "mova r0, #7", "st r0, [p0, #0]", "mova r1, #1",
                 "rel #19, r1", "done"});
  routeThrough(kCore);
  start(kCore, mm2s(0), 0, {.lengthWords = 1, .acquire = LockAction{3, -1}});
  collect(1);
  run();
  EXPECT_THAT(output, ElementsAre(7));
}

TEST_F(Cores, NamesALockBeyondTheEdge) {
  program(kCore, {"mova r1, #1", "rel #0, r1", "done"});
  expectFault(FaultKind::Core, "no such neighbour");
}

TEST_F(Cores, OverflowsALock) {
  program(kCore, {"mova r1, #40", "rel #48, r1", "rel #48, r1", "done"});
  expectFault(FaultKind::LockOverflow, "releases lock 0 by 40, but it holds 40");
}

TEST_F(Cores, IsNamedInADeadlock) {
  program(kCore, {"mova r1, #-2", "acq #53, r1", "done"});
  awaitHalt(kCore);
  expectFault(FaultKind::Deadlock, "waits for lock 5 of core tile (0,2) to reach 2; it holds 0");
}

TEST_F(Cores, FaultOfItsOwnNamesTheTile) {
  const TileId tile = xdna::coreTile(3, 1);
  program(tile, {"movxm p0, #0x70004", "vlda x0, [p0, #0]", "done"});
  EXPECT_EQ(expectFault(FaultKind::Core, "align").tile, tile);
}

TEST_F(Cores, StartsOverAfterAReset) {
  program(kCore, {"mova r1, #1", "rel #48, r1", "done"});
  awaitHalt(kCore);
  write(kCore, xdna::kCoreControlOffset, xdna::kCoreReset);
  write(kCore, xdna::kCoreControlOffset, xdna::kCoreEnable);
  awaitHalt(kCore);
  poll(kCore, lockValueOffset(kCore.kind(), 0), 2);
  EXPECT_NO_THROW(run());
}

class Overlays : public Cores {
protected:
  /// `done`, where nothing but zeros was. Each two of those are a nop.
  void writeHalt(uint32_t address) {
    const std::vector<uint8_t> bytes = xdna::isa::assemble("done\n.p2align 2").code;
    for (size_t at = 0; at < bytes.size(); at += xdna::kWordBytes) {
      uint32_t word = 0;
      std::memcpy(&word, &bytes[at], sizeof word);
      write(kCore, xdna::kProgramMemoryOffset + address + at, word);
    }
  }
  /// Lets the core get where it waits.
  void passTime() {
    for (int count = 0; count < 8; ++count)
      write(kCore, lockValueOffset(kCore.kind(), 9), 0);
  }
  const std::vector<std::string> spinsUntilTold = {
      "movxm p1, #0x70000", ".p2align 4\nspin: lda r1, [p1, #0]", "jz r1, #spin", "j #12288"};
};

TEST_F(Overlays, LandWhileTheCoreWaitsForALock) {
  program(kCore, {"mova r1, #-1", "acq #48, r1"});
  passTime();
  writeHalt(256);
  write(kCore, lockValueOffset(kCore.kind(), 0), 1);
  awaitHalt(kCore);
  EXPECT_NO_THROW(run());
}

TEST_F(Overlays, LandFarFromACoreThatRuns) {
  design.commands.emplace_back(xdna::Write{arrayAddress(kCore, 0), 0});
  program(kCore, spinsUntilTold);
  writeHalt(12288);
  write(kCore, 0, 1);
  awaitHalt(kCore);
  EXPECT_NO_THROW(run());
}

TEST_F(Overlays, AreAFaultAnyNearer) {
  design.commands.emplace_back(xdna::Write{arrayAddress(kCore, 0), 0});
  program(kCore, spinsUntilTold);
  passTime();
  writeHalt(xdna::kSafeProgramDistanceBytes);
  expectFault(FaultKind::Core, "program memory is written while the core runs");
}

} // namespace
} // namespace deploy::emulator::test
