// There is a deviation for each rung of the self-test, and they stand here in that order.
#include "runtime/xrt/standin/Deviations.h"

#include "support/Error.h"
#include "xdna/array/Descriptor.h"
#include "xdna/array/RegisterDecoder.h"
#include "xdna/array/Switch.h"
#include "xdna/formats/InstructionStream.h"
#include "xdna/formats/Pdi.h"
#include "xdna/formats/Xclbin.h"
#include "xdna/isa/Encoding.h"

#include <algorithm>
#include <functional>

namespace deploy::standin {
namespace {

using namespace xdna;
using Operations = std::vector<StreamOperation>;

DecodedRegister registerAt(uint32_t address) {
  return decodeRegister(tileOf(address).kind(), offsetOf(address));
}

/// Whether an operation is a `Kind` that reaches such a register.
template <typename Kind>
auto reaches(RegisterKind target) {
  return [target](const auto &operation) {
    const auto *kind = std::get_if<Kind>(&operation);
    return kind && registerAt(kind->address).kind == target;
  };
}

void confuseTheFifthBuffer(Operations &operations) {
  for (StreamOperation &operation : operations)
    if (auto *patch = std::get_if<AddressPatch>(&operation);
        patch && patch->buffer == kMaxBuffers - 1)
      --patch->buffer;
}

void endQueuePollsAtOnce(Operations &operations) {
  for (StreamOperation &operation : operations)
    if (auto *poll = std::get_if<MaskPoll>(&operation); poll && poll->mask != kStatusBusyMask)
      poll->mask = 0;
}

void ignoreIterations(Operations &operations) {
  for (StreamOperation &operation : operations) {
    auto *block = std::get_if<BlockWrite>(&operation);
    if (!reaches<BlockWrite>(RegisterKind::Descriptor)(operation) ||
        tileOf(block->address).kind() != TileKind::Memory ||
        std::ssize(block->words) != kMemoryTileLimits.descriptorWords)
      continue;
    Descriptor descriptor = decodeDescriptor(TileKind::Memory, block->words);
    descriptor.iteration = {};
    block->words = encode(TileKind::Memory, descriptor);
  }
}

void ignoreSingleWords(Operations &operations) {
  std::erase_if(operations, reaches<Write>(RegisterKind::Descriptor));
}

/// Calls `change` on each bundle of each program, which keeps its length.
void changePrograms(Cdo &cdo, const std::function<void(isa::Bundle &)> &change) {
  for (CdoCommand &command : cdo.commands) {
    if (!reaches<BlockWrite>(RegisterKind::ProgramMemory)(command))
      continue;
    std::vector<uint32_t> &words = std::get<BlockWrite>(command).words;
    for (std::span code(reinterpret_cast<uint8_t *>(words.data()), words.size() * kWordBytes);
         !code.empty();) {
      isa::DecodedBundle decoded = isa::decode(code).value();
      change(decoded.bundle);
      std::vector<uint8_t> bytes;
      isa::encode(decoded.bundle, *decoded.format, bytes);
      std::ranges::copy(bytes, code.begin());
      code = code.subspan(bytes.size());
    }
  }
}

void runLoopsOnce(isa::Bundle &bundle) {
  for (isa::Instruction &instruction : bundle.instructions)
    if (instruction.form->mnemonic == "movxm" && instruction.reg(0).name == "lc")
      instruction.values[1] = 1;
}

void loseCloseBusStores(Cdo &cdo) {
  constexpr int kLeastDistance = 3;
  int distance = kLeastDistance;
  changePrograms(cdo, [&](isa::Bundle &bundle) {
    const auto stores = [](const isa::Instruction &one) { return one.form->mnemonic == "st.tm"; };
    ++distance;
    if (std::ranges::any_of(bundle.instructions, stores) &&
        std::exchange(distance, 0) < kLeastDistance)
      std::erase_if(bundle.instructions, stores);
  });
}

void losePopsOfTheSecondFifo(isa::Bundle &bundle) {
  std::erase_if(bundle.instructions, [](const isa::Instruction &one) {
    return one.form->mnemonic.starts_with("vlda.pop") &&
           one.reg(one.form->find(isa::Role::Fifo)).index == 1;
  });
}

/// The rounding mode cannot be set for a conversion to bf16, so it stays at its default: down.
void roundDownToBf16(Cdo &cdo) {
  bool converts = false;
  changePrograms(cdo, [&](isa::Bundle &bundle) {
    for (const isa::Instruction &instruction : bundle.instructions)
      converts |= instruction.form->mnemonic == "vconv.bf16.fp32";
  });
  changePrograms(cdo, [&](isa::Bundle &bundle) {
    std::erase_if(bundle.instructions, [&](const isa::Instruction &one) {
      return converts && one.form->mnemonic.starts_with("mov") && one.reg(0).name == "crrnd";
    });
  });
}

void keepPrograms(Operations &operations) {
  std::erase_if(operations, reaches<BlockWrite>(RegisterKind::ProgramMemory));
}

/// A stream that is broadcast along a row does not get past its second core.
void shortenBroadcasts(Cdo &cdo) {
  std::erase_if(cdo.commands, [](const CdoCommand &command) {
    if (!reaches<Write>(RegisterKind::SwitchMaster)(command))
      return false;
    const uint32_t address = std::get<Write>(command).address;
    const TileId tile = tileOf(address);
    return tile.column == 1 &&
           portWithNumber(tile.kind(), PortRole::Master, registerAt(address).index)->kind ==
               PortKind::East;
  });
}

} // namespace

Costs Deviation::costs() const {
  constexpr double kLowestClock = 792;
  return name == "lowest-clock" ? Costs{.cyclesPerMicrosecond = kLowestClock} : kTypicalCosts;
}

std::vector<uint8_t> Deviation::configuration(std::span<const uint8_t> pdi) const {
  Cdo cdo = readConfiguration(pdi);
  if (name == "refused-pdi")
    throw InputError("the firmware refuses the PDI");
  if (name == "loops-once")
    changePrograms(cdo, runLoopsOnce);
  if (name == "close-bus-stores")
    loseCloseBusStores(cdo);
  if (name == "second-fifo")
    changePrograms(cdo, losePopsOfTheSecondFifo);
  if (name == "rounding")
    roundDownToBf16(cdo);
  if (name == "short-broadcasts")
    shortenBroadcasts(cdo);
  return writePdi(writeCdo(cdo));
}

std::vector<uint8_t> Deviation::stream(std::span<const uint8_t> bytes) const {
  InstructionStream stream = readInstructionStream(bytes);
  if (name == "fifth-buffer")
    confuseTheFifthBuffer(stream.operations);
  if (name == "early-polls")
    endQueuePollsAtOnce(stream.operations);
  if (name == "no-iteration")
    ignoreIterations(stream.operations);
  if (name == "no-single-words")
    ignoreSingleWords(stream.operations);
  if (name == "kept-programs")
    keepPrograms(stream.operations);
  return writeInstructionStream(stream);
}

} // namespace deploy::standin
