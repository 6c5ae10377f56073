// Bulk copies between a stream and any of the three kinds of memory.
#pragma once

#include "emulator/array/AddressWalker.h"
#include "emulator/core/DataMemory.h"

#include <optional>
#include <span>
#include <vector>

namespace deploy::emulator {

/// Bytes, and which of them are undefined, in the form that DataMemory uses. The host's memory is
/// always defined. A segment's offset counts from the view's start; the caller keeps it in range.
class MemoryView {
public:
  MemoryView() = default;
  explicit MemoryView(std::span<uint8_t> bytes, uint64_t *undefinedLines = nullptr)
      : bytes(bytes), undefinedLines(undefinedLines) {}
  explicit MemoryView(DataMemory &memory)
      : MemoryView({memory.data(), DataMemory::kBytes}, &memory.undefinedMask(0)) {}

  uint64_t size() const { return bytes.size(); }

  void read(const AddressRun &segment, uint32_t *words) const;
  void write(const AddressRun &segment, const uint32_t *words) const;
  /// The offset of the segment's first undefined byte.
  std::optional<uint64_t> firstUndefined(const AddressRun &segment) const;

private:
  bool isSurelyDefined(const AddressRun &segment) const;

  std::span<uint8_t> bytes;
  uint64_t *undefinedLines = nullptr;
};

/// The memories of the row of memory tiles. They lie end to end, as each tile's DMA sees its own
/// between those of its neighbours.
class MemoryTileRow {
public:
  MemoryTileRow();
  MemoryView view(int firstColumn, int columns);

private:
  std::vector<uint8_t> bytes;
  std::vector<uint64_t> undefinedLines;
};

} // namespace deploy::emulator
