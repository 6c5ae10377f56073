// How operations are named, and how the report sorts them.
#include "emulator/evidence/Report.h"
#include "xdna/array/Switch.h"
#include "xdna/isa/Assembly.h"

#include <gmock/gmock.h>

#include <cstring>

namespace deploy::emulator {
namespace {

using namespace xdna;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Uses, NameTheRegisterAndTheCondition) {
  const uint32_t descriptor = arrayAddress(memoryTile(3), descriptorOffset(TileKind::Memory, 5));
  const uint32_t status = arrayAddress(shimTile(1), channelStatusOffset(TileKind::Shim, mm2s(0)));
  const InstructionStream stream = {{BlockWrite{descriptor, std::vector<uint32_t>(8)},
                                     BlockWrite{descriptor, std::vector<uint32_t>(7)},
                                     MaskPoll{status, 0, kStatusBusyMask},
                                     MaskPoll{status, 0, kStatusQueueFull}}};
  EXPECT_THAT(operationsOf(stream),
              ElementsAre("stream: block write to memory tile descriptor",
                          "stream: block write to part of a memory tile descriptor",
                          "stream: poll of shim channel status, until it is idle",
                          "stream: poll of shim channel status, until its queue has room"));
}

TEST(Uses, NameACircuitByItsEnds) {
  Cdo configuration;
  configuration.add(circuitConnection(coreTile(2, 1), {PortKind::West, 1}, {PortKind::Dma, 0}));
  EXPECT_THAT(operationsOf(configuration),
              ElementsAre("configuration: core tile circuit from west to DMA",
                          "configuration: write to core tile switch slave"));
}

TEST(Uses, IncludeCodeThatAStreamLoadsAndThatNeverRuns) {
  const std::vector<uint8_t> code = isa::assemble("done\nvclr dm0\n.p2align 4").code;
  BlockWrite load = {arrayAddress(coreTile(0, 0), kProgramMemoryOffset)};
  load.words.resize(code.size() / kWordBytes);
  std::memcpy(load.words.data(), code.data(), code.size());
  EXPECT_THAT(instructionsOf(InstructionStream{{load}}),
              ElementsAre("instruction: done", "instruction: vclr dm"));
}

TEST(UseTable, SurvivesItsText) {
  EXPECT_EQ(toText(parseUseTable(kPublicUsesText)), kPublicUsesText);
}

TEST(Report, PutsWhatHasNoSourceFirstAndWhatIsExercisedLast) {
  const Uses uses = {"core tile processor bus: write", "instruction: inv r, r", "something new"};
  EXPECT_THAT(usesWithoutEvidence(uses), ElementsAre("something new"));
  const std::string report = describeEvidence(uses);
  EXPECT_THAT(report, HasSubstr("exercises 1, 1 rest on documents alone, and 1 have no source"));
  EXPECT_THAT(report, ContainsRegex("something new.*dynamic_dma_use_lock.*processor bus: write.*"
                                    "inv r, r. . air_reciprocal_f32, triton_div_f32"));
}

} // namespace
} // namespace deploy::emulator
