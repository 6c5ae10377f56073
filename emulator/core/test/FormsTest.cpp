// Properties that hold for every instruction form.
#include "emulator/core/test/Harness.h"
#include "xdna/isa/Assembly.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

namespace deploy::emulator::test {
namespace {

namespace isa = xdna::isa;

/// The form with the first register of each class, and immediates as near to 0 as they go.
isa::Instruction sampleOf(const isa::Form &form) {
  isa::Instruction instruction{&form};
  for (int i = 0; i < std::ssize(form.operands); ++i) {
    const isa::Operand &operand = form.operands[i];
    const isa::Register &r0 = isa::getRegister("r0");
    if (!operand.isRegister())
      instruction.values[i] =
          static_cast<int32_t>(std::clamp<int64_t>(0, operand.range.min, operand.range.max));
    else if (operand.follows < 0)
      instruction.values[i] =
          operand.registerClass->contains(r0.id) ? r0.id : operand.registerClass->members.front();
  }
  for (int i = 0; i < std::ssize(form.operands); ++i)
    if (form.operands[i].follows >= 0)
      instruction.values[i] = isa::impliedRegister(instruction, i);
  return instruction;
}

bool hasSemantics(const isa::Form &form) {
  const std::string fault = faultOf(spaced(isa::toString(sampleOf(form))));
  return fault.find("no semantics for \"") == std::string::npos;
}

TEST(Forms, OnlyTheDocumentedOnesAreRefused) {
  const auto isDocumented = testing::ContainsRegex(
      "scd|mcd|, ss$| ms,|cntr| q|, ey|544|640|704|ebs16|fillx|popx|vldb.4x|shfl|vshift.align|"
      "vshuffle ex|vexp2|vtanh|divs|^v(add)?(mul|negmul|mac|msc) .*, y");
  for (const isa::Form &form : isa::forms())
    if (!hasSemantics(form))
      EXPECT_THAT(form.name, isDocumented);
}

/// Random bits, in which the exponents of floats are often special and otherwise moderate.
Bytes randomContents(std::mt19937 &random) {
  constexpr auto kSpecial = std::to_array<uint16_t>({0, 0x8000, 1, 0x80, 0x7F7F, 0x7F80, 0xFFC1});
  std::vector<uint16_t> lanes(128);
  for (uint16_t &lane : lanes)
    lane = random() % 16 == 0  ? kSpecial[random() % kSpecial.size()]
           : random() % 4 == 0 ? random()
                               : (random() & 0x87FF) | 0x3800;
  return bytesOf(lanes);
}

/// A value for r0 that the form accepts.
int scalarFor(const isa::Form &form, std::mt19937 &random) {
  const auto pick = [&](std::vector<int> choices) { return choices[random() % choices.size()]; };
  if (form.slot != isa::Slot::Vec)
    return static_cast<int>(random() % (form.mnemonic.starts_with("vsh") ? 56 : 4));
  const int flags = static_cast<int>(random() & 0x3B01);
  if (!form.mnemonic.ends_with(".f"))
    return flags | pick({8, 8, 8, 40, 16, 24, 2, 18, 26, 90});
  return flags | (form.name.find("ex") == std::string::npos ? 60 : 12);
}

TEST(Forms, ThePortablePathGivesTheSameBits) {
  std::mt19937 random(1);
  for (const isa::Form &form : isa::forms()) {
    if (form.mnemonic[0] != 'v' || form.memory != isa::MemoryAccess::None || !hasSemantics(form))
      continue;
    for (int trial = 0; trial < (form.name.starts_with("vshuffle") ? 50 : 3); ++trial) {
      Registers before;
      before.set("r0", scalarFor(form, random)).set("r16", random()).set("s0", random() % 20);
      before.set("crrnd", random() % 2 ? random() % 4 : 8 + random() % 6);
      for (const char *name : {"crsat", "crsrsmode", "crupsmode", "crpacksize", "crunpacksize"})
        before.set(name, random() % 2);
      for (const char *name : {"y0", "y1", "e0", "e1", "dm0", "dm1"})
        before.set(name, randomContents(random));

      // Successive sources take successive registers where they can.
      isa::Instruction instruction = sampleOf(form);
      int nth = 0;
      for (int i = 0; i < form.explicitCount; ++i)
        if (const isa::Operand &operand = form.operands[i];
            operand.isRead() && instruction.reg(i).bits > 64)
          instruction.values[i] = operand.registerClass->members[nth++ % 2];
      const std::string line = isa::toString(instruction);

      const std::vector<std::string> results = {"y0", "e0", "dm0", "l0", "l8"};
      const Registers fast = before.run(spaced(line), results);
      setenv("DEPLOY_NO_AVX2", "1", 1);
      const Registers portable = before.run(spaced(line), results);
      unsetenv("DEPLOY_NO_AVX2");
      EXPECT_TRUE(fast == portable) << line;
    }
  }
}

} // namespace
} // namespace deploy::emulator::test
