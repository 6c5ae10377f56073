// Splits the values of a loop that live longer than its initiation interval.

#include "backend/aie2p/LongLifetimes.h"

#include "llvm/ADT/SmallVectorExtras.h"

#include <map>

using llvm::ArrayRef;
using llvm::StringRef;

namespace deploy::aie2p {
namespace {

struct CopyForm {
  StringRef pattern;
  int unitCount;
  int latency;
};

/// How to copy an operand of this class, perhaps in pieces.
std::optional<CopyForm> copyFormFor(const isa::Register &reg, bool isWhole) {
  if (reg.family == "dm" && isWhole)
    return CopyForm{"vmov.d dm, dm", 4, 3};
  if (reg.family == "dm" || reg.family.starts_with("cm"))
    return CopyForm{"vmov cm, cm", 2, 2};
  if (reg.family.starts_with("bm"))
    return CopyForm{"vmov bm, bm", 1, 2};
  if (reg.family == "x" || reg.family == "y")
    return CopyForm{"vmov x, x", 2, 1};
  if (reg.family == "ex")
    return CopyForm{"vmov ex, ex", 4, 1};
  if (reg.family == "wl")
    return CopyForm{"vmov w, w", 1, 1};
  if (reg.family == "r") // Vector code leaves the scalar unit idle.
    return CopyForm{"or r, r, r", 1, 1};
  return std::nullopt;
}

class LifetimeSplitter {
public:
  LifetimeSplitter(std::vector<Instr> &instrs, std::vector<Web> &webs, ArrayRef<int> cycles,
                   int span)
      : instrs(instrs), webs(webs), cycles(cycles), span(span), copiesAfter(instrs.size()) {}

  void run();

private:
  void splitOperand(int user, int operand);
  Place copyOf(Place source, int after, const Instr &user, int operand, CopyForm form);

  std::vector<Instr> &instrs;
  std::vector<Web> &webs;
  ArrayRef<int> cycles;
  int span;
  std::map<int, std::pair<int, isa::Access>> lastWrite; ///< By unit.
  std::vector<std::vector<Instr>> copiesAfter;
  std::map<std::tuple<int, int, int, int, int, const isa::RegisterClass *>, Place> copies;
};

Place LifetimeSplitter::copyOf(Place source, int after, const Instr &user, int operand,
                               CopyForm form) {
  const isa::RegisterClass *registers = user.form().operands[operand].registerClass;
  const isa::Register &standIn = user.standIn.reg(operand);
  int readUnits = int(std::ranges::count(user.reads, operand, &UnitAccess::operand));
  auto [entry, isNew] = copies.try_emplace(
      {source.web, source.offset, source.unitCount, readUnits, after, registers}, Place());
  if (!isNew)
    return entry->second;

  // The copy stays in the family of the original, on which the timing of its user depends.
  auto allowed = llvm::filter_to_vector(registers->members, [&](isa::RegisterId id) {
    return isa::registers()[id].family == standIn.family;
  });
  Place result{addWeb(webs, allowed), 0, source.unitCount};
  for (int offset = 0; offset < source.unitCount; offset += form.unitCount) {
    int unit = webs[user.places[operand].web].firstUnit + user.places[operand].offset + offset;
    if (llvm::none_of(user.reads, [&](const UnitAccess &read) { return read.unit == unit; }))
      continue;
    llvm::SmallVector<OperandSpec> operands(findSignature(form.pattern)->classes.size());
    operands[0].place = {result.web, offset, form.unitCount};
    for (OperandSpec &input : llvm::drop_begin(operands))
      input.place = {source.web, source.offset + offset, form.unitCount};
    copiesAfter[after].push_back(makeInstr(form.pattern, operands, webs));
    copiesAfter[after].back().prefersLate = true;
  }
  return entry->second = result;
}

void LifetimeSplitter::splitOperand(int user, int operand) {
  Instr &instr = instrs[user];
  const isa::Operand &formal = instr.form().operands[operand];
  bool isTied = formal.isWritten() || formal.follows >= 0 ||
                llvm::any_of(instr.form().operands,
                             [&](const isa::Operand &other) { return other.follows == operand; });
  if (isTied || formal.isFixed())
    return;

  int lifetime = 0, lastWriter = -1, readUnits = 0;
  for (const UnitAccess &read : instr.reads) {
    if (read.operand != operand)
      continue;
    ++readUnits;
    if (auto write = lastWrite.find(read.unit); write != lastWrite.end()) {
      auto [writer, timing] = write->second;
      lifetime = std::max(lifetime,
                          cycles[user] - cycles[writer] + isa::writeAfterRead(read.timing, timing));
      lastWriter = std::max(lastWriter, writer);
    }
  }
  if (lifetime <= span)
    return;
  Place original = instr.places[operand], place = original;
  std::optional<CopyForm> form =
      copyFormFor(instr.standIn.reg(operand), readUnits == original.unitCount);
  for (; form && lifetime > span; lifetime -= span + form->latency - 1)
    place = copyOf(place, lastWriter, instr, operand, *form);

  for (UnitAccess &read : instr.reads)
    if (read.operand == operand)
      read.unit += webs[place.web].firstUnit + place.offset -
                   (webs[original.web].firstUnit + original.offset);
  instr.places[operand] = place;
}

void LifetimeSplitter::run() {
  for (int index = 0; index < std::ssize(instrs); ++index) {
    for (int operand = 0; operand < std::ssize(instrs[index].places); ++operand)
      if (instrs[index].places[operand].web >= 0)
        splitOperand(index, operand);
    for (const UnitAccess &write : instrs[index].writes)
      lastWrite[write.unit] = {index, write.timing};
  }
  std::vector<Instr> merged;
  for (auto [instr, following] : llvm::zip(instrs, copiesAfter)) {
    merged.push_back(std::move(instr));
    llvm::append_range(merged, following);
  }
  instrs = std::move(merged);
}

} // namespace

void copyLongLivedValues(std::vector<Instr> &instrs, std::vector<Web> &webs, ArrayRef<int> cycles,
                         int interval, int margin) {
  LifetimeSplitter(instrs, webs, cycles, std::max(1, interval - margin)).run();
}

} // namespace deploy::aie2p
