// Seeded random programs, against the block builder and against crashes.
#include "emulator/core/test/Harness.h"
#include "xdna/isa/Assembly.h"
#include "xdna/isa/Encoding.h"
#include "xdna/isa/Timing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace deploy::emulator::test {
namespace {

namespace isa = xdna::isa;

/// Each ? stands for 0, 1 or 2, so that most instructions depend on one shortly before them.
constexpr auto kPatterns = std::to_array<std::string_view>({
    "add r?, r?, r?",
    "mac r1, r1, r?, r?",
    "mov r?, r?",
    "lda r?, [p3, #4]",
    "st r?, [p3, #4]",
    "st.s8 r?, [p3, #5]",
    "vlda x?, [p0], #64",
    "vldb wh?, [p3, #32]",
    "vlda.conv.fp32.bf16 cml?, [p0], #64",
    "vldb.fill.512 [p1, lf1, r25]",
    "vldb.pop.512 x?, [p1, lf1, r25]",
    "vst x?, [p3, #0]",
    "vst bmll?, [p2], #64",
    "vst.srs.4x dm?, s0, srssign1, [p2], #64",
    "vmov wl?, wh?",
    "vmov bmlh?, x?",
    "vbcst.16 x?, r?",
    "vextract.32 r?, x?, #9, vaddsign0",
    "vshuffle x?, x?, x?, r10",
    "vmax_lt.16 x?, r16, x?, x?, vaddsign1",
    "vsel.16 x?, x?, x?, r16",
    "vups.4x dm?, x?, s0, upssign1",
    "vconv.bf16.fp32 x?, cml?",
    "vconv.bfp16ebs8.fp32 ex?, dm?",
    "vmac dm?, dm?, x?, x?, r8",
    "vadd dm?, dm?, dm?, r8",
    "vmac.f dm?, dm?, ex?, ex?, r9",
    "jnz r14, #0", // Never taken, but it ends a block.
});

isa::Instruction randomInstruction(std::mt19937 &random) {
  std::string text(kPatterns[random() % kPatterns.size()]);
  for (char &character : text)
    if (character == '?')
      character = static_cast<char>('0' + random() % 3);
  return isa::parseInstruction(text);
}

bool mayFollow(const isa::Instruction &first, const isa::Instruction &second, int distance) {
  const isa::Reservation firstPorts = isa::reservationOf(first);
  const isa::Reservation secondPorts = isa::reservationOf(second);
  for (int i = 0; i + distance < isa::kPipelineCycles; ++i)
    if (firstPorts[i + distance].conflicts(secondPorts[i]) != 0)
      return false;
  return distance >= isa::registerDistance(first, second).value_or(0) &&
         distance >= isa::memoryDistance(*first.form, *second.form).value_or(0) &&
         (second.form->delaySlots() == 0 || distance > first.form->delaySlots() ||
          first.form->delaySlots() == 0);
}

/// Issues the instructions in order, each as early as the rules allow.
std::string packTightly(const std::vector<isa::Instruction> &instructions) {
  std::vector<isa::Bundle> bundles(1);
  for (const isa::Instruction &next : instructions) {
    const auto fits = [&] {
      for (int distance = 0; distance < std::min<int>(std::ssize(bundles), 16); ++distance)
        for (const isa::Instruction &earlier : bundles.rbegin()[distance].instructions)
          if (!mayFollow(earlier, next, distance))
            return false;
      return true;
    };
    while (!fits())
      bundles.emplace_back();
    bundles.back().instructions.push_back(next);
  }
  std::string text;
  for (const isa::Bundle &bundle : bundles)
    text += isa::toString(bundle) + "\n";
  return text;
}

/// The memory after the body has run, with -1 for each undefined byte.
std::vector<int> memoryAfter(const std::string &body, unsigned seed) {
  std::string dump = "nop\n";
  for (int i = 0; i < 3; ++i)
    dump += std::format("vst x{0}, [p2], #64\nvst bmll{0}, [p2], #64\nvst bmlh{0}, [p2], #64\n"
                        "st r{0}, [p2, #0]\npadds [p2], #64\n",
                        i);
  LoneCore core(programOf("movx r8, #776; mov r9, #780\nmovx r10, #18\n" + body + spaced(dump)));
  // Every other program finds a few holes in its inputs.
  std::mt19937 random(seed);
  for (uint32_t address = 0; address < DataMemory::kBytes; address += 4)
    if (seed % 2 == 0 || random() % 100 != 0)
      core.write(address, std::array{static_cast<uint32_t>(random())});
  core.run();

  std::vector<int> bytes;
  for (uint32_t address = 0x8000; address < 0xC040; ++address)
    bytes.push_back(core.memory().firstUndefined(address, 1) ? -1 : core.memory().data()[address]);
  return bytes;
}

TEST(RandomProgram, ATightScheduleMeansWhatItsInstructionsMeanOneByOne) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    std::vector<isa::Instruction> instructions(300);
    std::string lines;
    for (isa::Instruction &instruction : instructions) {
      instruction = randomInstruction(random);
      lines += isa::toString(instruction) + "\n";
    }
    ASSERT_TRUE(memoryAfter(packTightly(instructions), seed) == memoryAfter(spaced(lines), seed))
        << "seed " << seed;
  }
}

TEST(RandomProgram, AnyBytesEndInAFaultOrHalt) {
  std::mt19937 random(1);
  int faults = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    // Pointers into the memory, and then random bundles. Most are valid and hold one instruction.
    Bytes code = programOf("");
    code.resize(0x20);
    while (code.size() < 0x80) {
      Bytes bytes(isa::kMaxBundleBytes);
      std::ranges::generate(bytes, random);
      bytes[0] = trial % 50 == 0 ? bytes[0] : (bytes[0] & 0xF0) | 8;
      if (isa::decode(bytes) || trial % 50 == 0)
        code.insert(code.end(), bytes.begin(), bytes.begin() + isa::bundleBytes(bytes[0]));
      code.insert(code.end(), random() % 2 * 16, 0);
    }
    std::ranges::copy(isa::assemble("done").code, std::back_inserter(code));
    LoneCore core(code);
    faults += faultOf(core).empty() ? 0 : 1;
  }
  EXPECT_GT(faults, 0);
  EXPECT_LT(faults, 1000);
}

} // namespace
} // namespace deploy::emulator::test
