// One compute tile's data memory, which knows which of its bytes hold a value.
#pragma once

#include "xdna/array/Limits.h"

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace deploy::emulator {

/// A time or a duration, in cycles of the array's clock.
using Cycle = uint64_t;

/// A byte is *undefined* until it is written, and again if a core stores there a value that it
/// computed from undefined bytes. Undefined bytes start as junk, not as zeros. Addresses count from
/// the start of this memory; the caller keeps them in range.
class DataMemory {
public:
  static constexpr uint32_t kBytes = xdna::kCoreTileLimits.memoryBytes;
  static constexpr uint32_t kBankBytes = xdna::kCoreBankBytes;
  static constexpr uint32_t kBanks = kBytes / kBankBytes;
  /// The widest access. Definedness is kept as one mask for each aligned line.
  static constexpr uint32_t kLineBytes = 64;

  /// A DMA write that the core has not yet paid bank stalls for.
  struct Traffic {
    uint32_t bank;
    uint32_t bytes;
    Cycle begin;
    Cycle end;
  };

  DataMemory();

  void write(uint32_t address, std::span<const uint8_t> data);
  /// Reads defined and undefined bytes alike. Whoever sends them on asks firstUndefined().
  void read(uint32_t address, std::span<uint8_t> data) const;
  std::optional<uint32_t> firstUndefined(uint32_t address, uint32_t bytes) const;

  /// Tells the tile's core that a DMA channel writes `bytes` near `address` during [begin, end).
  /// It may be called at either end of that time, once for a whole burst.
  void noteDmaWrite(uint32_t address, uint32_t bytes, Cycle begin, Cycle end);

  /// The core's direct view. Bit i of a line's mask is set if byte i of the line is undefined.
  uint8_t *data() { return contents.data(); }
  uint64_t &undefinedMask(uint32_t address) { return undefined[address / kLineBytes]; }
  std::vector<Traffic> &traffic() { return dmaWrites; }

private:
  alignas(kLineBytes) std::array<uint8_t, kBytes> contents;
  std::array<uint64_t, kBytes / kLineBytes> undefined;
  std::vector<Traffic> dmaWrites;
};

} // namespace deploy::emulator
