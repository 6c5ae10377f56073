// Most of what a model moves passes through these loops, often in runs of 8 or 16 bytes.
#include "emulator/array/MemoryView.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace deploy::emulator {
namespace {

using xdna::kWordBytes;
constexpr uint64_t kLineBytes = DataMemory::kLineBytes;

/// With a run length that is known at compile time, each copy is a move or two and not a call.
template <size_t FixedBytes>
void copyRuns(uint8_t *to, size_t toStep, const uint8_t *from, size_t fromStep, size_t runs,
              size_t bytes) {
  for (size_t run = 0; run < runs; ++run)
    std::memcpy(to + run * toStep, from + run * fromStep, FixedBytes != 0 ? FixedBytes : bytes);
}

void copyRuns(uint8_t *to, size_t toStep, const uint8_t *from, size_t fromStep, size_t runs,
              size_t bytes) {
  const auto copy = bytes == 4    ? copyRuns<4>
                    : bytes == 8  ? copyRuns<8>
                    : bytes == 16 ? copyRuns<16>
                    : bytes == 32 ? copyRuns<32>
                                  : copyRuns<0>;
  copy(to, toStep, from, fromStep, runs, bytes);
}

/// Calls `visit(line, mask)` for each part of the segment that lies in one line.
template <typename Visit>
void forEachLine(const AddressRun &segment, Visit visit) {
  for (uint64_t run = 0; run < segment.runs; ++run) {
    uint64_t at = (segment.offsetWords + run * segment.stepWords) * kWordBytes;
    for (const uint64_t end = at + uint64_t{segment.runWords} * kWordBytes; at < end;) {
      const uint64_t skipped = at % kLineBytes;
      const uint64_t count = std::min(end - at, kLineBytes - skipped);
      visit(at / kLineBytes, ~uint64_t{0} >> (kLineBytes - count) << skipped);
      at += count;
    }
  }
}

} // namespace

void MemoryView::read(const AddressRun &segment, uint32_t *words) const {
  const size_t runBytes = size_t{segment.runWords} * kWordBytes;
  copyRuns(reinterpret_cast<uint8_t *>(words), runBytes, &bytes[segment.offsetWords * kWordBytes],
           segment.stepWords * kWordBytes, segment.runs, runBytes);
}

void MemoryView::write(const AddressRun &segment, const uint32_t *words) const {
  const size_t runBytes = size_t{segment.runWords} * kWordBytes;
  copyRuns(&bytes[segment.offsetWords * kWordBytes], segment.stepWords * kWordBytes,
           reinterpret_cast<const uint8_t *>(words), runBytes, segment.runs, runBytes);
  if (!isSurelyDefined(segment))
    forEachLine(segment, [&](uint64_t line, uint64_t mask) { undefinedLines[line] &= ~mask; });
}

std::optional<uint64_t> MemoryView::firstUndefined(const AddressRun &segment) const {
  std::optional<uint64_t> first;
  if (!isSurelyDefined(segment))
    forEachLine(segment, [&](uint64_t line, uint64_t mask) {
      if (const uint64_t found = undefinedLines[line] & mask; found != 0 && !first)
        first = line * kLineBytes + std::countr_zero(found);
    });
  return first;
}

/// Once a buffer has been used, all lines under a segment are wholly defined. Unless the segment is
/// sparse, seeing that is several times quicker than masking each run.
bool MemoryView::isSurelyDefined(const AddressRun &segment) const {
  constexpr uint64_t kMostLinesPerRun = 4;
  if (!undefinedLines)
    return true;
  if (segment.stepWords > segment.runWords + kMostLinesPerRun * kLineBytes / kWordBytes)
    return false;
  const uint64_t lastByte = (segment.offsetWords + segment.extentWords()) * kWordBytes - 1;
  uint64_t undefined = 0;
  for (uint64_t line = segment.offsetWords * kWordBytes / kLineBytes; line <= lastByte / kLineBytes;
       ++line)
    undefined |= undefinedLines[line];
  return undefined == 0;
}

MemoryTileRow::MemoryTileRow()
    : bytes(size_t{xdna::kColumns} * xdna::kMemoryTileLimits.memoryBytes),
      undefinedLines(bytes.size() / kLineBytes, ~uint64_t{0}) {}

MemoryView MemoryTileRow::view(int firstColumn, int columns) {
  constexpr size_t kTileBytes = xdna::kMemoryTileLimits.memoryBytes;
  const size_t start = firstColumn * kTileBytes;
  return MemoryView(std::span(bytes).subspan(start, columns * kTileBytes),
                    &undefinedLines[start / kLineBytes]);
}

} // namespace deploy::emulator
