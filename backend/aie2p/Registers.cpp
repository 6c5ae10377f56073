// Classifies physical registers, and finds the sets in which webs compete.

#include "backend/aie2p/Registers.h"

#include "llvm/ADT/StringSwitch.h"

namespace deploy::aie2p {

File fileOf(isa::RegisterId id) {
  static const std::vector<File> files = [] {
    std::vector<File> result;
    for (const isa::Register &reg : isa::registers())
      result.push_back(llvm::StringSwitch<File>(isa::registers()[reg.units.front()].family)
                           .Case("r", File::Scalar)
                           .Case("p", File::Pointer)
                           .Cases("m", "dn", "dj", "dc", File::Walk)
                           .Case("s", File::Shift)
                           .Cases("wl", "wh", "el", "eh", File::Vector)
                           .StartsWith("bm", File::Accumulator)
                           .Cases("lfl", "lfh", "sfl", "sfh", File::Fifo)
                           .Default(File::State));
    return result;
  }();
  return files[id];
}

llvm::StringRef fileName(File file) {
  constexpr PerFile<llvm::StringRef> kNames = {
      {"scalar", "pointer", "walk", "shift", "vector", "accumulator", "FIFO", "state"}};
  return kNames[file];
}

int fileSize(File file) {
  constexpr PerFile<std::string_view> kClasses = {{"r", "p", "d", "s", "x", "dm", "lf", "sp"}};
  return int(isa::getRegisterClass(kClasses[file]).members.size());
}

std::optional<isa::RegisterId> subRegister(isa::RegisterId whole, int firstUnit, int unitCount) {
  const isa::Register &reg = isa::registers()[whole];
  if (firstUnit == 0 && unitCount == std::ssize(reg.units))
    return whole;
  for (isa::RegisterId part : reg.parts) {
    int partUnits = int(isa::registers()[part].units.size());
    if (firstUnit >= 0 && firstUnit + unitCount <= partUnits)
      return subRegister(part, firstUnit, unitCount);
    firstUnit -= partUnits;
  }
  return std::nullopt;
}

int countUnits(llvm::ArrayRef<Web> webs) {
  return webs.empty() ? 0 : webs.back().firstUnit + webs.back().unitCount();
}

int addWeb(std::vector<Web> &webs, llvm::ArrayRef<isa::RegisterId> allowed) {
  webs.push_back({{allowed.begin(), allowed.end()}, countUnits(webs)});
  return int(webs.size()) - 1;
}

PressureSets::PressureSets(llvm::ArrayRef<Web> webs, const PerFile<int> &withheld) {
  std::vector<isa::UnitSet> confinement(countUnits(webs));
  std::vector<isa::UnitSet> distinct;
  for (const Web &web : webs) {
    for (int unit = 0; unit < web.unitCount(); ++unit) {
      isa::UnitSet &units = confinement[web.firstUnit + unit];
      for (isa::RegisterId id : web.allowed)
        units.set(isa::registers()[id].units[unit]);
      if (llvm::is_contained(distinct, units))
        continue;
      distinct.push_back(units);
      int size = fileSize(web.file()), count = int(units.count());
      sets.push_back({web.file(), std::max(1, count * (size - withheld[web.file()]) / size),
                      count < size && web.file() <= File::Pointer});
    }
  }
  for (const isa::UnitSet &units : confinement) {
    llvm::SmallVector<int, 4> &memberships = ofUnit.emplace_back();
    for (auto [index, set] : llvm::enumerate(distinct))
      if ((units & set) == units)
        memberships.push_back(int(index));
  }
}

} // namespace deploy::aie2p
