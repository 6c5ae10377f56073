// Names the operations and the instructions in a binary's bytes.
#include "emulator/evidence/Uses.h"

#include "support/Error.h"
#include "xdna/array/Limits.h"
#include "xdna/array/RegisterDecoder.h"
#include "xdna/array/Switch.h"
#include "xdna/isa/Encoding.h"

namespace deploy::emulator {
namespace {

using namespace xdna;

DecodedRegister registerAt(uint32_t address) {
  return decodeRegister(tileOf(address).kind(), offsetOf(address));
}

std::string_view registerName(RegisterKind kind) {
  switch (kind) {
  case RegisterKind::DataMemory:
    return "data memory";
  case RegisterKind::ProgramMemory:
    return "program memory";
  case RegisterKind::Descriptor:
    return "descriptor";
  case RegisterKind::ChannelControl:
    return "channel control";
  case RegisterKind::ChannelQueue:
    return "queue";
  case RegisterKind::ChannelStatus:
    return "channel status";
  case RegisterKind::LockValue:
    return "lock value";
  case RegisterKind::LockRequest:
    return "lock request";
  case RegisterKind::SwitchMaster:
    return "switch master";
  case RegisterKind::SwitchSlave:
    return "switch slave";
  case RegisterKind::SwitchSlot:
    return "packet slot";
  case RegisterKind::CoreControl:
    return "core control";
  case RegisterKind::CoreStatus:
    return "core status";
  case RegisterKind::ProcessorBus:
    return "processor bus enable";
  case RegisterKind::ShimMux:
    return "mux";
  case RegisterKind::ShimDemux:
    return "demux";
  case RegisterKind::Unknown:
    break;
  }
  return "unknown register";
}

/// What an access of so many words reaches: "shim queue", or "part of a memory tile descriptor".
std::string target(uint32_t address, size_t words = 1) {
  const TileKind tile = tileOf(address).kind();
  const DecodedRegister where = registerAt(address);
  const bool isPart =
      where.kind == RegisterKind::Descriptor && std::cmp_less(words, limits(tile).descriptorWords);
  return std::format("{}{} {}", isPart ? "part of a " : "", toString(tile),
                     registerName(where.kind));
}

/// The path through a switch, if the write makes a circuit.
std::optional<std::string> describeCircuit(const Write &write) {
  const TileKind tile = tileOf(write.address).kind();
  const DecodedRegister where = registerAt(write.address);
  if (where.kind != RegisterKind::SwitchMaster ||
      (write.value & (kPortEnable | kPortPacketMode)) != kPortEnable)
    return std::nullopt;
  const auto master = portWithNumber(tile, PortRole::Master, where.index);
  const auto slave = portWithNumber(tile, PortRole::Slave,
                                    static_cast<int>(write.value & kMasterConfigurationMask));
  if (!master || !slave)
    return std::nullopt;
  return std::format("{} circuit from {} to {}", toString(tile), toString(slave->kind),
                     toString(master->kind));
}

std::string describe(const Write &write) {
  return describeCircuit(write).value_or("write to " + target(write.address));
}

std::string describe(const MaskWrite &write) { return "masked write to " + target(write.address); }

std::string describe(const BlockWrite &write) {
  return "block write to " + target(write.address, write.words.size());
}

std::string describe(const MaskPoll &poll) {
  const bool isChannel = registerAt(poll.address).kind == RegisterKind::ChannelStatus;
  const char *condition = !isChannel                      ? ""
                          : poll.mask == kStatusBusyMask  ? ", until it is idle"
                          : poll.mask == kStatusQueueFull ? ", until its queue has room"
                                                          : ", until its queue is short";
  return "poll of " + target(poll.address) + condition;
}

std::string describe(const WaitToken &wait) {
  return std::format("wait for a token from {} {}", toString(wait.tile.kind()),
                     wait.channel.direction == Direction::MM2S ? "MM2S" : "S2MM");
}

std::string describe(const AddressPatch &patch) {
  return std::format("address patch with buffer {}", patch.buffer);
}

std::string describe(const LoadPdi &) { return "load PDI"; }

template <typename Operation>
Uses describeAll(std::string_view origin, const std::vector<Operation> &operations) {
  Uses uses;
  for (const Operation &operation : operations)
    std::visit(
        [&](const auto &kind) { uses.insert(std::format("{}: {}", origin, describe(kind))); },
        operation);
  return uses;
}

void addInstructions(Uses &uses, std::span<const uint32_t> words) {
  std::span code(reinterpret_cast<const uint8_t *>(words.data()), words.size_bytes());
  while (!code.empty()) {
    const std::optional<isa::DecodedBundle> decoded = isa::decode(code);
    if (!decoded)
      throw InputError("a core's program has no valid bundle at {:#x}",
                       words.size_bytes() - code.size());
    for (const isa::Instruction &instruction : decoded->bundle.instructions)
      uses.insert(instructionUse(instruction.form->name));
    code = code.subspan(decoded->bytes());
  }
}

template <typename Operation>
Uses decodePrograms(const std::vector<Operation> &operations) {
  std::set<std::vector<uint32_t>> programs;
  for (const Operation &operation : operations)
    if (const auto *block = std::get_if<BlockWrite>(&operation);
        block && registerAt(block->address).kind == RegisterKind::ProgramMemory)
      programs.insert(block->words);
  Uses uses;
  for (const std::vector<uint32_t> &program : programs)
    addInstructions(uses, program);
  return uses;
}

} // namespace

Uses operationsOf(const Cdo &configuration) {
  return describeAll("configuration", configuration.commands);
}

Uses operationsOf(const InstructionStream &stream) {
  return describeAll("stream", stream.operations);
}

Uses instructionsOf(const Cdo &configuration) { return decodePrograms(configuration.commands); }

Uses instructionsOf(const InstructionStream &stream) { return decodePrograms(stream.operations); }

std::string instructionUse(std::string_view formName) {
  return std::format("instruction: {}", formName);
}

} // namespace deploy::emulator
