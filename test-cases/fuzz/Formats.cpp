// The targets for a design and its stream: xclbin, PDI, CDO and instruction stream.
#include "emulator/Emulator.h"
#include "support/File.h"
#include "test-cases/fuzz/Target.h"
#include "xdna/formats/Bytes.h"
#include "xdna/formats/InstructionStream.h"
#include "xdna/formats/Pdi.h"
#include "xdna/formats/Xclbin.h"

#include <functional>

namespace deploy::fuzz {
namespace {

using namespace xdna;

constexpr double kTimeoutMicroseconds = 200;
constexpr size_t kBufferBytes = 1 << 16;

bool isEmulated(std::span<const uint8_t> file) {
  return std::hash<std::string_view>()(asText(file)) % emulatedShare == 0;
}

const Bytes &releasedDesign() {
  static const Bytes design = releasedFile("bundle/network.xclbin");
  return design;
}

/// The released configuration of each kind of tile in the first column, with short programs.
std::vector<Cdo> smallConfigurations() {
  constexpr size_t kMaxBlockWords = 64;
  std::vector<Cdo> byRow(3);
  for (CdoCommand command : readConfiguration(releasedDesign()).commands) {
    TileId tile = tileOf(std::visit([](const auto &write) { return write.address; }, command));
    if (auto *block = std::get_if<BlockWrite>(&command))
      block->words.resize(std::min(block->words.size(), kMaxBlockWords));
    bool startsCore = std::holds_alternative<MaskWrite>(command);
    if (tile.column == 0 && tile.row < std::ssize(byRow) && !startsCore)
      byRow[tile.row].commands.push_back(command);
  }
  byRow.push_back({{MaskWrite{0x232000, 0, 1}, BlockWrite{0x200000, std::vector<uint32_t>(300)}}});
  return byRow;
}

template <typename Write>
std::vector<Bytes> configurationsAs(Write write) {
  std::vector<Bytes> files;
  for (const Cdo &configuration : smallConfigurations())
    files.push_back(write(configuration));
  return files;
}

/// A header of `words` words, the last of which is its checksum, `skippedWords` after `marker`.
void repairHeader(std::span<uint8_t> file, std::string_view marker, size_t skippedWords,
                  size_t words) {
  size_t start = asText(file).find(marker);
  if (start == std::string_view::npos)
    return;
  start += skippedWords * kWordBytes;
  if (start + words * kWordBytes > file.size())
    return;
  uint32_t checksum = headerChecksum(ByteReader(file, "file").words(start, words - 1));
  std::memcpy(&file[start + (words - 1) * kWordBytes], &checksum, sizeof checksum);
}

/// Serves all three formats, since each holds the next.
void repairDesign(std::span<uint8_t> file) {
  using namespace std::literals;
  constexpr auto kPdiStart = "\xDD\0\0\0\x44\x33\x22\x11"sv;
  repairHeader(file, kPdiStart, 4, 32);  // The image header table.
  repairHeader(file, kPdiStart, 52, 32); // The partition header, where our writer puts it.
  repairHeader(file, "\4\0\0\0CDO"sv, 0, 5);
}

Cdo parseConfiguration(std::span<const uint8_t> file) {
  Cdo cdo = readCdo(file);
  require(readCdo(writeCdo(cdo)) == cdo, "a CDO is read back as it was written");
  return cdo;
}

void parsePdi(std::span<const uint8_t> file) { parseConfiguration(readPdi(file)); }

void parseXclbin(std::span<const uint8_t> file) { parsePdi(readXclbin(file).pdi); }

void parseCdo(std::span<const uint8_t> file) {
  Cdo cdo = parseConfiguration(file);
  if (isEmulated(file))
    emulator::Emulator().load(writePdi(writeCdo(cdo)));
}

void parseStream(std::span<const uint8_t> file) {
  InstructionStream stream = readInstructionStream(file);
  require(readInstructionStream(writeInstructionStream(stream)) == stream,
          "a stream is read back as it was written");
  toString(stream);
  if (!isEmulated(file))
    return;

  static const Bytes constants = releasedFile("bundle/constants.bin");
  std::vector<Bytes> buffers(kMaxBuffers, Bytes(kBufferBytes));
  buffers[2] = constants;
  emulator::Emulator emulator({.timeoutMicroseconds = kTimeoutMicroseconds});
  emulator.load(releasedDesign());
  emulator.run(file, std::vector<std::span<uint8_t>>(buffers.begin(), buffers.end()));
}

std::vector<Bytes> streamSeeds() {
  return {releasedFile("bundle/stream-0.bin"), releasedFile("bundle/stream-1.bin"),
          writeInstructionStream({{MaskPoll{0x1A0660, 0, kStatusBusyMask}}})};
}

} // namespace

Target xclbinTarget() {
  auto seeds = [] { return configurationsAs([](const Cdo &cdo) { return writeXclbin(cdo); }); };
  return {"xclbin", parseXclbin, seeds, repairDesign};
}

Target pdiTarget() {
  auto seeds = [] {
    return configurationsAs([](const Cdo &cdo) { return writePdi(writeCdo(cdo)); });
  };
  return {"pdi", parsePdi, seeds, repairDesign};
}

Target cdoTarget() {
  return {"cdo", parseCdo, [] { return configurationsAs(writeCdo); }, repairDesign};
}

Target streamTarget() { return {"stream", parseStream, streamSeeds}; }

} // namespace deploy::fuzz
