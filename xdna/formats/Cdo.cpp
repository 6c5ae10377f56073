// The command ids and the header are those that Xilinx/bootgen reads, and that aiecc writes.
#include "xdna/formats/Cdo.h"

#include "xdna/formats/Bytes.h"

namespace deploy::xdna {
namespace {

enum CommandId : uint32_t {
  kMaskWrite = 0x102,
  kWrite = 0x103,
  kBlockWrite = 0x105,
  kNop = 0x111,
};

constexpr uint32_t kMagic = 0x004F4443; // "CDO"
constexpr uint32_t kVersion = 0x200;
constexpr uint32_t kHeaderWords = 5;
constexpr int kCountShift = 16;
/// An argument count that means: the real one is in the next word.
constexpr uint32_t kLongCount = 255;
/// The loader copies a block by DMA, and wants its data aligned to this many bytes.
constexpr uint32_t kBlockAlignment = 16;

struct CommandWriter {
  void operator()(const Write &write) {
    out.append({kWrite | 2 << kCountShift, write.address, write.value});
  }
  void operator()(const MaskWrite &write) {
    out.append({kMaskWrite | 3 << kCountShift, write.address, write.mask, write.value});
  }
  void operator()(const BlockWrite &block) {
    const auto count = static_cast<uint32_t>(block.words.size() + 2);
    const bool isLong = count >= kLongCount;
    padUntilAlignedAfter((isLong ? 4 : 3) * kWordBytes);
    if (isLong)
      out.append({kBlockWrite | kLongCount << kCountShift, count});
    else
      out.append({kBlockWrite | count << kCountShift});
    out.append({0, block.address});
    out.appendWords(block.words);
  }

  void padUntilAlignedAfter(uint32_t bytes) {
    const uint32_t words = -(out.size() + bytes) % kBlockAlignment / kWordBytes;
    if (words == 0)
      return;
    out.append({kNop | (words - 1) << kCountShift});
    out.reserve(size_t{words - 1} * kWordBytes);
  }

  ByteWriter &out;
};

CdoCommand parseCommand(uint32_t id, std::span<const uint32_t> arguments) {
  if (id == kWrite && arguments.size() == 2)
    return Write{arguments[0], arguments[1]};
  if (id == kMaskWrite && arguments.size() == 3)
    return MaskWrite{arguments[0], arguments[2], arguments[1]};
  if (id == kBlockWrite && arguments.size() >= 2 && arguments[0] == 0)
    return BlockWrite{arguments[1], {arguments.begin() + 2, arguments.end()}};
  throw InputError("the CDO holds an unknown command: id {:#x} with {} arguments", id,
                   arguments.size());
}

} // namespace

std::vector<uint8_t> writeCdo(const Cdo &cdo) {
  ByteWriter out;
  out.reserve(size_t{kHeaderWords} * kWordBytes);
  for (const CdoCommand &command : cdo.commands)
    std::visit(CommandWriter{out}, command);

  const std::array header = {kHeaderWords - 1, kMagic, kVersion,
                             out.size() / kWordBytes - kHeaderWords};
  for (size_t i = 0; i < header.size(); ++i)
    out.put(i * kWordBytes, header[i]);
  out.put(header.size() * kWordBytes, headerChecksum(header));
  return std::move(out.bytes);
}

Cdo readCdo(std::span<const uint8_t> bytes) {
  const ByteReader file(bytes, "CDO");
  const std::vector<uint32_t> header = file.words(0, kHeaderWords);
  if (header[0] != kHeaderWords - 1 || header[1] != kMagic)
    throw InputError("the PDI's partition is not a CDO");
  if (header[4] != headerChecksum(std::span(header).first(4)))
    throw InputError("the CDO's header has a wrong checksum");

  const uint64_t bodyBytes = uint64_t{header[3]} * kWordBytes;
  const ByteReader body(file.slice(header.size() * kWordBytes, bodyBytes), "CDO");
  Cdo cdo;
  for (uint64_t at = 0; at < bodyBytes;) {
    const uint32_t word = body.get(at);
    uint64_t count = word >> kCountShift & 0xFF;
    at += kWordBytes;
    if (count == kLongCount) {
      count = body.get(at);
      at += kWordBytes;
    }
    const std::vector<uint32_t> arguments = body.words(at, count);
    at += count * kWordBytes;
    if (const uint32_t id = word & 0xFFFF; id != kNop)
      cdo.commands.push_back(parseCommand(id, arguments));
  }
  return cdo;
}

} // namespace deploy::xdna
