// The assembler's language and messages, and the decoder on bad bytes.
#include "xdna/isa/Assembly.h"
#include "support/Error.h"
#include "xdna/isa/Encoding.h"

#include <gmock/gmock.h>

#include <random>

namespace deploy::xdna::isa {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string errorOf(std::string_view source) {
  try {
    assemble(source);
  } catch (const InputError &error) {
    return error.what();
  }
  return "no error";
}

TEST(Assembler, ResolvesLabelsAndExpressions) {
  AssembledProgram program = assemble(R"(
    .globl start
  start: jz r0, #.Lend  // Forwards.
    movxm r1, #-576 / 8 * (2 + 1) - 4
    .p2align 4
  .Lend:
    j #(start))");
  EXPECT_EQ(program.labels.at(".Lend"), 16U);
  EXPECT_EQ(disassemble(program.code), "0000  840100080000                      jz r0, #0x10\n"
                                       "0006  4448bef0ffff                      movxm r1, #-220\n"
                                       "000c  0000                              nop\n"
                                       "000e  0000                              nop\n"
                                       "0010  840000000000                      j #0\n");
}

TEST(Assembler, WrittenNopsKeepTheirSlots) {
  EXPECT_EQ(assemble("nopv; nopa; nopb; nops; nopxm").code.size(), 16U);
  EXPECT_EQ(assemble("nopa; add r0, r0, #1").code.size(), 6U);
  EXPECT_EQ(assemble("add r0, r0, #1").code.size(), 4U);
}

TEST(Assembler, SaysWhatIsWrong) {
  EXPECT_EQ(errorOf("nop\nfly r0"), "line 2: there is no instruction \"fly\"");
  EXPECT_THAT(errorOf("add r0, p0, r1"), HasSubstr("no form of add takes"));
  EXPECT_THAT(errorOf("vlda x0, [p0, #32]"), HasSubstr("multiple of 64 from -512 to 448, not 32"));
  EXPECT_THAT(errorOf("mac r0, r1, r2, r3"), HasSubstr("must be r0 here, not r1"));
  EXPECT_THAT(errorOf("vlda.fill.512 [p0, lf1, r24]"), HasSubstr("must be lf0 here, not lf1"));
  EXPECT_THAT(errorOf("eqz r0, r1; nez r2, r3"), HasSubstr("need the alu slot"));
  EXPECT_THAT(errorOf("j #0; mov r0, r1"), HasSubstr("needs both the alu and the mv slot"));
  EXPECT_THAT(errorOf("j #nowhere"), HasSubstr("no label \"nowhere\""));
  EXPECT_THAT(errorOf("a:\na:"), HasSubstr("defined twice"));
  EXPECT_THAT(errorOf(".p2align 40"), HasSubstr("from 0 to 14"));
  for (const char *bad : {"1/0", "(1", "4294967296", "65536*65536", "1x", "2 2"})
    EXPECT_THAT(errorOf(std::string("movxm r0, #") + bad), HasSubstr("not a 32-bit expression"));
}

TEST(Encoder, StretchesABundleToTheNextLengthThatHoldsIt) {
  Bundle bundle{{parseInstruction("vclr dm0")}};
  std::vector<int> lengths;
  for (int wanted = 2; wanted <= kMaxBundleBytes; wanted += 2) {
    lengths.push_back(chooseFormat(bundle, wanted).bytes);
    EXPECT_EQ(chooseFormat(Bundle(), wanted).bytes, wanted);
  }
  EXPECT_THAT(lengths, ElementsAre(4, 4, 8, 8, 10, 12, 14, 16));
}

TEST(Decoder, AcceptsOnlyWhatItWouldEncode) {
  std::mt19937 random(3);
  int accepted = 0;
  for (int round = 0; round < 20000; ++round) {
    std::vector<uint8_t> bytes(1 + random() % kMaxBundleBytes);
    for (uint8_t &byte : bytes)
      byte = static_cast<uint8_t>(random() % 2 == 0 ? random() : random() % 64);
    std::optional<DecodedBundle> decoded = decode(bytes);
    if (!decoded)
      continue;
    ++accepted;
    std::vector<uint8_t> again;
    encode(decoded->bundle, *decoded->format, again);
    bytes.resize(decoded->bytes());
    ASSERT_EQ(again, bytes) << toString(decoded->bundle);
  }
  EXPECT_GT(accepted, 100);
}

TEST(Decoder, FollowsJumpsPastStrayBytes) {
  std::string delay = "nop\nnop\nnop\nnop\nnop\n";
  std::vector<uint8_t> code = assemble("j #32\n" + delay + "nop\n.p2align 5\ndone").code;
  std::fill_n(code.begin() + 16, 16, 0xFF);
  std::vector<uint32_t> addresses;
  for (const auto &[address, bundle] : decodeReachable(code, std::array{0U}))
    addresses.push_back(address);
  EXPECT_THAT(addresses, ElementsAre(0, 6, 8, 10, 12, 14, 32));
}

} // namespace
} // namespace deploy::xdna::isa
