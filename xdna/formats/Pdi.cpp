// The headers are those that Xilinx/bootgen writes for aiecc: one image with one partition.
#include "xdna/formats/Pdi.h"

#include "xdna/array/Geometry.h"
#include "xdna/formats/Bytes.h"

#include <array>

namespace deploy::xdna {
namespace {

constexpr std::array<uint32_t, 4> kPreamble = {0x000000DD, 0x11223344, 0x55667788, 0x99AABBCC};

// Sizes and places, in words.
constexpr uint32_t kTableWords = 32;
constexpr uint32_t kImageHeaderWords = 16;
constexpr uint32_t kPartitionHeaderWords = 32;
constexpr uint32_t kTableAt = kPreamble.size();
constexpr uint32_t kImageHeaderAt = kTableAt + kTableWords;
constexpr uint32_t kPartitionHeaderAt = kImageHeaderAt + kImageHeaderWords;
constexpr uint32_t kPayloadAt = kPartitionHeaderAt + kPartitionHeaderWords;
constexpr uint32_t kPayloadAlignment = 4;

// The words of the headers that a reader needs.
constexpr int kTablePartitionCount = 3;
constexpr int kTablePartitionHeader = 4;
constexpr int kPartitionLength = 1;
constexpr int kPartitionPayload = 8;

template <size_t Words>
void appendHeader(ByteWriter &out, std::array<uint32_t, Words> header) {
  header.back() = headerChecksum(header);
  out.appendWords(header);
}

std::array<uint32_t, kTableWords> imageHeaderTable() {
  std::array<uint32_t, kTableWords> table = {};
  table[0] = 0x40000; // The format's version.
  table[1] = 1;       // Images.
  table[2] = kImageHeaderAt;
  table[kTablePartitionCount] = 1;
  table[kTablePartitionHeader] = kPartitionHeaderAt;
  table[6] = 0x14CA8093;  // The device's id code.
  table[10] = 0x50504449; // "PPDI": a partial image.
  table[11] = kPartitionHeaderWords << 16 | kImageHeaderWords << 8 | kTableWords;
  table[12] = kImageHeaderWords + kPartitionHeaderWords;
  table[17] = 1; // The extended id code.
  return table;
}

std::array<uint32_t, kImageHeaderWords> imageHeader() {
  std::array<uint32_t, kImageHeaderWords> header = {};
  header[0] = kPartitionHeaderAt;
  header[1] = 1; // Partitions.
  constexpr std::string_view kName = "aie_image";
  std::ranges::copy(kName, reinterpret_cast<char *>(&header[4]));
  header[8] = 0x1C000000; // The image's id.
  return header;
}

std::array<uint32_t, kPartitionHeaderWords> partitionHeader(uint32_t payloadWords) {
  std::array<uint32_t, kPartitionHeaderWords> header = {};
  header[0] = header[2] =
      (payloadWords + kPayloadAlignment - 1) / kPayloadAlignment * kPayloadAlignment;
  header[kPartitionLength] = payloadWords;
  header[6] = header[7] = ~0U; // No load address.
  header[kPartitionPayload] = kPayloadAt;
  header[9] = 0x02000006; // Attributes: a CDO.
  header[10] = 1;         // Sections.
  return header;
}

std::vector<uint32_t> readHeader(const ByteReader &file, uint64_t at, uint32_t words,
                                 std::string_view name) {
  std::vector<uint32_t> header = file.words(at * kWordBytes, words);
  if (header.back() != headerChecksum(std::span(header).first(words - 1)))
    throw InputError("the PDI's {} has a wrong checksum", name);
  return header;
}

} // namespace

bool isPdi(std::span<const uint8_t> bytes) {
  return bytes.size() >= sizeof kPreamble &&
         std::memcmp(bytes.data(), kPreamble.data(), sizeof kPreamble) == 0;
}

std::vector<uint8_t> writePdi(std::span<const uint8_t> cdo) {
  ByteWriter out;
  out.appendWords(kPreamble);
  appendHeader(out, imageHeaderTable());
  appendHeader(out, imageHeader());
  appendHeader(out, partitionHeader(static_cast<uint32_t>(cdo.size() / kWordBytes)));
  out.putBytes(out.size(), cdo);
  out.align(size_t{kPayloadAlignment} * kWordBytes);
  return std::move(out.bytes);
}

std::span<const uint8_t> readPdi(std::span<const uint8_t> pdi) {
  if (!isPdi(pdi))
    throw InputError("not a PDI: the preamble is missing");
  const ByteReader file(pdi, "PDI");
  const auto table = readHeader(file, kTableAt, kTableWords, "image header table");
  if (table[kTablePartitionCount] != 1)
    throw InputError("the PDI has {} partitions; only one is supported",
                     table[kTablePartitionCount]);
  const auto partition =
      readHeader(file, table[kTablePartitionHeader], kPartitionHeaderWords, "partition header");
  return file.slice(uint64_t{partition[kPartitionPayload]} * kWordBytes,
                    uint64_t{partition[kPartitionLength]} * kWordBytes);
}

} // namespace deploy::xdna
