// Bytes and assembly that others have published side by side.
#include "xdna/isa/Assembly.h"
#include "xdna/isa/Encoding.h"

#include <gtest/gtest.h>

#include <format>

namespace deploy::xdna::isa {
namespace {

std::string toHex(std::span<const uint8_t> bytes) {
  std::string text;
  for (uint8_t byte : bytes)
    text += std::format("{:02x}", byte);
  return text;
}

// From Xilinx/llvm-aie, llvm/test/CodeGen/AIE/aie2p/BinaryOutput/*.mir.
constexpr std::pair<std::string_view, std::string_view> kLlvmAie[] = {
    {"18143b3f", "vldb.pop.640.3d qx3, [p1, lf1, r25, d1]"},
    {"1814a63e", "vldb.pop.640 qx2, [p0, lf0, r24, m5]"},
    {"1814183d", "vldb.pop.640 qx0, [p1, lf1, r25]"},
    {"1814e63a", "vldb.pop.704.2d qex2, [p0, lf0, r24, d7]"},
    {"18146738", "vldb.pop.704.3d qex3, [p0, lf0, r24, d3]"},
    {"1814b639", "vldb.pop.704 qex2, [p1, lf1, r25, m5]"},
    {"1814193a", "vldb.pop.704 qex1, [p0, lf0, r24]"},
    {"18f2a009", "mov.tlast ms, dc1"},
    {"18e2a109", "mov.tlast ms, r15"},
    {"186aa209", "mov.tlast ms, p4"},
    {"1892a209", "mov.tlast ms, m5"},
    {"1836010a", "vconv.bf16.fp32 wh4, bmlh2"},
    {"1876420c", "vconv.bf16.fp32 wl8, bmhh4"},
    {"1856120d", "vconv.bf16.fp32 x10, cmh4"},
    {"18d60a0d", "vconv.bfp16ebs16.ebs8 ex10, ex11"},
    {"18760a0b", "vconv.bfp16ebs16.fp32 ex6, dm4"},
    {"18b6890d", "vconv.bfp16ebs8.fp32 ex11, dm3"},
    {"f8328b1c", "vconv.fp32.bf16 bmhl4, wl5"},
    {"f88a8f1c", "vconv.fp32.bf16 cmh4, x7"},
    {"f88a061b", "vmov cml3, cmh1"},
    {"f85c961a", "vmov ex5, ex11"},
    {"f8bc2618", "vmov q0, q3"},
    {"f8fcc61a", "vmov wl5, q3"},
    {"f8028418", "vmov qex1, qex2"},
    {"f8428618", "vmov qx1, qx3"},
    {"f8224a1c", "vmov wl8, wh5"},
    {"f862b519", "vmov q3, wl10"},
    {"f812ce19", "vmov bmhh1, bmhl3"},
    {"f8923919", "vmov x2, sfh"},
    {"f8927219", "vmov lfl0, x9"},
    {"f892141c", "vmov bmll4, x10"},
    {"f812711a", "vmov lfe, bmlh4"},
    {"f812691b", "vmov sfl, bmlh2"},
    {"f892611d", "vmov lfl1, lfh0"},
    {"985d0100", "vmov bmhl2, scd"},
    {"981d1500", "vmov dm2, scd, r31++"},
    {"989d0500", "vmov dm3, scd, r31"},
    {"985d1200", "vmov x9, scd"},
    {"18a2c108", "vmov mcd, bmlh3"},
    {"18c2e208", "vmov mcd, x11"},
    {"08918fc1", "vmac dm1, dm4, x7, qx3, r24"},
    {"08294d22", "vmac dm2, dm2, x6, qy1, r4"},
    {"08c17659", "vmac dm1, dm3, x11, x6, r11"},
    {"08c922f3", "vmac dm3, dm1, x1, y3, r30"},
    {"08996ec8", "vmac dm0, dm3, y3, qx1, r25"},
    {"0835759c", "vmac dm4, dm3, y5, qy1, r19"},
    {"08796544", "vmac dm4, dm3, y1, x11, r8"},
    {"0815290a", "vmac dm2, dm1, y2, y4, r1"},
    {"48215753", "vmac.f dm3, dm2, x11, x9, r10"},
    {"440200070000", "movxm dj3, #1"},
    {"44fe3ff5ff7f", "movxm r10, #0x7fffffff"},
    {"440040010080", "movxm srf2bflags, #-2147483648"},
    {"4402c0090000", "movxm s2, #1"},
    {"4402e00a0000", "movxm lc, #1"},
    {"4400e0010000", "movxm ls, #0"},
    {"4400e0090000", "movxm sp, #0"},
    {"4400e00e0080", "movxm lr, #-2147483648"},
    {"4400600f0000", "movxm crrnd, #0"},
    {"44fefff4ff7f", "movxm crsat, #0x7fffffff"},
    {"44fefff8ff7f", "movxm crsrsmode, #0x7fffffff"},
    {"44fefffcff7f", "movxm crupsmode, #0x7fffffff"},
    {"4402e0020000", "movxm crunpacksize, #1"},
    {"4400600a0000", "movxm vaddsign1, #0"},
    {"44fedffeff7f", "movxm p7, #0x7fffffff"},
    {"9891d109", "st.2d r12, [p1], d6"},
    {"9809520c", "st.2d eh8, [p4], d2"},
    {"98a9f20b", "st.2d el10, [p3], d7"},
    {"98e1520c", "st.2d dc5, [p4], d2"},
    {"9899920e", "st.2d p5, [p6], d4"},
    {"9839d009", "st.2d lr, [p1], d6"},
    {"181b3308", "st.2d q3, [p0], d1"},
    {"1857f307", "st.2d.s16 r26, [p7], d7"},
    {"1847d104", "st.2d.s8 r10, [p4], d6"},
    {"98a15b0a", "st.3d dn7, [p2], d2"},
    {"d8e9451b", "vshuffle bmhl1, x8, x11, r26"},
    {"d873951b", "vshuffle ex7, ex2, ex10, r28"},
    {"780ccc1d", "vshuffle x11, x9, x8, r3"},
    {"58301a1a", "vmax_lt.16 x4, r16, x3, x4, vaddsign0"},
    {"58920c1b", "vmax_lt.32 x6, r16, x1, x9, vaddsign1"},
    {"58509d1d", "vmax_lt.8 x11, r17:r16, x3, x10, vaddsign0"},
    {"f8ec3a18", "vmax_lt.bf16 x0, r16, x7, x5"},
};

TEST(Published, InstructionsOfLlvmAie) {
  for (auto [hex, text] : kLlvmAie) {
    std::vector<uint8_t> code = assemble(text).code;
    EXPECT_EQ(toHex(code), hex) << text;
    EXPECT_EQ(toString(decode(code).value().bundle), text);
  }
}

// From ROCm/hrx-system, loom/py/loom/target/arch/amd/xdna/aie2p/core_encoding_data.py.
TEST(Published, AFunctionOfHrx) {
  AssembledProgram program = assemble(R"(
    vlda x0, [p0, #0]; vldb x2, [p1, #0]
    nop
    nop
    nop
    nop
    ret lr
    nop
    vadd.32 x0, x2, x0
    nop
    vst x0, [p2, #0]
    nop)");
  EXPECT_EQ(toHex(program.code),
            "3c68097283000000000000000000180028100000782d101800001813040a0000");
}

} // namespace
} // namespace deploy::xdna::isa
