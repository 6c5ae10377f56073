// One tile's parts, and its address space as the command processor and the processor bus see it.
#pragma once

#include "emulator/array/CoreDriver.h"
#include "emulator/array/DmaChannel.h"
#include "xdna/array/RegisterDecoder.h"

#include <deque>
#include <memory>

namespace deploy::emulator {

class Tile {
public:
  Tile(Array &array, xdna::TileId id);

  /// Faults on a register that is unknown, or that cannot be read or written.
  uint32_t read(uint32_t offset);
  void write(uint32_t offset, uint32_t value);
  void writeMasked(uint32_t offset, uint32_t value, uint32_t mask);

  /// Whether the offset is in a descriptor that no task needs.
  bool isFreeDescriptor(uint32_t offset) const;

  DmaChannel &channel(xdna::Channel channel) {
    return channels[2 * channel.index + static_cast<int>(channel.direction)];
  }

  const xdna::TileId id;
  const xdna::TileKind kind;
  std::vector<Lock> locks;
  DescriptorTable descriptors;
  std::deque<DmaChannel> channels;
  /// Empty in a shim.
  MemoryView memory;
  /// Only in a core tile.
  std::unique_ptr<DataMemory> coreMemory;
  std::unique_ptr<CoreDriver> core;

private:
  const DmaChannel *userOf(int descriptor) const;
  uint32_t readMemory(uint32_t offset) const;
  uint32_t requestLock(const xdna::DecodedRegister &where);
  void writeDescriptor(const xdna::DecodedRegister &where, uint32_t offset, uint32_t value);
  [[noreturn]] void refuse(std::string_view access, uint32_t offset) const;

  Array &array;
  Context &context;
};

} // namespace deploy::emulator
