// Dispatches register accesses to a tile's parts.
#include "emulator/array/Tile.h"

#include "emulator/array/Array.h"

#include <bit>
#include <cstring>

namespace deploy::emulator {

using xdna::kWordBytes;
using xdna::RegisterKind;
using xdna::TileKind;

namespace {

AddressRun wordAt(uint32_t offset) { return {.offsetWords = offset / kWordBytes, .runWords = 1}; }

} // namespace

Tile::Tile(Array &array, xdna::TileId id)
    : id(id), kind(id.kind()), descriptors(kind), array(array), context(array.context) {
  const xdna::TileLimits &limits = xdna::limits(kind);
  for (int index = 0; index < limits.locks; ++index)
    locks.emplace_back(context, id, index);
  for (int index = 0; index < limits.channels; ++index) {
    channels.emplace_back(array, *this, xdna::s2mm(index));
    channels.emplace_back(array, *this, xdna::mm2s(index));
  }
  if (kind == TileKind::Memory)
    memory = array.memoryTiles.view(id.column, 1);
  if (kind == TileKind::Core) {
    coreMemory = std::make_unique<DataMemory>();
    memory = MemoryView(*coreMemory);
  }
}

uint32_t Tile::read(uint32_t offset) {
  const xdna::DecodedRegister where = decodeRegister(kind, offset);
  switch (where.kind) {
  case RegisterKind::DataMemory:
    return readMemory(offset);
  case RegisterKind::ProgramMemory: {
    uint32_t word = 0;
    std::memcpy(&word, &core->core.program()[where.within], sizeof word);
    return word;
  }
  case RegisterKind::Descriptor:
    return descriptors.word(where.index, where.within / kWordBytes);
  case RegisterKind::ChannelControl:
    return channel(where.channel).control();
  case RegisterKind::ChannelStatus:
    return channel(where.channel).status();
  case RegisterKind::LockValue:
    return locks[where.index].value();
  case RegisterKind::LockRequest:
    return requestLock(where);
  case RegisterKind::SwitchMaster:
  case RegisterKind::SwitchSlave:
  case RegisterKind::SwitchSlot:
  case RegisterKind::ShimMux:
  case RegisterKind::ShimDemux:
    return array.switches.read(id, where);
  case RegisterKind::CoreControl:
    return core->control();
  case RegisterKind::CoreStatus:
    return core->status();
  case RegisterKind::ProcessorBus:
    return core->processorBus;
  case RegisterKind::ChannelQueue:
  case RegisterKind::Unknown:
    break;
  }
  refuse("read", offset);
}

void Tile::write(uint32_t offset, uint32_t value) {
  const xdna::DecodedRegister where = decodeRegister(kind, offset);
  switch (where.kind) {
  case RegisterKind::DataMemory:
    memory.write(wordAt(offset), &value);
    break;
  case RegisterKind::ProgramMemory:
    core->writeProgram(where.within, value);
    break;
  case RegisterKind::Descriptor:
    writeDescriptor(where, offset, value);
    break;
  case RegisterKind::ChannelControl:
    channel(where.channel).writeControl(value);
    break;
  case RegisterKind::ChannelQueue:
    channel(where.channel).push(value);
    break;
  case RegisterKind::LockValue:
    if (value > xdna::kMaxLockValue)
      context.fault(FaultKind::LockOverflow, {id, offset}, "lock {} is set to {}, above {}",
                    where.index, value, xdna::kMaxLockValue);
    locks[where.index].set(static_cast<int>(value));
    break;
  case RegisterKind::SwitchMaster:
  case RegisterKind::SwitchSlave:
  case RegisterKind::SwitchSlot:
  case RegisterKind::ShimMux:
  case RegisterKind::ShimDemux:
    array.switches.write(id, where, value);
    array.routesChanged();
    break;
  case RegisterKind::CoreControl:
    core->writeControl(value);
    break;
  case RegisterKind::ProcessorBus:
    core->processorBus = value;
    break;
  case RegisterKind::ChannelStatus:
  case RegisterKind::LockRequest:
  case RegisterKind::CoreStatus:
  case RegisterKind::Unknown:
    refuse("written", offset);
  }
}

/// A section of data that does not end on a word is loaded this way, into bytes that were never
/// written.
void Tile::writeMasked(uint32_t offset, uint32_t value, uint32_t mask) {
  const auto masks = std::bit_cast<std::array<uint8_t, kWordBytes>>(mask);
  const bool isWholeBytes =
      std::ranges::all_of(masks, [](uint8_t byte) { return byte == 0 || byte == 0xFF; });
  if (!coreMemory || !isWholeBytes || decodeRegister(kind, offset).kind != RegisterKind::DataMemory)
    return write(offset, (read(offset) & ~mask) | (value & mask));
  const auto bytes = std::bit_cast<std::array<uint8_t, kWordBytes>>(value);
  for (uint32_t byte = 0; byte < kWordBytes; ++byte)
    if (masks[byte] != 0)
      coreMemory->write(offset + byte, std::span(bytes).subspan(byte, 1));
}

bool Tile::isFreeDescriptor(uint32_t offset) const {
  const xdna::DecodedRegister where = decodeRegister(kind, offset);
  return where.kind == RegisterKind::Descriptor && !userOf(where.index);
}

const DmaChannel *Tile::userOf(int descriptor) const {
  for (const DmaChannel &channel : channels)
    if (channel.needs(descriptor))
      return &channel;
  return nullptr;
}

uint32_t Tile::readMemory(uint32_t offset) const {
  if (memory.firstUndefined(wordAt(offset)))
    context.fault(FaultKind::UnwrittenMemory, {id, offset},
                  "a register access reads memory that was never written");
  uint32_t word = 0;
  memory.read(wordAt(offset), &word);
  return word;
}

uint32_t Tile::requestLock(const xdna::DecodedRegister &where) {
  constexpr int kValueBits = 7;
  const int value =
      static_cast<int32_t>(where.within / kWordBytes << (32 - kValueBits)) >> (32 - kValueBits);
  Lock &lock = locks[where.index];
  if ((where.within & xdna::kLockRequestAcquire) != 0)
    return lock.tryAcquire(value) ? 1 : 0;
  lock.release(value, [] { return "a lock request"; });
  return 1;
}

void Tile::writeDescriptor(const xdna::DecodedRegister &where, uint32_t offset, uint32_t value) {
  if (const DmaChannel *user = userOf(where.index))
    context.fault(FaultKind::DescriptorInUse, {id, offset},
                  "descriptor {} is rewritten while a task of {} still needs it", where.index,
                  toString(user->id()));
  descriptors.setWord(where.index, where.within / kWordBytes, value);
}

void Tile::refuse(std::string_view access, uint32_t offset) const {
  context.fault(FaultKind::UnknownRegister, {id, offset},
                "the emulator knows no register here that can be {}", access);
}

} // namespace deploy::emulator
