// One compute tile's data memory, which knows which of its bytes hold a value.
#include "emulator/core/DataMemory.h"

#include <algorithm>
#include <bit>

namespace deploy::emulator {
namespace {

/// Calls `visit(lineAddress, mask)` for each line that the range touches, until it returns true.
template <typename Visit>
void forEachLine(uint32_t address, uint32_t bytes, Visit visit) {
  while (bytes > 0) {
    const uint32_t skipped = address % DataMemory::kLineBytes;
    const uint32_t count = std::min(bytes, DataMemory::kLineBytes - skipped);
    if (visit(address - skipped, ~uint64_t{0} >> (DataMemory::kLineBytes - count) << skipped))
      return;
    address += count;
    bytes -= count;
  }
}

/// Bounds the log of a tile whose core never runs, and so never empties it.
constexpr size_t kMaxTraffic = 4096;

} // namespace

DataMemory::DataMemory() {
  // As bf16 and as f32 this is a huge number, so a result that depends on it is visibly wrong.
  contents.fill(0x7B);
  undefined.fill(~uint64_t{0});
}

void DataMemory::write(uint32_t address, std::span<const uint8_t> data) {
  std::ranges::copy(data, contents.begin() + address);
  forEachLine(address, data.size(), [&](uint32_t line, uint64_t mask) {
    undefined[line / kLineBytes] &= ~mask;
    return false;
  });
}

void DataMemory::read(uint32_t address, std::span<uint8_t> data) const {
  std::copy_n(contents.begin() + address, data.size(), data.begin());
}

std::optional<uint32_t> DataMemory::firstUndefined(uint32_t address, uint32_t bytes) const {
  std::optional<uint32_t> first;
  forEachLine(address, bytes, [&](uint32_t line, uint64_t mask) {
    if (const uint64_t found = undefined[line / kLineBytes] & mask)
      first = line + std::countr_zero(found);
    return first.has_value();
  });
  return first;
}

void DataMemory::noteDmaWrite(uint32_t address, uint32_t bytes, Cycle begin, Cycle end) {
  if (dmaWrites.size() == kMaxTraffic)
    dmaWrites.erase(dmaWrites.begin(), dmaWrites.begin() + kMaxTraffic / 2);
  dmaWrites.push_back({address / kBankBytes, bytes, begin, std::max(end, begin + 1)});
}

} // namespace deploy::emulator
