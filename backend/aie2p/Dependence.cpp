// Applies the pipeline's rules (xdna/isa/Timing.h) to instructions on webs.

#include "backend/aie2p/Dependence.h"

namespace deploy::aie2p {

static bool mayAlias(const Instr &first, const Instr &second) {
  if (first.alias != second.alias || first.alias == Instr::Alias::Unordered)
    return false;
  if (first.alias == Instr::Alias::Ordered)
    return true;
  auto offset = [](const Instr &instr) {
    return instr.standIn.values[instr.form().find(isa::Role::Offset)];
  };
  return offset(first) < offset(second) + second.form().memoryBytes &&
         offset(second) < offset(first) + first.form().memoryBytes;
}

std::optional<int> memoryDistance(const Instr &first, const Instr &second) {
  if (first.form().hasSideEffects || second.form().hasSideEffects || mayAlias(first, second))
    return isa::memoryDistance(first.form(), second.form());
  return std::nullopt;
}

std::optional<int> distance(const Instr &first, const Instr &second, const PerFile<bool> &inOrder) {
  std::optional<int> result = memoryDistance(first, second);
  auto require = [&](int bundles) { result = std::max(result.value_or(bundles), bundles); };
  // `done` ends the program, so all that comes before it must be over.
  if (second.form().mnemonic == "done")
    require(isa::kPipelineCycles);
  for (const UnitAccess &write : first.writes)
    for (const UnitAccess &read : second.reads)
      if (write.unit == read.unit)
        require(flowDistance(write.timing, read.timing));
  for (const UnitAccess &write : second.writes) {
    auto competes = [&](const UnitAccess &other) {
      return other.unit == write.unit || (other.file == write.file && inOrder[write.file]);
    };
    for (const UnitAccess &read : first.reads)
      if (competes(read))
        require(isa::writeAfterRead(read.timing, write.timing));
    for (const UnitAccess &earlier : first.writes)
      if (competes(earlier))
        require(isa::writeAfterWrite(earlier.timing, write.timing));
  }
  return result;
}

} // namespace deploy::aie2p
