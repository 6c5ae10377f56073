// Where each architectural register lies in a Machine.
#pragma once

#include "emulator/core/Machine.h"
#include "xdna/isa/Register.h"

namespace deploy::emulator {

/// A run of bytes in Machine::state.
struct Extent {
  uint32_t offset = 0;
  uint32_t bytes = 0;

  uint32_t end() const { return offset + bytes; }
  Place place() const { return static_cast<Place>(offset / kWordBytes); }
  bool overlaps(Extent other) const { return offset < other.end() && other.offset < end(); }
  bool contains(Extent other) const { return offset <= other.offset && other.end() <= end(); }
  bool operator==(const Extent &) const = default;
};

/// A narrow register fills a word, with zeros above its bits. Registers that join different files
/// (ex, qx) are not contiguous and have no extent; their parts do.
std::optional<Extent> extentOf(const xdna::isa::Register &reg);

/// The place of a register that has an extent.
Place placeOf(std::string_view name);

/// Gives every register its value after reset.
void resetRegisters(Machine &machine);

} // namespace deploy::emulator
