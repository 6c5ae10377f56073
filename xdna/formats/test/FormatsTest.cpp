// Round trips, damaged files, and agreement with the files that aiecc writes.
#include "support/File.h"
#include "xdna/array/Descriptor.h"
#include "xdna/formats/Bytes.h"
#include "xdna/formats/InstructionStream.h"
#include "xdna/formats/Pdi.h"
#include "xdna/formats/Xclbin.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace deploy::xdna {
namespace {

using Bytes = std::vector<uint8_t>;

Cdo sampleCdo() {
  return {{Write{0x21F000, 2}, BlockWrite{0x220000, std::vector<uint32_t>(300, 7)},
           MaskWrite{0x232000, 1, 3}, BlockWrite{0x21D000, {1, 2, 3}}}};
}

InstructionStream sampleStream() {
  return {{BlockWrite{0x201D020, encode(TileKind::Shim, Descriptor{.lengthWords = 64})},
           AddressPatch{0x201D024, 2, 0x100}, MaskWrite{0x201D208, 0xF00, 0x1F00},
           Write{0x201D20C, 0x80030001}, MaskPoll{0x1A0660, 0, kStatusBusyMask},
           WaitToken{shimTile(1), s2mm(1)}, LoadPdi{1}}};
}

/// Every truncation is refused, and no damaged byte does worse than an InputError.
template <typename Read>
void expectSurvivesDamage(const Bytes &good, Read read) {
  for (size_t size = 0; size < good.size(); ++size)
    EXPECT_THROW(read(Bytes(good.data(), good.data() + size)), InputError) << size << " bytes";
  size_t refused = 0;
  for (size_t at = 0; at < good.size(); ++at) {
    Bytes damaged = good;
    damaged[at] = ~damaged[at];
    try {
      read(damaged);
    } catch (const InputError &) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

TEST(Formats, RoundTrip) {
  EXPECT_EQ(readConfiguration(writeXclbin(sampleCdo())), sampleCdo());
  EXPECT_EQ(readConfiguration(writePdi(writeCdo(sampleCdo()))), sampleCdo());
  EXPECT_EQ(readInstructionStream(writeInstructionStream(sampleStream())), sampleStream());
}

TEST(Formats, UuidFollowsTheContent) {
  EXPECT_EQ(writeXclbin(sampleCdo()), writeXclbin(sampleCdo()));
  EXPECT_NE(readXclbin(writeXclbin(sampleCdo())).uuid, readXclbin(writeXclbin(Cdo{})).uuid);
}

TEST(Formats, DamagedFilesAreInputErrors) {
  expectSurvivesDamage(writeXclbin(sampleCdo()), readConfiguration);
  expectSurvivesDamage(writeCdo(sampleCdo()), readCdo);
  expectSurvivesDamage(writeInstructionStream(sampleStream()),
                       [](const Bytes &bytes) { return toString(readInstructionStream(bytes)); });
}

TEST(Formats, StreamForXdna1IsRefusedByName) {
  Bytes bytes = writeInstructionStream({});
  bytes[2] = 3;
  EXPECT_THAT([&] { readInstructionStream(bytes); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("XDNA1")));
}

TEST(Formats, PrintsAStream) {
  EXPECT_EQ(toString(sampleStream()), R"(     0 write shim (1,0) descriptor 1: 64 words at 0x0
     1 patch shim (1,0) descriptor 1 word 1: buffer 2 + 0x100
     2 write shim (1,0) S2MM 1 control: 0xf00 under 0x1f00
     3 push shim (1,0) S2MM 1 queue: descriptor 1, 4 runs, token
     4 poll memory tile (0,1) S2MM 0 status for 0x0 under 0x78003c
     5 wait for a token from shim (1,0) S2MM 1
     6 load PDI 1
)");
}

class PublicFiles : public testing::Test {
protected:
  void SetUp() override {
    const char *root = std::getenv("XDNA_BINARIES");
    if (!root || !*root)
      GTEST_SKIP() << "XDNA_BINARIES is not set, so the public binaries are skipped";
    folder = root;
  }

  std::vector<std::filesystem::path> filesEndingIn(std::string_view suffix) const {
    std::vector<std::filesystem::path> paths;
    for (const auto &entry : std::filesystem::recursive_directory_iterator(folder))
      if (entry.path().string().ends_with(suffix))
        paths.push_back(entry.path());
    EXPECT_FALSE(paths.empty());
    return paths;
  }

  std::filesystem::path folder;
};

/// An xclbin's sections, by kind, with the PDI's random UUID cleared.
std::vector<std::pair<uint32_t, Bytes>> sectionsOf(const Bytes &xclbin, bool withXml) {
  constexpr uint32_t kXmlSection = 2;
  constexpr uint32_t kPartitionSection = 32;
  const ByteReader file(xclbin, "xclbin");
  std::vector<std::pair<uint32_t, Bytes>> sections;
  for (uint64_t i = 0; i < file.get(0x1C0); ++i) {
    const uint64_t header = 0x1C8 + 40 * i;
    const auto bytes = file.slice(file.get(header + 24), file.get(header + 32));
    auto &[kind, copy] = sections.emplace_back(file.get(header), Bytes(bytes.begin(), bytes.end()));
    if (kind == kXmlSection && !withXml)
      copy.clear();
    if (kind == kPartitionSection)
      std::fill_n(copy.begin() + ByteReader(bytes, "partition").get(124), 16, 0);
  }
  return sections;
}

TEST_F(PublicFiles, StreamsAreRewrittenByteForByte) {
  for (const auto &path : filesEndingIn("insts.bin")) {
    const Bytes bytes = readFile(path);
    EXPECT_TRUE(writeInstructionStream(readInstructionStream(bytes)) == bytes) << path;
  }
}

TEST_F(PublicFiles, XclbinSectionsAreRewrittenByteForByte) {
  for (const auto &path : filesEndingIn(".xclbin")) {
    const Bytes bytes = readFile(path);
    // We write only xclbins for the whole array.
    if (readXclbin(bytes).columns != kColumns)
      continue;
    const Bytes ours = writeXclbin(readXclbin(bytes).pdi);
    // Other versions of xclbinutil spell the kernel's XML differently.
    const bool sameVersion =
        ByteReader(ours, "ours").get(0x148) == ByteReader(bytes, "theirs").get(0x148);
    EXPECT_TRUE(sectionsOf(ours, sameVersion) == sectionsOf(bytes, sameVersion)) << path;
  }
}

TEST_F(PublicFiles, PdisAreRewrittenByteForByteAroundTheirCdo) {
  for (const auto &path : filesEndingIn(".pdi")) {
    const Bytes bytes = readFile(path);
    EXPECT_TRUE(writePdi(readPdi(bytes)) == bytes) << path;
    const Cdo cdo = readConfiguration(bytes);
    EXPECT_TRUE(readCdo(writeCdo(cdo)) == cdo) << path;
  }
}

} // namespace
} // namespace deploy::xdna
