// The exposed pipeline, control flow, stalls, and the core's dealings with the array.
#include "emulator/core/test/Harness.h"

#include <gmock/gmock.h>

namespace deploy::emulator::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using Kind = CoreRequest::Kind;

/// The first word of `result` when `reader` issues `distance` bundles after `writer`.
int32_t seenAfter(const Registers &registers, std::string_view writer, int distance,
                  std::string_view reader, const std::string &result) {
  return registers.run(std::format("{}\n{}{}", writer, repeat(distance - 1), reader), {result})
      .get(result);
}

TEST(Pipeline, ABundleReadsBeforeItWrites) {
  const Registers after =
      Registers().set("r0", 1).set("r1", 2).run("add r0, r1, #0; mov r1, r0", {"r0", "r1"});
  EXPECT_EQ(after.get("r0"), 2);
  EXPECT_EQ(after.get("r1"), 1);
}

TEST(Pipeline, AnEarlyReadGivesTheOldValue) {
  const Registers registers = Registers().set("r0", 1).set("r1", 5);
  EXPECT_EQ(seenAfter(registers, "mul r0, r1, r1", 1, "mov r2, r0", "r2"), 1);
  EXPECT_EQ(seenAfter(registers, "mul r0, r1, r1", 2, "mov r2, r0", "r2"), 25);
  const std::string_view load = "st r1, [p0, #0]\nlda r0, [p0, #0]";
  EXPECT_EQ(seenAfter(registers, load, 6, "mov r2, r0", "r2"), 1);
  EXPECT_EQ(seenAfter(registers, load, 7, "mov r2, r0", "r2"), 5);
}

TEST(Pipeline, ResultsLandInTheOrderOfTheirCycles) {
  const std::string_view load = "st r1, [p0, #0]\nlda r0, [p0, #0]";
  EXPECT_EQ(seenAfter(Registers().set("r1", 5), load, 1, "movx r0, #9", "r0"), 5);
}

TEST(Pipeline, ALoadDoesNotSeeAStoreOfItsOwnBundle) {
  const Registers after = Registers().set("r1", 1).set("r2", 2).run(
      "st r1, [p0, #0]\nlda r0, [p0, #0]; st r2, [p0, #0]", {"r0"});
  EXPECT_EQ(after.get("r0"), 1);
}

TEST(Pipeline, OnlyTheMoveSlotHasTheMoveBypass) {
  const Registers registers = Registers().set("x0", 1).set("x1", 7);
  EXPECT_EQ(seenAfter(registers, "vmov x0, x1", 1, "vadd.32 x2, x0, x0", "x2"), 14);
  EXPECT_EQ(seenAfter(registers, "vmov wl0, wl1", 1, "vadd.32 x2, x0, x0", "x2"), 14);
  const std::string_view viaMemory = "vst x0, [p0, #0]\nlda r2, [p0, #0]";
  EXPECT_EQ(seenAfter(registers, "vmov x0, x1", 1, viaMemory, "r2"), 1);
  EXPECT_EQ(seenAfter(registers, "vmov x0, x1", 2, viaMemory, "r2"), 7);
}

TEST(Pipeline, AnAccumulatorIsReadLateAndBypassedOnlyForIntegers) {
  const Registers integers = Registers().set("x0", 3).set("r0", 776);
  const std::string_view mac = "vmac dm0, dm0, x0, x0, r0";
  EXPECT_EQ(seenAfter(integers, mac, 1, mac, "dm0"), 9);
  EXPECT_EQ(seenAfter(integers, mac, 2, mac, "dm0"), 18);

  const Registers floats = Registers().set("x0", 0x3F80).set("r0", 60);
  const std::string_view macF = "vmac.f dm0, dm0, x0, x0, r0";
  EXPECT_EQ(std::bit_cast<float>(seenAfter(floats, macF, 2, macF, "dm0")), 1);
  EXPECT_EQ(std::bit_cast<float>(seenAfter(floats, macF, 3, macF, "dm0")), 2);
}

TEST(Control, ABranchHasFiveDelaySlots) {
  const std::string program =
      "j #target\n" + repeat(8, "add r0, r0, #1") + ".p2align 4\ntarget: nop";
  EXPECT_EQ(Registers().run(program, {"r0"}).get("r0"), 5);
}

TEST(Control, ACallReturnsBehindItsDelaySlots) {
  const std::string program =
      std::format(R"(
      .p2align 4
      nopa; nopb; nops; jl #callee; nopv
      {0}
      j #end
      {0}
    callee:
      add r0, r0, #1
      ret lr
      {0}
      .p2align 4
    end:
      nop)",
                  repeat(5, "nopa; nopb; nops; add r1, r1, #1; nopm; nopv"));
  const std::string aligned = std::string(program).insert(program.find("callee:"), ".p2align 4\n");
  const Registers after = Registers().run(aligned, {"r0", "r1"});
  EXPECT_EQ(after.get("r0"), 1);
  EXPECT_EQ(after.get("r1"), 15);
}

TEST(Control, JnzdTestsBeforeItDecrements) {
  const Registers after = Registers().set("r0", 3).run(
      "movxm p4, #top\n.p2align 4\ntop: add r1, r1, #1\njnzd r0, r0, p4\n" + repeat(5),
      {"r0", "r1"});
  EXPECT_EQ(after.get("r1"), 4);
  EXPECT_EQ(after.get("r0"), -1);
}

TEST(Control, ALoopOfOneBundleKeepsSevenLoadsInFlight) {
  for (const int trips : {1, 2, 7, 8, 40}) {
    LoneCore core(programOf(std::format(R"(
        movxm ls, #body
        movxm le, #body
        movxm lc, #{}
        .p2align 4
        {}
      body:
        lda r0, [p0], #4; nopb; st r0, [p1], #4; nopxm; nopv)",
                                        trips, repeat(7, kLongNop))));
    std::vector<int> inputs(trips);
    std::ranges::generate(inputs, [n = 100]() mutable { return n++; });
    core.write(0, inputs);
    core.run();
    inputs.insert(inputs.begin(), 7, 0);
    inputs.resize(trips);
    EXPECT_EQ(core.read<int>(0x4000, trips), inputs);
    EXPECT_TRUE(core.memory().firstUndefined(0x4000 + 4 * trips, 4));
  }
}

TEST(Stalls, ABundleTakesAsLongAsItsBusiestBank) {
  const auto stalls = [](std::string_view body) {
    LoneCore core(programOf(body));
    EXPECT_EQ(core.run() - core.counters().bundles, core.counters().bankStalls);
    return core.counters().bankStalls;
  };
  EXPECT_EQ(stalls("vlda x0, [p0, #0]; vldb x1, [p1, #0]; vst x2, [p2, #0]"), 0);
  EXPECT_EQ(stalls("vlda x0, [p0, #0]; vldb x1, [p1, #0]; vst x2, [p1, #64]"), 1);
  EXPECT_EQ(stalls("vlda x0, [p0, #0]; vldb x1, [p0, #64]; vst x2, [p0, #128]"), 2);
  EXPECT_EQ(stalls("vlda x0, [p0, #0]\nvldb x1, [p0, #0]"), 0);
}

TEST(Stalls, DmaWritesCostOnlyInABankThatIsInUse) {
  const auto stalls = [](uint32_t address, Cycle begin) {
    LoneCore core(programOf(repeat(1000, "vlda x0, [p0, #0]") + repeat(4) + "rel #48, r0"));
    core.memory().noteDmaWrite(address, 3200, begin, begin + 500);
    core.run();
    return static_cast<double>(core.counters().dmaStalls);
  };
  EXPECT_NEAR(stalls(0, 100), 72, 2);
  EXPECT_EQ(stalls(0x4000, 100), 0);
  EXPECT_EQ(stalls(0, 2000), 0);
}

struct TwoMemories : testing::Test {
  std::unique_ptr<DataMemory> own = std::make_unique<DataMemory>();
  std::unique_ptr<DataMemory> west = std::make_unique<DataMemory>();
  ProgramCache cache;
  Core core{"core", {.west = west.get(), .own = own.get()}, cache};
};

TEST_F(TwoMemories, ReachesItsNeighbour) {
  core.writeProgram(0, programOf("movxm p4, #0x50010\nmovx r0, #9\nst r0, [p4, #0]"));
  EXPECT_EQ(core.run(100).kind, Kind::Done);
  EXPECT_EQ(west->data()[0x10], 9);
  EXPECT_EQ(west->firstUndefined(0x10, 8), 0x14);
}

TEST_F(TwoMemories, WaitsForALock) {
  core.writeProgram(0, programOf(spaced(R"(movx r0, #-1; mov r26, #2
      acq.cond #48, r0, r26
      acq #49, r0)")));
  const CoreRequest request = core.run(1000);
  EXPECT_EQ(request.kind, Kind::Acquire);
  EXPECT_EQ(request.target, 49);
  EXPECT_EQ(request.value, -1);
  core.complete(core.now() + 500);
  EXPECT_EQ(core.run(1000).kind, Kind::Done);
  EXPECT_EQ(core.counters().lockStalls, 500);
  EXPECT_EQ(core.now(), core.counters().bundles + 500);
}

TEST_F(TwoMemories, StopsAtItsTimeLimit) {
  core.writeProgram(0, programOf("top: j #top\n" + repeat(5)));
  EXPECT_EQ(core.run(5000).kind, Kind::TimeLimit);
  EXPECT_NEAR(core.now(), 5000, 200);
}

TEST_F(TwoMemories, TakesANewProgramOnlyAfterAReset) {
  core.writeProgram(0, programOf("top: j #top\n" + repeat(5)));
  core.run(100);
  const Bytes next = programOf("movx r0, #1");
  EXPECT_THROW(core.writeProgram(0, next), CoreFault);
  core.reset();
  core.writeProgram(0, next);
  EXPECT_EQ(core.run(1000).kind, Kind::Done);
  EXPECT_THAT(core.executedForms(), Contains("j #i"));
  EXPECT_THAT(core.executedForms(), Contains("done"));
}

TEST(Bus, ReadsAndWritesTileRegisters) {
  LoneCore core(programOf(spaced(R"(movxm p4, #0x9d000
      lda.tm r0, [p4], #4
      st.tm r0, [p4, #4])")));
  std::vector<std::tuple<Kind, uint32_t, int>> requests;
  core.onRequest = [&](const CoreRequest &request) {
    requests.emplace_back(request.kind, request.target, request.value);
    return 77;
  };
  core.run();
  EXPECT_THAT(requests, ElementsAre(std::tuple(Kind::BusRead, 0x1D000, 0),
                                    std::tuple(Kind::BusWrite, 0x1D008, 77)));
}

} // namespace
} // namespace deploy::emulator::test
