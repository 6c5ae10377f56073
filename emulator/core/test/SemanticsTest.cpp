// What instructions compute, on values that a reader can check.
#include "emulator/core/test/Harness.h"
#include "xdna/numbers/Bf16.h"
#include "xdna/numbers/Bfp16.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>

namespace deploy::emulator::test {
namespace {

using testing::Each;
using testing::ElementsAre;

template <typename T>
std::vector<T> iota(size_t count, int first = 0) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), static_cast<T>(first));
  return values;
}

template <typename T>
std::vector<T> randomValues(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<T> values(count);
  std::ranges::generate(values, [&] { return static_cast<T>(random()); });
  return values;
}

std::vector<uint16_t> bf16s(const std::vector<float> &values) {
  std::vector<uint16_t> bits(values.size());
  std::ranges::transform(values, bits.begin(), [](float value) { return xdna::toBf16(value); });
  return bits;
}

template <typename T>
std::vector<T> lanesOf(const Registers &before, std::string_view lines, const std::string &result,
                       size_t count) {
  return before.run(spaced(lines), {result}).get<T>(result, count);
}

TEST(Scalar, Arithmetic) {
  const Registers registers = Registers().set("r0", 100).set("r1", -7).set("r2", 3).set("r3", -2);
  for (const auto &[lines, expected] : std::initializer_list<std::pair<const char *, int>>{
           {"sub r0, r1, r2", -10},
           {"mac r0, r0, r1, r2", 79},
           {"msc r0, r0, r1, r2", 121},
           {"xor r0, r1, r2", -6},
           {"lt r0, r1, r2", 1},
           {"ltu r0, r1, r2", 0},
           {"lshl r0, r1, r2", -56},
           {"ashl r0, r1, r3", -2},
           {"lshl r0, r1, r3", 0x3FFFFFFE},
           {"abs r0, r1", 7},
           {"clz r0, r2", 30},
           {"extend.u8 r0, r1", 249},
           {"sel.eqz r0, r1, r2, r27", -7},
           {"sel.nez r0, r1, r2, r27", 3},
           {"add r4, r1, r1\nadc r0, r2, r2", 7},
           {"sub r4, r2, r1\nsbc r0, r0, r2", 96},
           {"mov m0, r1\nmov r0, m0", 0xFFFF9},
           {"mov s2, #1\nmov r0, r2.fx2flt, s2", std::bit_cast<int>(1.5F)},
           {"mov s3, #3\nsqrt r0.flt2fx, s3, r0.fx2flt, s2", 80},
           {"inv r0, r3.fx2flt, s2", std::bit_cast<int>(-0.5F)},
           {"st r0, [p0, #0]\nst.s8 r1, [p0, #1]\nlda.s16 r0, [p0, #0]", -7 * 256 + 100},
           {"st r1, [p0, #0]\nlda.u16 r0, [p0, #2]", 0xFFFF},
       })
    EXPECT_EQ(lanesOf<int>(registers, lines, "r0", 1)[0], expected) << lines;
}

TEST(Addressing, WalksInTwoAndThreeDimensions) {
  const auto visited = [](const std::string &walk) {
    LoneCore core(programOf(spaced(R"(mov m0, #100
        mov dn0, #1
        mov dj0, #4
        mov dn4, #2
        mov dj4, #-16
        movxm p0, #0x70100)") +
                            repeat(8, walk + " r0, [p0], d0\n" + repeat(6) + "st r0, [p1], #4")));
    std::vector<int> offsets = iota<int>(256, -64);
    for (int &offset : offsets)
      offset *= 4;
    core.write(0, offsets);
    core.run();
    return core.read<int>(0x4000, 8);
  };
  EXPECT_THAT(visited("lda.2d"), ElementsAre(0, 4, 104, 108, 208, 212, 312, 316));
  EXPECT_THAT(visited("lda.3d"), ElementsAre(0, 4, -12, -8, -24, -20, 80, 84));
}

TEST(Fifo, CarriesBlocksBetweenUnalignedAddresses) {
  const std::string block = R"(vlda.fill.512 [p0, lf0, r24]
      vlda.pop.576 ex0, [p0, lf0, r24]
      vst.push.576 ex0, [p2, sf, r26]
      vst.flush.512 [p2, sf, r26])";
  LoneCore core(programOf("movxm p0, #0x70008\nmovxm p2, #0x78028\n" + repeat(11, spaced(block))));
  const Bytes data = randomValues<uint8_t>(11 * 72, 1);
  core.write(8, data);
  core.run();
  EXPECT_EQ(core.read<uint8_t>(0x8028, data.size()), data);
  EXPECT_TRUE(core.memory().firstUndefined(0x8027, 1));
  EXPECT_TRUE(core.memory().firstUndefined(0x8028 + data.size(), 1));
}

TEST(Fifo, ASeekCountsFromWhatWasPopped) {
  LoneCore core(programOf(spaced(R"(movxm p0, #0x70003
      mov m0, #10
      vldb.fill.512 [p0, lf0, r24]
      vldb.pop.512 x0, [p0, lf0, r24, m0]
      vldb.fill.512 [p0, lf0, r24]
      vldb.pop.512 x1, [p0, lf0, r24]
      vst x0, [p1], #64
      vst x1, [p1], #64)")));
  core.write(0, iota<uint8_t>(256));
  core.run();
  EXPECT_EQ(core.read<uint8_t>(0x4000, 64), iota<uint8_t>(64, 3));
  EXPECT_EQ(core.read<uint8_t>(0x4040, 64), iota<uint8_t>(64, 77));
}

TEST(Lanewise, ValuesAndFlags) {
  const Registers registers = Registers()
                                  .set<int16_t>("x0", {1, -5, 7, 0})
                                  .set<int16_t>("x1", {3, 2, 7, -1})
                                  .set("r16", 0b0110);
  for (const auto &[line, lanes, flags] :
       std::initializer_list<std::tuple<const char *, std::vector<int16_t>, int>>{
           {"vsub.16 x2, x0, x1", {-2, -7, 0, 1}, 0b0110},
           {"vsel.16 x2, x0, x1, r16", {1, 2, 7, 0}, 0b0110},
           {"vaddsub.16 x2, x0, x1, r16", {4, -7, 0, -1}, 0b0110},
           {"vband x2, x0, x1", {1, 2, 7, 0}, 0b0110},
           {"vmax_lt.16 x2, r16, x0, x1, vaddsign1", {3, 2, 7, 0}, 0b0011},
           {"vmax_lt.16 x2, r16, x0, x1, vaddsign0", {3, -5, 7, -1}, 0b1001},
           {"vmin_ge.16 x2, r16, x0, x1, vaddsign1", {1, -5, 7, -1}, 0b1100},
           {"vmaxdiff_lt.16 x2, r16, x0, x1, vaddsign1", {0, 0, 0, 1}, 0b0011},
           {"vabs_gtz.16 x2, r16, x0, vaddsign1", {1, 5, 7, 0}, 0b0101},
           {"vneg_gtz.16 x2, r16, x0", {-1, 5, -7, 0}, 0b0101},
           {"vbneg_ltz.s16 x2, r16, x0", {-2, 4, -8, -1}, 0b0010},
           {"veqz.16 r16, x0", {0, 0, 0, 0}, 0b1000},
           {"vge.16 r16, x0, x1, vaddsign1", {0, 0, 0, 0}, 0b1100},
       }) {
    const Registers after = registers.run(line, {"x2", "r16"});
    EXPECT_EQ(after.get<int16_t>("x2", 4), lanes) << line;
    EXPECT_EQ(after.get("r16") & 0xF, flags) << line;
  }
  EXPECT_EQ(lanesOf<uint16_t>(Registers().set("x0", bf16s({-1, 2})).set("x1", bf16s({-3, 4})),
                              "vmax_lt.bf16 x0, r16, x0, x1", "x0", 2),
            bf16s({-1, 4}));
}

TEST(Permute, MovesLanes) {
  const Registers registers = Registers().set("y0", iota<uint16_t>(64)).set("r1", -2).set("r29", 2);
  for (const auto &[lines, lanes] :
       std::initializer_list<std::pair<const char *, std::vector<uint16_t>>>{
           {"mov r0, #60\nvshift x0, x0, x1, r0", {30, 31, 32, 33}},
           {"mov r0, #3\nvshuffle x0, x0, x1, r0", {1, 3, 5, 7}},
           {"mov r0, #18\nvshuffle x0, x0, x1, r0", {0, 32, 1, 33}},
           {"mov r0, #38\nvshuffle x0, x0, x1, r0", {1, 0, 3, 2}},
           {"mov r0, #53\nvshuffle x0, x0, x1, r0", {4, 12, 20, 28}},
           {"mov r0, #54\nvshuffle x0, x0, x1, r0", {30, 31, 28, 29}},
           {"vextbcst.32 x0, x1, #1", {34, 35, 34, 35}},
           {"vinsert.16 x0, x0, r29, r1", {0, 1, 0xFFFE, 3}},
           {"vinsert.16 x0, x0, #0, r1", {0xFFFE, 1, 2, 3}},
           {"vpush.lo.16 x0, r1, x0", {0xFFFE, 0, 1, 2}},
           {"vpush.hi.32 x0, x0, r1", {2, 3, 4, 5}},
           {"vbcst.8 x0, r1\nvextract.8 r0, x0, #9, vaddsign0\nvbcst.32 x0, r0", {254, 0, 254, 0}},
       })
    EXPECT_EQ(lanesOf<uint16_t>(registers, lines, "x0", 4), lanes) << lines;
}

TEST(Convert, ShiftsRoundsAndSaturates) {
  Registers registers = Registers().set<int>("dm0", {5, 7, -5, 1000, -1000}).set("s0", 1);
  const auto narrow = [&](int sign) {
    return lanesOf<int8_t>(registers, std::format("vsrs.4x x0, dm0, s0, srssign{}", sign), "x0", 5);
  };
  EXPECT_THAT(narrow(1), ElementsAre(2, 3, -3, -12, 12));
  registers.set("crrnd", 12).set("crsat", 1);
  EXPECT_THAT(narrow(1), ElementsAre(2, 4, -2, 127, -128));
  EXPECT_THAT(narrow(0), ElementsAre(2, 4, 0, -1, 0));
  registers.set("crsat", 3);
  EXPECT_THAT(narrow(1), ElementsAre(2, 4, -2, 127, -127));
  registers.set("crsrsmode", 1).set<int64_t>("dm0", {-(int64_t{1} << 40), 6});
  EXPECT_THAT(lanesOf<int>(registers, "vsrs.2x x0, cml0, s0, srssign1", "x0", 2),
              ElementsAre(-INT32_MAX, 3));
}

TEST(Convert, WidensAndPacks) {
  Registers registers = Registers().set<int8_t>("x0", {-1, 0x72, 3, 0}).set("s0", 4);
  EXPECT_THAT(lanesOf<int>(registers, "vups.4x dm0, x0, s0, upssign1", "dm0", 2),
              ElementsAre(-16, 0x720));
  EXPECT_THAT(lanesOf<int>(registers, "vst x0, [p0, #0]\nvlda.ups.2x cml0, s0, upssign0, [p0, #0]",
                           "cml0", 2),
              ElementsAre(0x72FF0, 0x30));
  EXPECT_THAT(lanesOf<int8_t>(registers, "vunpack x0, wl0, unpacksign1", "x0", 4),
              ElementsAre(-1, -1, 2, 7));
  registers.set("crunpacksize", 1).set("crpacksize", 1).set("crsat", 1);
  EXPECT_THAT(lanesOf<int16_t>(registers, "vunpack x0, wl0, unpacksign0", "x0", 2),
              ElementsAre(255, 0x72));
  EXPECT_THAT(lanesOf<int8_t>(registers, "vpack wl0, x0, packsign1", "x0", 2), ElementsAre(127, 3));
}

TEST(Convert, Floats) {
  const Registers registers = Registers().set("x0", bf16s({1.25, -1.25, 1e30F})).set("s0", 1);
  EXPECT_THAT(lanesOf<int>(registers, "vfloor.s32.bf16 x0, wl0, s0", "x0", 3),
              ElementsAre(2, -3, INT32_MAX));
  EXPECT_THAT(lanesOf<float>(registers, "vconv.fp32.bf16 cml0, x0", "cml0", 2),
              ElementsAre(1.25, -1.25));
  EXPECT_THAT(lanesOf<uint16_t>(Registers().set<float>("cml0", {1.007F, -1.001F}),
                                "vconv.bf16.fp32 x0, cml0", "x0", 2),
              ElementsAre(0x3F80, 0xBF81))
      << "a core starts by rounding down";
}

template <typename A, typename B, typename C>
void checkIntegerMode(int config, int m, int k, int n) {
  const std::vector<A> a = randomValues<A>(64 / sizeof(A), 1);
  const std::vector<B> b = randomValues<B>(64 / sizeof(B), 2);
  std::vector<C> c = randomValues<C>(m * n, 3);
  config |= int{std::is_signed_v<A>} << 9 | int{std::is_signed_v<B>} << 8;
  const Registers before = Registers().set("x0", a).set("x1", b).set("dm0", c).set("r0", config);
  for (int lane = 0; lane < m * n; ++lane) {
    if (k == 0)
      c[lane] -= C(a[lane]) * C(b[lane]);
    for (int i = 0; i < k; ++i)
      c[lane] -= C(a[lane / n * k + i]) * C(b[i * n + lane % n]);
  }
  EXPECT_EQ(lanesOf<C>(before, "vmsc dm0, dm0, x0, x1, r0", "dm0", c.size()), c) << config;
}

TEST(Multiply, IntegerModes) {
  checkIntegerMode<int8_t, int8_t, uint32_t>(8, 8, 8, 8);
  checkIntegerMode<uint8_t, int8_t, uint32_t>(8, 8, 8, 8);
  checkIntegerMode<int8_t, uint8_t, uint32_t>(8, 8, 8, 8);
  checkIntegerMode<int8_t, uint8_t, uint32_t>(40, 64, 0, 1);
  checkIntegerMode<int16_t, int8_t, uint32_t>(16, 8, 4, 8);
  checkIntegerMode<uint16_t, int16_t, uint32_t>(24, 8, 2, 8);
  checkIntegerMode<int32_t, int16_t, uint64_t>(2, 4, 2, 8);
  checkIntegerMode<int16_t, uint8_t, uint64_t>(18, 4, 8, 8);
  checkIntegerMode<int16_t, int16_t, uint64_t>(26, 4, 4, 8);
  checkIntegerMode<int16_t, uint16_t, uint64_t>(90, 32, 0, 1);
}

TEST(Multiply, FloatSumsAndTheirFlags) {
  const Registers registers = Registers()
                                  .set("y0", bf16s(std::vector<float>(64, 3)))
                                  .set("dm0", std::vector<float>(64, 100))
                                  .set("dm1", std::vector<float>(64, 0.5));
  for (const auto &[line, config, expected] :
       std::initializer_list<std::tuple<const char *, int, float>>{
           {"vmul.f dm0, y0, y0, r0", 60, 9},
           {"vnegmul.f dm0, y0, y0, r0", 60, -9},
           {"vmsc.f dm0, dm0, y0, y0, r0", 60, 91},
           {"vmac.f dm0, dm0, y0, y0, r0", 60 | 1, 9},
           {"vmac.f dm0, dm0, y0, y0, r0", 60 | 1 << 12, -91},
           {"vaddmac.f dm0, dm0, dm1, y0, y0, r0", 60, 109.5},
           {"vsub.f dm0, dm0, dm1, r0", 60, 99.5},
           {"vadd.f dm0, dm0, dm1, r0", 60 | 1 << 13, 99.5},
           {"vneg.f dm0, dm1, r0", 60, -0.5},
       })
    EXPECT_THAT(lanesOf<float>(Registers(registers).set("r0", config), line, "dm0", 64),
                Each(expected))
        << line;
}

TEST(Multiply, Bfp16IsExactOnTheConvertedValues) {
  std::mt19937 random(1);
  std::vector<float> a(64);
  std::vector<float> b(64);
  for (std::vector<float> *values : {&a, &b})
    for (float &value : *values)
      value = std::ldexp(std::normal_distribution<float>()(random), int(random() % 6));
  const auto products =
      lanesOf<float>(Registers().set("dm0", a).set("dm1", b).set("r0", 780).set("crrnd", 12), R"(
      vconv.bfp16ebs8.fp32 ex0, dm0
      vst.push.576.conv.bfp16ebs8.fp32 dm1, [p2, sf, r26]
      vst.flush.512.conv [p2, sf, r26]
      movxm p1, #0x78000
      vldb.fill.512 [p1, lf1, r25]
      vldb.pop.576 ex1, [p1, lf1, r25]
      vmul.f dm2, ex0, ex1, r0)",
                     "dm2", 64);
  for (size_t lane = 0; lane < 64; ++lane) {
    const xdna::Bfp16Group row = xdna::toBfp16(std::span(a).subspan(lane / 8 * 8).first<8>());
    const xdna::Bfp16Group column = xdna::toBfp16(std::span(b).subspan(lane % 8 * 8).first<8>());
    double sum = 0;
    for (int k = 0; k < 8; ++k)
      sum += row.value(k) * column.value(k);
    EXPECT_EQ(products[lane], sum) << lane;
  }
}

} // namespace
} // namespace deploy::emulator::test
