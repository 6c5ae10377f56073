// A core's loads and stores: the address map, alignment, and the bytes that are undefined.
#pragma once

#include "emulator/core/Action.h"

#include <cstring>

namespace deploy::emulator {

inline DataMemory &memoryAt(Machine &machine, uint32_t address) {
  DataMemory *memory = machine.windows[address / DataMemory::kBytes];
  if (!memory)
    fail("there is no data memory at {:#x}", address);
  return *memory;
}

/// A mask of the lowest `bytes`, from 1 to 64.
inline uint64_t lowBytes(uint32_t bytes) {
  return ~uint64_t{0} >> (DataMemory::kLineBytes - bytes);
}

/// Bit i is set if byte i of an access within one line is undefined.
inline uint64_t undefinedBytes(DataMemory &memory, uint32_t address, uint32_t bytes) {
  return (memory.undefinedMask(address % DataMemory::kBytes) >>
          (address % DataMemory::kLineBytes)) &
         lowBytes(bytes);
}

inline void checkAlignment(uint32_t address, uint32_t bytes) {
  if (address % bytes != 0)
    fail("misaligned access: {} bytes at {:#x}", bytes, address);
}

template <size_t Bytes>
void load(Context context, Raw<Bytes> &value, uint32_t address) {
  Machine &machine = context.machine;
  checkAlignment(address, Bytes);
  DataMemory &memory = memoryAt(machine, address);
  ++machine.bankAccesses[address / DataMemory::kBankBytes];
  std::memcpy(value.data(), memory.data() + address % DataMemory::kBytes, Bytes);
  // The core starts to keep shadows from here on.
  if (undefinedBytes(memory, address, Bytes) != 0 && !machine.tracking)
    machine.stop = nullptr;
}

/// Writes bytes that lie within one line.
inline void storeBytes(Machine &machine, uint32_t address, const uint8_t *data, uint32_t bytes) {
  DataMemory &memory = memoryAt(machine, address);
  ++machine.bankAccesses[address / DataMemory::kBankBytes];
  std::memcpy(memory.data() + address % DataMemory::kBytes, data, bytes);
  const uint32_t skipped = address % DataMemory::kLineBytes;
  const uint64_t written = lowBytes(bytes) << skipped;
  uint64_t &undefined = memory.undefinedMask(address % DataMemory::kBytes);
  undefined = (undefined & ~written) | ((machine.undefinedToStore << skipped) & written);
  machine.undefinedToStore = 0;
}

template <size_t Bytes>
void store(Context context, uint32_t address, const Raw<Bytes> &value) {
  checkAlignment(address, Bytes);
  storeBytes(context.machine, address, value.data(), Bytes);
}

} // namespace deploy::emulator
