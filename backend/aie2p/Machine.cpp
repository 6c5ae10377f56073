// Builds the scheduler's view of an instruction, and keeps track of ports.

#include "backend/aie2p/Machine.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/Twine.h"

using llvm::ArrayRef;
using llvm::StringRef;

namespace deploy::aie2p {

/// The patterns that may do the same in another slot. A long form comes last.
static llvm::SmallVector<std::string> equivalentPatterns(StringRef pattern) {
  static const llvm::SmallVector<StringRef> kGroups[] = {
      {"mov", "movx", "mova", "movs", "movxm"}, {"vldb", "vlda"}, {"paddb", "padds", "padda"}};
  StringRef stem = pattern.take_until([](char c) { return c == ' ' || c == '.'; });
  for (const auto &group : kGroups)
    if (llvm::is_contained(group, stem) && stem != "movxm")
      return llvm::map_to_vector(
          group, [&](StringRef other) { return (other + pattern.substr(stem.size())).str(); });
  return {pattern.str()};
}

static bool canReplace(const isa::Form &form, const isa::Instruction &instruction) {
  if (form.operands.size() != instruction.form->operands.size())
    return false;
  for (auto [operand, original, value] :
       llvm::zip(form.operands, instruction.form->operands, instruction.values))
    if (operand.readCycle != original.readCycle || operand.writeCycle != original.writeCycle ||
        operand.bypass != original.bypass ||
        (!operand.isRegister() && !operand.range.contains(value)))
      return false;
  return true;
}

static Variant makeVariant(const isa::Form &form, isa::Instruction standIn,
                           std::optional<int> bank) {
  // Banks borrow the highest bits, which no real port has.
  constexpr int kFirstBankPort = 60;
  standIn.form = &form;
  isa::Reservation reservation = isa::reservationOf(standIn);
  if (bank)
    reservation[0].exclusive |= uint64_t(1) << (kFirstBankPort + *bank);
  Variant variant{&form};
  for (auto [offset, usage] : llvm::enumerate(reservation))
    if (usage.exclusive || usage.shared)
      variant.claims.push_back({int(offset), usage});
  return variant;
}

Instr makeInstr(StringRef pattern, ArrayRef<OperandSpec> operands, ArrayRef<Web> webs,
                std::optional<int> bank) {
  const Signature &signature = *findSignature(pattern);
  Instr instr{.standIn = {signature.form}, .hasEffects = signature.hasEffects()};
  for (auto [position, operand, spec] : llvm::enumerate(signature.form->operands, operands)) {
    int index = int(position);
    instr.places.push_back(spec.place);
    if (spec.place.web < 0) {
      instr.standIn.values[index] =
          operand.isRegister() ? signature.classes[index]->members.front() : spec.immediate;
      continue;
    }
    const Web &web = webs[spec.place.web];
    instr.standIn.values[index] =
        *subRegister(web.allowed.front(), spec.place.offset, spec.place.unitCount);
    for (int offset = 0; offset < spec.place.unitCount; ++offset) {
      int unit = web.firstUnit + spec.place.offset + offset;
      if (operand.isRead() && !(spec.undefinedUnits >> offset & 1))
        instr.reads.push_back({unit, web.file(), index, isa::readOf(instr.standIn, index)});
      if (operand.isWritten())
        instr.writes.push_back({unit, web.file(), index, isa::writeOf(instr.standIn, index)});
    }
  }
  for (const std::string &other : equivalentPatterns(pattern))
    if (const Signature *candidate = findSignature(other);
        candidate == &signature || (candidate && canReplace(*candidate->form, instr.standIn)))
      instr.variants.push_back(makeVariant(*candidate->form, instr.standIn, bank));
  return instr;
}

bool Instr::setsUpLoop() const {
  return llvm::any_of(writes, [&](const UnitAccess &write) {
    return llvm::is_contained({"ls", "le", "lc"}, standIn.reg(write.operand).name);
  });
}

bool Instr::raisesPressure() const {
  auto scarcity = [](llvm::ArrayRef<UnitAccess> accesses) {
    int most = 0;
    for (const UnitAccess &access : accesses)
      most =
          std::max(most, access.file == File::Accumulator ? 2 : int(access.file == File::Vector));
    return most;
  };
  return scarcity(writes) > scarcity(reads);
}

void preferIdleSlots(llvm::MutableArrayRef<Instr> instrs) {
  std::array<int, isa::kSlotCount> demand{};
  for (const Instr &instr : instrs)
    if (instr.variants.size() == 1)
      ++demand[int(instr.form().slot)];
  int &longDemand = demand[int(isa::Slot::Lng)];
  demand[int(isa::Slot::Alu)] += longDemand;
  demand[int(isa::Slot::Mv)] += longDemand;
  longDemand = std::numeric_limits<int>::max();
  for (Instr &instr : instrs)
    std::ranges::stable_sort(instr.variants, {}, [&](const Variant &variant) {
      return demand[int(variant.form->slot)];
    });
}

llvm::SmallVector<int, 2> MachineFunction::successors(int block) const {
  llvm::SmallVector<int, 2> result;
  if (block + 1 < std::ssize(blocks))
    result.push_back(block + 1);
  if (blocks[block].target >= 0)
    result.push_back(blocks[block].target);
  return result;
}

bool PortTable::isFree(ArrayRef<PortClaim> claims, int cycle) const {
  return llvm::none_of(claims, [&](const PortClaim &claim) {
    int index = indexOf(cycle + claim.offset);
    return index >= 0 && index < std::ssize(usage) && usage[index].conflicts(claim.usage);
  });
}

void PortTable::reserve(ArrayRef<PortClaim> claims, int cycle) {
  for (const PortClaim &claim : claims) {
    int index = indexOf(cycle + claim.offset);
    if (index < 0)
      continue;
    usage.resize(std::max<size_t>(usage.size(), index + 1));
    usage[index] |= claim.usage;
  }
}

std::optional<int> PortTable::findVariant(const Instr &instr, int cycle) const {
  for (auto [index, variant] : llvm::enumerate(instr.variants))
    if (isFree(variant.claims, cycle))
      return int(index);
  return std::nullopt;
}

} // namespace deploy::aie2p
