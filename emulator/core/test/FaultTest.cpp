// Each rule that the core enforces, broken on purpose. A test's body starts at address 0x20.
#include "emulator/core/test/Harness.h"
#include "xdna/isa/Assembly.h"

#include <gmock/gmock.h>

namespace deploy::emulator::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

auto isFault(uint32_t address, const std::string &text) {
  return AllOf(HasSubstr(std::format("program address {:#x}: ", address)), HasSubstr(text));
}

/// A loop of one bundle, `gap` after the last bundle of its set-up.
std::string loop(int count, const std::string &gap, std::string_view body = kLongNop) {
  return std::format(R"(movxm ls, #body
      movxm le, #body
      .p2align 4
      nopa; nopb; nops; movxm lc, #{}; nopv
      {}
    body: {})",
                     count, gap, body);
}

TEST(Fault, PortConflict) {
  EXPECT_THAT(faultOf("vlda bmll0, [p0, #0]\n" + repeat(4) + "vmov cml1, cml2"),
              isFault(0x2C, "port conflict: \"vmov cml1, cml2\" needs acc_write"));
  EXPECT_THAT(faultOf("sel.eqz r0, r1, r2, r27; vbcst.8 x0, r1"), isFault(0x20, "port conflict"));
  EXPECT_THAT(faultOf("rel #48, r0\nrel #49, r0"), isFault(0x24, "needs lock"));
}

TEST(Fault, TwoResultsInOneRegister) {
  EXPECT_THAT(faultOf("movx r0, #1; mov r0, #2"), isFault(0x20, "in the same cycle"));
}

TEST(Fault, MisalignedAccess) {
  EXPECT_THAT(faultOf("movxm p0, #0x70020\nvlda x0, [p0, #0]"),
              isFault(0x26, "misaligned access: 64 bytes at 0x70020"));
  EXPECT_THAT(faultOf("movxm p0, #0x70002\nst r0, [p0, #0]"), isFault(0x26, "misaligned access"));
  EXPECT_THAT(faultOf("movxm p0, #0x70001\nst.s16 r0, [p0, #0]"), isFault(0x26, "misaligned"));
}

TEST(Fault, AddressOutsideMemory) {
  EXPECT_THAT(faultOf("lda r0, [p0, #-4]"), isFault(0x20, "no data memory at 0x6fffc"));
  EXPECT_THAT(faultOf("movxm p0, #0x80000\nst r0, [p0, #0]"), isFault(0x26, "no data memory"));
  EXPECT_THAT(faultOf("st.tm r0, [p0, #0]"), isFault(0x20, "not on the processor bus"));
  EXPECT_THAT(faultOf("movx r0, #64\nrel r0, r1"), isFault(0x24, "no lock 64"));
}

TEST(Fault, BranchTarget) {
  EXPECT_THAT(faultOf("j #0x108\n" + repeat(5)), isFault(0x20, "branch target 0x108"));
  EXPECT_THAT(faultOf("j #0x4000\n" + repeat(5)), isFault(0x20, "branch target 0x4000"));
  EXPECT_THAT(faultOf("j #0x3ff0\n" + repeat(5)), isFault(0x4000, "past the end"));
  EXPECT_EQ(faultOf("jnz r0, #0x108\n" + repeat(5)), "");
}

TEST(Fault, BranchInADelaySlot) {
  EXPECT_THAT(faultOf("jnz r0, #0\n" + repeat(4) + "jnz r0, #0\n" + repeat(5)),
              isFault(0x2E, "a branch in a delay slot of the branch at 0x20"));
  EXPECT_EQ(faultOf("jnz r0, #0\n" + repeat(5) + "jnz r0, #0\n" + repeat(5)), "");
}

TEST(Fault, LoopSetUpTooLate) {
  EXPECT_EQ(faultOf(loop(2, repeat(4, kLongNop))), "");
  EXPECT_THAT(faultOf(loop(2, repeat(3, kLongNop))), isFault(0x70, "too late: at 0x30, 64 bytes"));
  EXPECT_THAT(faultOf(loop(2, repeat(16))), isFault(0x60, "too late"));
}

TEST(Fault, MisshapenLoop) {
  const std::string gap = repeat(7, kLongNop);
  EXPECT_THAT(faultOf(loop(2, gap + "nop")), isFault(0xB2, "misaligned loop"));
  EXPECT_THAT(faultOf(loop(2, gap, "nop")), isFault(0xB0, "misaligned loop"));
  EXPECT_THAT(faultOf(loop(2, "movxm ls, #0x42\n.p2align 4\n" + gap)),
              isFault(0xC0, "its start, 0x42"));
  EXPECT_THAT(faultOf(loop(0, gap)), isFault(0xB0, "count is 0"));
  EXPECT_THAT(faultOf(loop(2, gap + "nopa; nopb; nops; jnz r0, #0; nopv") + "\n" + repeat(5)),
              isFault(0xC0, "ends in a delay slot"));
}

TEST(Fault, AccessTooCloseToALock) {
  const std::string store = "st r0, [p0, #0]\n";
  const std::string acquire = "acq #48, r0\n";
  const std::string release = "rel #48, r0\n";
  EXPECT_THAT(faultOf(store + release), isFault(0x24, "the distance is 1, not 2"));
  EXPECT_THAT(faultOf(acquire + repeat(2) + store), isFault(0x28, "the distance is 3, not 4"));
  EXPECT_EQ(faultOf(acquire + repeat(3) + store + repeat(1) + release), "");
  EXPECT_EQ(faultOf(release + store + repeat(2) + acquire), "");
}

/// The fault of a program that runs as those of other compilers do, or nothing.
std::string faultAsChess(const std::string &lines) try {
  LoneCore(xdna::isa::assemble(
               "movxm p0, #0x70000\n movxm p2, #0x70000\n movx r26, #0\n movx r0, #0\n" + lines)
               .code,
           PortCheck::AsChess)
      .run();
  return "";
} catch (const std::runtime_error &error) {
  return error.what();
}

TEST(Fault, OnlyWhatChessShowsIsAllowedBeyondLlvmsRules) {
  const auto call = [](const std::string &lastSlot, const std::string &callee) {
    return ".p2align 4\njl #f\n" + repeat(4) + lastSlot + "\n.p2align 4\n done\n.p2align 4\nf:\n" +
           callee + "\n" + repeat(5) + "done\n";
  };
  const std::string store = "st r0, [p0, #0]", release = "rel #48, r0";
  EXPECT_EQ(faultAsChess(call(store, release)), "");
  EXPECT_THAT(faultAsChess(call("nop", store + "\n" + release)), HasSubstr("is 1, not 2"));
  EXPECT_THAT(faultAsChess(call("nop", store + ";" + release)), HasSubstr("is 0, not 1"));
  EXPECT_THAT(faultOf(call(store, release)), HasSubstr("is 1, not 2"));

  for (const char *pair :
       {"sel.eqz r1, r0, r0, r27; add.nc r2, r0, r0", "ret lr; mov unpacksign0, r0",
        "vst.push.512 x0, [p2, sf, r26]; movxm r7, #0"}) {
    EXPECT_EQ(faultAsChess(call("nop", pair)), "") << pair;
    EXPECT_THAT(faultOf(call("nop", pair)), HasSubstr("port conflict")) << pair;
  }
  EXPECT_THAT(faultAsChess(call("nop", "ret lr; mov lc, r0")), HasSubstr("port conflict"));
}

TEST(Fault, FifoUnderflowAndOverflow) {
  const auto pops = [](int count) {
    return "vlda.fill.512 [p0, lf0, r24]\n" + repeat(count, "vlda.pop.576 ex0, [p0, lf0, r24]");
  };
  EXPECT_EQ(faultOf(pops(8)), "");
  EXPECT_THAT(faultOf(pops(9)), isFault(0x44, "load FIFO underflow"));
  EXPECT_THAT(faultOf("movx r24, #500\n" + pops(0)), isFault(0x24, "load FIFO overflow"));
  const std::string_view push = "vst.push.576 ex0, [p2, sf, r26]";
  EXPECT_EQ(faultOf(repeat(8, push)), "");
  EXPECT_THAT(faultOf(repeat(9, push)), isFault(0x40, "store FIFO overflow"));
}

TEST(Fault, WhatHasNoSemanticsIsRefusedByName) {
  EXPECT_THAT(faultOf("vtanh wl0, bmll0"), isFault(0x20, "no semantics for \"vtanh wl0, bmll0\""));
  EXPECT_THAT(faultOf("mov r0, ss"), isFault(0x20, "no semantics"));
  EXPECT_THAT(faultOf("mov r0, srfpflags"), isFault(0x20, "no semantics"));
  EXPECT_THAT(faultOf("movx r0, #840\nvmul dm0, x0, x0, r0"), isFault(0x24, "mode 0x348"));
  EXPECT_THAT(faultOf("movx r0, #56\nvshuffle x0, x0, x0, r0"), isFault(0x24, "shuffle mode 56"));
  EXPECT_THAT(faultOf("movx crrnd, #5\nvconv.bf16.fp32 x0, cml0"), isFault(0x24, "crrnd holds 5"));
}

/// Loads r0, x0 and dm0 from memory that was never written.
std::string loadJunk() {
  return spaced("lda r0, [p0, #0]\nvlda x0, [p0, #0]\nvlda bmll0, [p0, #0]");
}

TEST(NeverWritten, MayNotSteerTheCore) {
  EXPECT_EQ(faultOf(loadJunk() + "add r1, r0, r0"), "");
  for (const char *use :
       {"jz r0, #0", "mov p0, r0\nlda r1, [p0, #0]", "mov p0, r0\nst r1, [p0, #0]", "rel #48, r0",
        "movxm p0, #0x80000\nst.tm r0, [p0, #0]", "vextract.32 r1, x0, #3, vaddsign0\njz r1, #0",
        "st r0, [p1, #0]\nlda r1, [p1, #0]\njz r1, #0"})
    EXPECT_THAT(faultOf(loadJunk() + spaced(use)),
                AllOf(HasSubstr("program address"), HasSubstr("memory that was never written")))
        << use;
}

TEST(NeverWritten, IsRememberedThroughCodeThatRunsUntracked) {
  const std::string detour = loop(1000, repeat(7, kLongNop)) + "\n";
  EXPECT_THAT(faultOf(loadJunk() + detour +
                      spaced("vmov x1, x0\nvextract.8 r1, x1, #0, vaddsign0") +
                      spaced("jz r1, #0")),
              HasSubstr("never written"));
}

/// Runs `lines` with x0 holding `defined` bytes that were written, and then ones that were not.
/// Returns how many of the first bytes of x1 are defined.
uint32_t definedBytes(uint32_t defined, const std::string &lines) {
  LoneCore core(programOf(spaced("vlda x0, [p0, #0]\n" + lines + "\nvst x1, [p1, #0]")));
  core.write(0, Bytes(defined, 1));
  core.run();
  return core.memory().firstUndefined(0x4000, 64).value_or(0x4040) - 0x4000;
}

TEST(NeverWritten, SpreadsLaneByLane) {
  EXPECT_EQ(definedBytes(10, "vmov x1, x0"), 10);
  EXPECT_EQ(definedBytes(10, "vadd.32 x1, x0, x0"), 8);
  EXPECT_EQ(definedBytes(10, "movx r0, #3\nvshift x1, x0, x0, r0"), 7);
  EXPECT_EQ(definedBytes(10, "vlt.16 r16, x0, x2, vaddsign0\nvsel.16 x1, x2, x3, r16"), 10);
  EXPECT_EQ(definedBytes(10, "movx r0, #60\nvmul.f dm0, x0, x0, r0\nvconv.bf16.fp32 x1, cml0"), 10);
  EXPECT_EQ(definedBytes(10, "vups.4x dm0, x0, s0, upssign0\nvsrs.4x x1, dm0, s0, srssign0"), 10);
}

TEST(NeverWritten, SpoilsWholeRowsOfAProduct) {
  const std::string product = "movx r0, #776\nvmul dm0, x0, x2, r0\nvsrs.4x x1, dm0, s0, srssign0";
  EXPECT_EQ(definedBytes(20, "movx r1, #1\nvbcst.8 x2, r1\n" + product), 16);
  EXPECT_EQ(definedBytes(20, product), 64) << "a zero factor decides the product";
}

TEST(NeverWritten, IsStoppedByMasking) {
  EXPECT_EQ(definedBytes(8, "movx r16, #-4\nvsel.32 x1, x0, x2, r16"), 64);
  EXPECT_EQ(definedBytes(0, "vband x1, x0, x2"), 64);
  const std::string accumulate = "\nvmov bmll0, x0\nvmac dm0, dm0, x2, x2, r0\nvmov x1, bmll0";
  EXPECT_EQ(definedBytes(0, "movx r0, #776" + accumulate), 0);
  EXPECT_EQ(definedBytes(0, "movx r0, #777" + accumulate), 64);
}

TEST(NeverWritten, ANarrowStoreDefinesOnlyItsBytes) {
  LoneCore core(programOf("st.s16 r0, [p0, #0]"));
  core.run();
  EXPECT_EQ(core.read<uint16_t>(0, 1)[0], 0);
  EXPECT_THROW(core.read<uint32_t>(0, 1), DeviceError);
}

} // namespace
} // namespace deploy::emulator::test
