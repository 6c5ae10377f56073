// Where each architectural register lies in a Machine.
#include "emulator/core/RegisterFile.h"

#include <algorithm>

namespace deploy::emulator {
namespace {

namespace isa = xdna::isa;

/// The extent of each unit. The widest family of each file goes first, so that every register of
/// that file is contiguous, and vectors go before scalars, so that they are aligned.
std::vector<Extent> layOutUnits() {
  std::vector<Extent> extents(isa::kUnitCount);
  uint32_t offset = 0;
  const auto add = [&](const isa::Register &reg) {
    for (const isa::UnitId unit : reg.units) {
      if (extents[unit].bytes != 0)
        continue;
      extents[unit] = {offset, std::max<uint32_t>(isa::registers()[unit].bits / 8, kWordBytes)};
      offset = extents[unit].end();
    }
  };
  for (const std::string_view family : {"dm", "y", "lf", "sf", "lfe", "q", "e", "l", "ds"})
    for (const isa::Register &reg : isa::registers())
      if (reg.family == family)
        add(reg);
  std::ranges::for_each(isa::registers(), add);
  return extents;
}

} // namespace

std::optional<Extent> extentOf(const isa::Register &reg) {
  static const std::vector<Extent> units = layOutUnits();
  Extent whole{units[reg.units.front()].offset, 0};
  for (const isa::UnitId unit : reg.units) {
    if (units[unit].offset != whole.end())
      return std::nullopt;
    whole.bytes += units[unit].bytes;
  }
  return whole;
}

Place placeOf(std::string_view name) {
  return extentOf(isa::getRegister(name)).value_or(Extent{}).place();
}

void resetRegisters(Machine &machine) {
  std::fill_n(machine.bytes(0), Machine::kRegisterBytes, 0);
  for (const isa::Register &reg : isa::registers())
    if (reg.name.ends_with("sign1"))
      machine.at<uint32_t>(placeOf(reg.name)) = 1;
}

} // namespace deploy::emulator
