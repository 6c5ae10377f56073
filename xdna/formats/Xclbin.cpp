// The structures are those of Xilinx/XRT, src/runtime_src/core/include/xrt/detail/xclbin.h. The
// sections, their order and their contents are those of the files that mlir-aie's aiecc writes.
#include "xdna/formats/Xclbin.h"

#include "xdna/formats/Bytes.h"
#include "xdna/formats/Pdi.h"

#include <openssl/sha.h>

namespace deploy::xdna {
namespace {

using Uuid = std::array<uint8_t, 16>;

enum SectionKind : uint32_t {
  kEmbeddedMetadata = 2,
  kMemoryTopology = 6,
  kConnectivity = 7,
  kIpLayout = 8,
  kGroupTopology = 26,
  kGroupConnectivity = 27,
  kAiePartition = 32,
};

struct Section {
  SectionKind kind;
  std::vector<uint8_t> bytes;
};

// struct axlf and struct axlf_section_header.
constexpr std::string_view kMagic{"xclbin2\0", 8};
constexpr size_t kUniqueIdAt = 0x128;
constexpr size_t kLengthAt = 0x130;
constexpr size_t kVersionAt = 0x148;
constexpr size_t kUuidAt = 0x1A0;
constexpr size_t kSectionCountAt = 0x1C0;
constexpr size_t kSectionTableAt = 0x1C8;
constexpr size_t kSectionHeaderBytes = 40;
constexpr size_t kSectionOffsetAt = 24;
constexpr size_t kSectionSizeAt = 32;
constexpr size_t kAlignment = 8;
// XRT 2.21.75, the version in the header of most of the public files.
constexpr uint16_t kVersionPatch = 75;
constexpr uint8_t kVersionMajor = 2;
constexpr uint8_t kVersionMinor = 21;

// struct aie_partition and struct aie_pdi. An array is a count, then an offset within the section.
constexpr size_t kPartitionBytes = 184;
constexpr size_t kPartitionColumnsAt = 32;
constexpr size_t kPartitionPdisAt = 120;
constexpr size_t kPdiEntryBytes = 96;
constexpr size_t kPdiImageAt = 16;

constexpr uint32_t kKernelId = 0x901;
constexpr uint32_t kStreamArgument = 1;
constexpr uint32_t kFirstBufferArgument = 3;
enum MemoryIndex : uint32_t { kHostMemory, kSramMemory };

/// The driver caches PDIs by UUID, and XRT xclbins, so different contents must get different ones.
Uuid deriveUuid(std::string_view purpose, std::span<const uint8_t> pdi) {
  ByteWriter input;
  input.putText(0, purpose);
  input.putBytes(input.size(), pdi);
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest;
  SHA256(input.bytes.data(), input.size(), digest.data());
  Uuid uuid;
  std::copy_n(digest.begin(), uuid.size(), uuid.begin());
  uuid[6] = (uuid[6] & 0x0F) | 0x80; // RFC 9562: version 8, for UUIDs of one's own making.
  uuid[8] = (uuid[8] & 0x3F) | 0x80;
  return uuid;
}

std::vector<uint8_t> memoryTopology() {
  constexpr uint8_t kDram = 2;
  constexpr uint64_t kBaseAddress = 0x4000000;
  ByteWriter out;
  out.append({2, 0});
  for (const auto &[tag, kilobytes] : {std::pair{"HOST", 0x10000}, std::pair{"SRAM", 0xC000}}) {
    const uint32_t entry = out.reserve(40);
    out.put<uint8_t>(entry, kDram);
    out.put<uint8_t>(entry + 1, 1); // In use.
    out.put<uint64_t>(entry + 8, kilobytes);
    out.put<uint64_t>(entry + 16, kBaseAddress);
    out.putText(entry + 24, tag);
  }
  return std::move(out.bytes);
}

std::vector<uint8_t> aiePartition(std::span<const uint8_t> pdi) {
  ByteWriter out;
  const auto allocate = [&](size_t bytes) {
    const uint32_t start = out.reserve(bytes);
    out.align(kAlignment);
    return start;
  };
  const auto putArray = [&](size_t at, size_t count, uint32_t offset) {
    out.put(at, static_cast<uint32_t>(count));
    out.put(at + 4, offset);
  };

  allocate(kPartitionBytes);
  out.put(4, allocate(1));      // An empty name.
  out.put(8, 2048);             // Operations per cycle.
  out.put<uint64_t>(16, 23423); // Two fingerprints, which aiecc never varies.
  out.put<uint64_t>(24, 12345);
  out.put<uint16_t>(kPartitionColumnsAt, kColumns);
  out.put(kPartitionPdisAt + 8, allocate(1));  // An empty commit id.
  putArray(40, 1, allocate(sizeof(uint16_t))); // The partition can start only at column 0.

  const uint32_t image = allocate(pdi.size());
  out.putBytes(image, pdi);
  const uint32_t groupName = allocate(4);
  out.putText(groupName, "DPU");
  const uint32_t kernelIds = allocate(8);
  out.put<uint64_t>(kernelIds, kKernelId);
  const uint32_t preGroups = allocate(8);
  out.put<uint64_t>(preGroups, 0xC1);

  const uint32_t group = allocate(96); // struct cdo_group.
  out.put(group, groupName);
  out.put<uint8_t>(group + 4, 1);  // The primary group.
  out.put<uint64_t>(group + 8, 1); // The PDI's id.
  putArray(group + 16, 1, kernelIds);
  putArray(group + 24, 1, preGroups);

  const uint32_t entry = allocate(kPdiEntryBytes);
  out.putBytes(entry, deriveUuid("pdi", pdi));
  putArray(entry + kPdiImageAt, pdi.size(), image);
  putArray(entry + 24, 1, group);
  putArray(kPartitionPdisAt, 1, entry);
  return std::move(out.bytes);
}

std::vector<uint8_t> embeddedMetadata() {
  std::string arguments;
  uint32_t id = 0;
  uint32_t offset = 0;
  const auto addArgument = [&](std::string_view name, std::string_view type, uint32_t size) {
    arguments += std::format(
        "          <arg name=\"{0}\" addressQualifier=\"{1:d}\" id=\"{2}\" size=\"{3:#x}\" "
        "offset=\"0x{4:02X}\" hostOffset=\"0x0\" hostSize=\"{3:#x}\" type=\"{5}\"/>\n",
        name, type.ends_with('*'), id++, size, offset, type);
    offset += size;
  };
  addArgument("opcode", "uint64_t", 8);
  addArgument("instr", "char *", 8);
  addArgument("ninstr", "uint32_t", 4);
  for (int buffer = 0; buffer < kMaxBuffers; ++buffer)
    addArgument(std::format("bo{}", buffer), "void*", 8);

  const std::string xml = std::format(R"(<?xml version="1.0" encoding="utf-8"?>
<project>
  <platform>
    <device>
      <core>
        <kernel name="{}" language="c" type="dpu">
          <extended-data dpu_kernel_id="{:#x}" functional="0" subtype="1"/>
{}          <instance name="MLIRAIE"/>
        </kernel>
      </core>
    </device>
  </platform>
</project>
)",
                                      kKernelName, kKernelId, arguments);
  return {xml.begin(), xml.end()};
}

std::vector<uint8_t> ipLayout() {
  constexpr uint32_t kPsKernel = 7;
  constexpr uint32_t kDpuSubtype = 1;
  ByteWriter out;
  out.append({1, 0, kPsKernel, kKernelId << 16 | kDpuSubtype, ~0U, ~0U});
  out.putText(out.reserve(64), std::format("{}:MLIRAIE", kKernelName));
  return std::move(out.bytes);
}

/// The group's table holds each connection twice: once for the bank and once for its group.
std::vector<uint8_t> connectivity(uint32_t copies) {
  ByteWriter out;
  out.append({copies * (1 + kMaxBuffers)});
  for (uint32_t copy = 0; copy < copies; ++copy) {
    out.append({kStreamArgument, 0, kSramMemory});
    for (uint32_t buffer = 0; buffer < kMaxBuffers; ++buffer)
      out.append({kFirstBufferArgument + buffer, 0, kHostMemory});
  }
  return std::move(out.bytes);
}

std::string toHex(std::span<const uint8_t> bytes) {
  std::string text;
  for (const uint8_t byte : bytes)
    text += std::format("{:02x}", byte);
  return text;
}

/// The JSON copy of the headers that xclbinutil appends, and reads back for --migrate-forward. It
/// repeats a key, so no JSON library writes it. Sections without a payload are read from the file.
std::string mirrorData(std::span<const uint8_t> header, size_t sections) {
  const ByteReader fields(header, "xclbin");
  std::string json = std::format(
      R"({{"schema_version":{{"major":"1","minor":"0","patch":"0"}},"header":{{"Magic":"xclbin2",)"
      R"("SignatureLength":"ffffffff","KeyBlock":"{}","UniqueID":"{}","TimeStamp":"0",)"
      R"("FeatureRomTimeStamp":"0","Version":"{}.{}.{}","Mode":"0","InterfaceUUID":"{}",)"
      R"("PlatformVBNV":"","XclBinUUID":"{}","DebugBin":""}})",
      std::string(512, 'f'), toHex(fields.slice(kUniqueIdAt, 8)), kVersionMajor, kVersionMinor,
      kVersionPatch, toHex(Uuid{}), toHex(fields.slice(kUuidAt, sizeof(Uuid))));
  for (size_t i = 0; i < sections; ++i) {
    const size_t at = kSectionTableAt + i * kSectionHeaderBytes;
    json += std::format(
        R"(,"section_header":{{"Kind":"{}","Name":"","Offset":"{:#x}","Size":"{:#x}"}})",
        fields.get(at), fields.get(at + kSectionOffsetAt), fields.get(at + kSectionSizeAt));
  }
  return std::format("XCLBIN_MIRROR_DATA_START{}}}\nXCLBIN_MIRROR_DATA_END", json);
}

std::span<const uint8_t> findSection(const ByteReader &file, SectionKind kind) {
  for (uint64_t i = 0, count = file.get(kSectionCountAt); i < count; ++i) {
    const uint64_t at = kSectionTableAt + i * kSectionHeaderBytes;
    if (file.get(at) == kind)
      return file.slice(file.get<uint64_t>(at + kSectionOffsetAt),
                        file.get<uint64_t>(at + kSectionSizeAt));
  }
  throw InputError("the xclbin has no section of kind {}, so it is not for an NPU",
                   static_cast<uint32_t>(kind));
}

} // namespace

bool isXclbin(std::span<const uint8_t> bytes) {
  return bytes.size() >= kMagic.size() &&
         std::memcmp(bytes.data(), kMagic.data(), kMagic.size()) == 0;
}

std::vector<uint8_t> writeXclbin(std::span<const uint8_t> pdi) {
  const std::array<Section, 7> sections = {{{kMemoryTopology, memoryTopology()},
                                            {kAiePartition, aiePartition(pdi)},
                                            {kEmbeddedMetadata, embeddedMetadata()},
                                            {kIpLayout, ipLayout()},
                                            {kConnectivity, connectivity(1)},
                                            {kGroupConnectivity, connectivity(2)},
                                            {kGroupTopology, memoryTopology()}}};
  const Uuid uuid = deriveUuid("xclbin", pdi);

  ByteWriter out;
  out.bytes.assign(kUniqueIdAt, 0xFF); // No signature and no key.
  out.putText(0, kMagic);
  out.putBytes(kUniqueIdAt, std::span(uuid).first(8));
  out.put<uint16_t>(kVersionAt, kVersionPatch);
  out.put<uint8_t>(kVersionAt + 2, kVersionMajor);
  out.put<uint8_t>(kVersionAt + 3, kVersionMinor);
  out.putBytes(kUuidAt, uuid);
  out.put<uint64_t>(kSectionCountAt, sections.size());
  size_t header = out.reserve(sections.size() * kSectionHeaderBytes);
  for (const Section &section : sections) {
    out.align(kAlignment);
    out.put(header, section.kind);
    out.put<uint64_t>(header + kSectionOffsetAt, out.size());
    out.put<uint64_t>(header + kSectionSizeAt, section.bytes.size());
    out.putBytes(out.size(), section.bytes);
    header += kSectionHeaderBytes;
  }
  out.putText(out.size(), mirrorData(out.bytes, sections.size()));
  out.put<uint64_t>(kLengthAt, out.size());
  return std::move(out.bytes);
}

std::vector<uint8_t> writeXclbin(const Cdo &configuration) {
  return writeXclbin(writePdi(writeCdo(configuration)));
}

Xclbin readXclbin(std::span<const uint8_t> bytes) {
  if (!isXclbin(bytes))
    throw InputError("not an xclbin: it does not start with \"xclbin2\"");
  const ByteReader whole(bytes, "xclbin");
  const ByteReader file(whole.slice(0, whole.get<uint64_t>(kLengthAt)), "xclbin");
  const ByteReader partition(findSection(file, kAiePartition), "xclbin's AIE partition");
  if (const uint32_t count = partition.get(kPartitionPdisAt); count != 1)
    throw InputError("the xclbin holds {} PDIs; only one is supported", count);
  const uint64_t image = uint64_t{partition.get(kPartitionPdisAt + 4)} + kPdiImageAt;
  const auto pdi = partition.slice(partition.get(image + 4), partition.get(image));
  return {file.get<Uuid>(kUuidAt),
          partition.get<uint16_t>(kPartitionColumnsAt),
          {pdi.begin(), pdi.end()}};
}

Cdo readConfiguration(std::span<const uint8_t> design) {
  if (isXclbin(design))
    return readCdo(readPdi(readXclbin(design).pdi));
  if (isPdi(design))
    return readCdo(readPdi(design));
  throw InputError("the design is neither an xclbin nor a PDI");
}

} // namespace deploy::xdna
