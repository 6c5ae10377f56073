// The host's memory as the shims see it: the dispatch's buffers, and the bandwidth that they share.
#pragma once

#include "emulator/core/DataMemory.h"
#include "xdna/array/Geometry.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

namespace deploy::emulator {

class Dram {
public:
  struct Place {
    size_t buffer;
    uint64_t offset;
  };

  explicit Dram(double bytesPerCycle) : bytesPerCycle(bytesPerCycle) {}

  /// Gives the buffers new addresses, as the host may, so that a stale descriptor finds nothing.
  void attach(std::span<const std::span<uint8_t>> newBuffers) {
    buffers = newBuffers;
    firstSlot = (firstSlot + kSlotsPerDispatch) % kSlots;
    readBytes = writeBytes = 0;
  }
  void detach() { buffers = {}; }

  std::span<uint8_t> buffer(size_t index) const { return buffers[index]; }

  uint64_t addressOf(Place place) const {
    return (firstSlot + 1 + place.buffer) * kSlotBytes + kSlotStart + place.offset;
  }
  std::optional<Place> placeOf(uint64_t address) const {
    const uint64_t distance = address - addressOf({0, 0});
    if (distance / kSlotBytes >= std::min<uint64_t>(buffers.size(), kSlotsPerDispatch - 1))
      return std::nullopt;
    return Place{distance / kSlotBytes, distance % kSlotBytes};
  }

  /// Queues a burst behind those of the other streams, and returns when it ends. Each of its bytes
  /// takes the bandwidth of `costFactor` bytes.
  Cycle transfer(Cycle now, xdna::Direction direction, uint64_t bytes, double costFactor) {
    (direction == xdna::Direction::MM2S ? readBytes : writeBytes) += bytes;
    busyUntil = std::max(busyUntil, static_cast<double>(now)) +
                static_cast<double>(bytes) * costFactor / bytesPerCycle;
    return static_cast<Cycle>(std::ceil(busyUntil));
  }

  /// Since attach().
  uint64_t readBytes = 0;
  uint64_t writeBytes = 0;

private:
  // A shim's 48-bit address space is cut into slots, one for each buffer. A buffer starts part of
  // the way into its slot, so that both words of a descriptor's address have to be patched.
  static constexpr uint64_t kSlotBytes = uint64_t{1} << 38;
  static constexpr uint64_t kSlots = uint64_t{1} << 10;
  static constexpr uint64_t kSlotStart = 0x80000000;
  static constexpr uint64_t kSlotsPerDispatch = 8;

  double bytesPerCycle;
  std::span<const std::span<uint8_t>> buffers;
  uint64_t firstSlot = 0;
  double busyUntil = 0;
};

} // namespace deploy::emulator
