// Prints an instruction stream for people to read.
#include "xdna/array/Descriptor.h"
#include "xdna/array/RegisterDecoder.h"
#include "xdna/formats/InstructionStream.h"

namespace deploy::xdna {
namespace {

DecodedRegister registerAt(uint32_t address) {
  const TileId tile = tileOf(address);
  return tile.exists() ? decodeRegister(tile.kind(), offsetOf(address)) : DecodedRegister{};
}

struct Printer {
  std::string operator()(const Write &op) const {
    if (registerAt(op.address).kind != RegisterKind::ChannelQueue)
      return std::format("write {}: {:#x}", describeAddress(op.address), op.value);
    const Task task = decodeTask(tileOf(op.address).kind(), op.value);
    return std::format(
        "push {}: descriptor {}{}{}", describeAddress(op.address), task.firstDescriptor,
        task.runs > 1 ? std::format(", {} runs", task.runs) : "", task.issueToken ? ", token" : "");
  }
  std::string operator()(const MaskWrite &op) const {
    return std::format("write {}: {:#x} under {:#x}", describeAddress(op.address), op.value,
                       op.mask);
  }
  std::string operator()(const BlockWrite &op) const {
    const TileKind kind = tileOf(op.address).kind();
    const DecodedRegister first = registerAt(op.address);
    const bool isDescriptor = first.kind == RegisterKind::Descriptor && first.within == 0 &&
                              std::ssize(op.words) == limits(kind).descriptorWords;
    return std::format("write {}: {}", describeAddress(op.address),
                       isDescriptor ? toString(decodeDescriptor(kind, op.words))
                                    : std::format("a block of {} words", op.words.size()));
  }
  std::string operator()(const MaskPoll &op) const {
    return std::format("poll {} for {:#x} under {:#x}", describeAddress(op.address), op.value,
                       op.mask);
  }
  std::string operator()(const WaitToken &op) const {
    std::string text =
        std::format("wait for a token from {} {}", toString(op.tile), toString(op.channel));
    if (op.columns != 1 || op.rows != 1)
      text += std::format(", in {} columns and {} rows", op.columns, op.rows);
    return text;
  }
  std::string operator()(const AddressPatch &op) const {
    return std::format("patch {}: buffer {} + {:#x}", describeAddress(op.address), op.buffer,
                       op.byteOffset);
  }
  std::string operator()(const LoadPdi &op) const { return std::format("load PDI {}", op.id); }
};

} // namespace

std::string toString(const StreamOperation &operation) { return std::visit(Printer{}, operation); }

std::string toString(const InstructionStream &stream) {
  std::string text;
  for (size_t i = 0; i < stream.operations.size(); ++i)
    text += std::format("{:6} {}\n", i, toString(stream.operations[i]));
  return text;
}

} // namespace deploy::xdna
