// Distances and conflicts that llvm-aie's schedule implies.
#include "xdna/isa/Timing.h"
#include "xdna/isa/Assembly.h"

#include <gtest/gtest.h>

namespace deploy::xdna::isa {
namespace {

std::optional<int> distance(std::string_view first, std::string_view second) {
  return registerDistance(parseInstruction(first), parseInstruction(second));
}

/// The first port for which the two compete when they issue `apart` bundles apart.
std::string_view conflict(std::string_view first, std::string_view second, int apart) {
  Reservation a = reservationOf(parseInstruction(first));
  Reservation b = reservationOf(parseInstruction(second));
  for (int cycle = 0; cycle + apart < kPipelineCycles; ++cycle)
    if (uint64_t ports = a[cycle + apart].conflicts(b[cycle]))
      return portName(std::countr_zero(ports));
  return "none";
}

TEST(Timing, ResultsArriveAfterTheirLatency) {
  EXPECT_EQ(distance("add r0, r1, r2", "add r3, r0, r0"), 1);
  EXPECT_EQ(distance("mul r0, r1, r2", "add r3, r0, r0"), 2);
  EXPECT_EQ(distance("vldb wh0, [p0, #0]", "vmul dm0, y0, y1, r0"), 7);
  EXPECT_EQ(distance("vldb.pop.576 ex0, [p0, lf0, r24]", "vmul.f dm0, ex0, ex1, r0"), 8);
  EXPECT_EQ(distance("vmul.f dm0, x0, x1, r0", "vst bmhl0, [p0, #0]"), 6);
  EXPECT_EQ(distance("vlda bmll0, [p0, #0]", "vmac dm0, dm0, x0, x1, r0"), 4);
  EXPECT_EQ(distance("vlda.2d x0, [p0], d1", "mov r0, dc1"), 1);
  EXPECT_EQ(distance("vlda x0, [p0, #0]", "vldb x1, [p0, #64]"), std::nullopt);
  EXPECT_EQ(distance("vmul.f dm0, x0, x1, r0", "vmul.f dm1, x0, x1, r0"), std::nullopt);
}

TEST(Timing, BypassesSaveACycle) {
  EXPECT_EQ(distance("vmac dm0, dm0, x0, x1, r0", "vmac dm0, dm0, x0, x1, r0"), 2);
  EXPECT_EQ(distance("vmac.f dm0, dm0, x0, x1, r0", "vmac.f dm0, dm0, x0, x1, r0"), 3);
  EXPECT_EQ(distance("vadd.32 x0, x1, x2", "vmov bmll0, x0"), 1);
  EXPECT_EQ(distance("vadd.32 x0, x1, x2", "vst x0, [p0, #0]"), 2);
  EXPECT_EQ(distance("vmov bmll0, x0", "vmov x1, bmll0"), 2);
  EXPECT_EQ(distance("vexp2 wl0, bmll0", "vband x1, x0, x0"), 1);
  EXPECT_EQ(distance("vexp2 wh0, bmll0", "vband x1, x0, x0"), 2);
}

TEST(Timing, AWriteMayIssueBeforeTheLastRead) {
  EXPECT_EQ(distance("vst x0, [p0, #0]", "vldb x0, [p1, #0]"), -6);
  EXPECT_EQ(distance("add r1, r0, r0", "mov r0, #1"), 0);
  EXPECT_EQ(distance("lda r0, [p0, #0]", "mov r0, #1"), 7);
}

TEST(Timing, MemoryAndLocksKeepTheirOrder) {
  const Form &load = getForm("vldb x, [p, #i]");
  const Form &store = getForm("vst x, [p, #i]");
  const Form &acquire = getForm("acq #i, r");
  EXPECT_EQ(memoryDistance(load, load), std::nullopt);
  EXPECT_EQ(memoryDistance(store, load), 1);
  EXPECT_EQ(memoryDistance(getForm("vst.srs.4x dm, s, srssign1, [p, #i]"), load), 3);
  EXPECT_EQ(memoryDistance(store, acquire), 4);
  EXPECT_EQ(memoryDistance(acquire, load), 4);
}

TEST(Timing, PortsDependOnTheRegister) {
  EXPECT_EQ(conflict("lda r0, [p0, #0]", "mova r1, #0", 6), "r_write_a");
  EXPECT_EQ(conflict("lda r0, [p0, #0]", "mova r1, #0", 5), "none");
  EXPECT_EQ(conflict("lda p1, [p0, #0]", "mova r1, #0", 6), "none");
  EXPECT_EQ(conflict("lda p1, [p0, #0]", "mov p2, r0", 6), "p_write");
  EXPECT_EQ(conflict("vlda bmll0, [p0, #0]", "vmov bmll1, x0", 5), "acc_write");
  EXPECT_EQ(conflict("vlda bmll0, [p0, #0]", "vmov x1, x0", 5), "none");
  EXPECT_EQ(conflict("movxm r0, #0", "vmov x1, x0", 0), "slot mv");
  EXPECT_EQ(conflict("acq #0, r0", "rel #1, r0", 3), "lock");
  EXPECT_EQ(conflict("st.tm r0, [p0, #0]", "st.tm r1, [p0, #4]", 1), "tile_bus");
}

TEST(Timing, OnlyANarrowStoreExcludesOtherAccesses) {
  EXPECT_EQ(conflict("vlda x0, [p0, #0]", "vldb x1, [p1, #0]", 0), "none");
  EXPECT_EQ(conflict("st.s8 r0, [p0, #0]", "vldb x1, [p1, #0]", 6), "part_word");
  EXPECT_EQ(conflict("st.s8 r0, [p0, #0]", "vldb x1, [p1, #0]", 7), "none");
}

} // namespace
} // namespace deploy::xdna::isa
