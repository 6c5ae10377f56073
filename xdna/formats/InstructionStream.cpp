// Version 0.1 of the format in Xilinx/aie-codegen, src/common/xaie_txn.h, laid out as mlir-aie
// writes it. Other writers leave junk in the padding, so the reader looks at none of it.
#include "xdna/formats/InstructionStream.h"

#include "xdna/formats/Bytes.h"

namespace deploy::xdna {
namespace {

enum Opcode : uint8_t {
  kWrite = 0x00,
  kBlockWrite = 0x01,
  kMaskWrite = 0x03,
  kMaskPoll = 0x04,
  kLoadPdi = 0x08,
  kWaitToken = 0x80,
  kAddressPatch = 0x81,
};

struct Header {
  uint8_t major = 0;
  uint8_t minor = 1;
  /// 4 is AIE2P, the array of XDNA2, and 3 is XDNA1.
  uint8_t generation = 4;
  uint8_t rows = kRows;
  uint8_t columns = kColumns;
  uint8_t memoryTileRows = 1;
  uint16_t padding = 0;
  uint32_t operations = 0;
  uint32_t bytes = 0;
};
static_assert(sizeof(Header) == 16);

// The size of each operation, without a block's data.
constexpr uint32_t kWriteBytes = 24;
constexpr uint32_t kBlockWriteBytes = 16;
constexpr uint32_t kMaskedBytes = 28;
constexpr uint32_t kLoadPdiBytes = 16;
constexpr uint32_t kWaitTokenBytes = 16;
constexpr uint32_t kAddressPatchBytes = 48;

uint32_t packBytes(int first, int second, int third, int fourth) {
  return std::bit_cast<uint32_t>(
      std::array{static_cast<uint8_t>(first), static_cast<uint8_t>(second),
                 static_cast<uint8_t>(third), static_cast<uint8_t>(fourth)});
}

struct OperationWriter {
  void operator()(const Write &op) {
    out.append({kWrite, 0, op.address, 0, op.value, kWriteBytes});
  }
  void operator()(const MaskWrite &op) {
    out.append({kMaskWrite, 0, op.address, 0, op.value, op.mask, kMaskedBytes});
  }
  void operator()(const MaskPoll &op) {
    out.append({kMaskPoll, 0, op.address, 0, op.value, op.mask, kMaskedBytes});
  }
  void operator()(const BlockWrite &op) {
    const auto bytes = static_cast<uint32_t>(kBlockWriteBytes + op.words.size() * kWordBytes);
    out.append({kBlockWrite, 0, op.address, bytes});
    out.appendWords(op.words);
  }
  void operator()(const WaitToken &op) {
    out.append({kWaitToken, kWaitTokenBytes,
                packBytes(static_cast<int>(op.channel.direction), op.tile.row, op.tile.column, 0),
                packBytes(0, op.rows, op.columns, op.channel.index)});
  }
  void operator()(const AddressPatch &op) {
    out.append({kAddressPatch, kAddressPatchBytes, 0, 0, 0, 0, op.address, 0, op.buffer, 0,
                static_cast<uint32_t>(op.byteOffset), static_cast<uint32_t>(op.byteOffset >> 32)});
  }
  void operator()(const LoadPdi &op) { out.append({kLoadPdi | op.id << 16, 0, 0, 0}); }

  ByteWriter &out;
};

/// Reads operations one after another.
class OperationReader {
public:
  explicit OperationReader(std::span<const uint8_t> bytes) : file(bytes, "instruction stream") {}

  StreamOperation next() {
    start = end;
    switch (byte(0)) {
    case kWrite:
      setSize(word(5), kWriteBytes);
      return Write{word(2), word(4)};
    case kMaskWrite:
      setSize(word(6), kMaskedBytes);
      return MaskWrite{word(2), word(4), word(5)};
    case kMaskPoll:
      setSize(word(6), kMaskedBytes);
      return MaskPoll{word(2), word(4), word(5)};
    case kBlockWrite:
      setSize(word(3), kBlockWriteBytes);
      return BlockWrite{
          word(2), file.words(start + kBlockWriteBytes, (word(3) - kBlockWriteBytes) / kWordBytes)};
    case kWaitToken:
      setSize(word(1), kWaitTokenBytes);
      return WaitToken{.tile = {byte(10), byte(9)},
                       .channel = {byte(8) ? Direction::MM2S : Direction::S2MM, byte(15)},
                       .columns = byte(14),
                       .rows = byte(13)};
    case kAddressPatch:
      setSize(word(1), kAddressPatchBytes);
      return AddressPatch{word(6), word(8), uint64_t{word(11)} << 32 | word(10)};
    case kLoadPdi:
      setSize(kLoadPdiBytes, kLoadPdiBytes);
      return LoadPdi{word(0) >> 16};
    default:
      throw InputError("the instruction stream has the unknown opcode {:#x} at byte {}", byte(0),
                       start);
    }
  }

  /// Where the last operation ended.
  uint64_t end = sizeof(Header);

private:
  uint8_t byte(uint64_t index) const { return file.get<uint8_t>(start + index); }
  uint32_t word(uint64_t index) const { return file.get(start + index * kWordBytes); }

  void setSize(uint32_t bytes, uint32_t least) {
    if (bytes < least || bytes % kWordBytes != 0)
      throw InputError("the instruction stream's operation at byte {} has the impossible size {}",
                       start, bytes);
    end = start + file.slice(start, bytes).size();
  }

  ByteReader file;
  uint64_t start = 0;
};

} // namespace

std::vector<uint8_t> writeInstructionStream(const InstructionStream &stream) {
  ByteWriter out;
  out.reserve(sizeof(Header));
  for (const StreamOperation &operation : stream.operations)
    std::visit(OperationWriter{out}, operation);
  out.put<Header>(0, {.columns = static_cast<uint8_t>(stream.columns),
                      .operations = static_cast<uint32_t>(stream.operations.size()),
                      .bytes = out.size()});
  return std::move(out.bytes);
}

InstructionStream readInstructionStream(std::span<const uint8_t> bytes) {
  constexpr Header kExpected;
  const ByteReader file(bytes, "instruction stream");
  const auto header = file.get<Header>(0);
  if (header.major != kExpected.major || header.minor != kExpected.minor)
    throw InputError("not an instruction stream of version 0.1: its header says {}.{}",
                     header.major, header.minor);
  if (header.generation != kExpected.generation)
    throw InputError("the instruction stream is for device generation {}; XDNA2 is {} and XDNA1 3",
                     header.generation, kExpected.generation);

  InstructionStream stream;
  stream.columns = header.columns;
  OperationReader reader(file.slice(0, header.bytes));
  for (uint32_t i = 0; i < header.operations; ++i)
    stream.operations.push_back(reader.next());
  if (reader.end != header.bytes)
    throw InputError("the instruction stream's {} operations end at byte {}, not at {}",
                     header.operations, reader.end, header.bytes);
  return stream;
}

double microsecondsOf(const StreamOperation &operation, const Costs &costs) {
  if (const auto *block = std::get_if<BlockWrite>(&operation))
    return costs.blockWriteMicroseconds(block->words.size());
  if (std::holds_alternative<MaskWrite>(operation) || std::holds_alternative<MaskPoll>(operation))
    return costs.pollMicroseconds;
  if (std::holds_alternative<WaitToken>(operation))
    return costs.tokenWaitMicroseconds;
  return std::holds_alternative<AddressPatch>(operation) ? costs.patchMicroseconds
                                                         : costs.writeMicroseconds;
}

} // namespace deploy::xdna
