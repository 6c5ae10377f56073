// Rungs 8 and 9: one probe for each instruction form that the compiler may emit.
//
// The probes are derived from the instruction table. A probe runs its instruction once for each of
// some *cases*. A case is a piece of the core's memory:
//
//     the registers that it reads | memory for it to access | the registers that it writes
#include "runtime/selftest/EdgeValues.h"
#include "runtime/selftest/Rig.h"
#include "xdna/isa/Assembly.h"

#include <algorithm>
#include <cstring>
#include <regex>

namespace deploy::selftest {
namespace {

namespace isa = xdna::isa;
using isa::Form;
using isa::Register;
using isa::Role;

/// The forms, as regular expressions on their names. Locks, jumps, the bus and the FIFOs have
/// probes of their own.
constexpr auto kEmitted = std::to_array<std::string_view>({
    R"((add|sub|and|or|xor|eqz?|nez?|geu?|ltu?|[al]shl|mul|mac|sel\.\w+) r,.*)",
    R"((add\.nc|mov|movxm) movdst,.*|mov[as] .*|movx (movxdst|cr), #i|padd[abs](\.2d)? \[p\],.*)",
    R"((lda|st)(\.2d)? word, \[p.*|v(lda|ldb|st)(\.[23]d)? (x|bm), \[p.*)",
    R"(v(lda|st)(\.[23]d)?\.(conv\.\w+\.\w+|ups\.4x|srs\.4x) cm,.*|v(ldb|st)(\.[23]d)?\.(un)?pack x,.*)",
    R"(v(add|sub|sel|lt|max_lt|min_ge|bcst)\.(8|16|32|bf16) .*|vb(and|or) .*|vextract\.32 .*#i.*)",
    R"(vld[ab]\.128 w, \[p, #i\]|vextbcst\.(64|128) x, x, #i)",
    R"(vshuffle (x|bm4),.*|vmov (cm|v512),.*|v(mov\.d|clr) .*|v(ups|srs)\.2x (cm, x|x, cm),.*)",
    R"(vconv\.(bf16\.fp32 x|fp32\.bf16 cm|bfp16ebs8\.fp32 ex),.*)",
    R"(v(add|sub)(\.f)? dm, dm, dm, r|v(mul|negmul|mac|msc|addmac)(\.f)? (dm, )+(x, x|y, y|ex, ex), r)",
});

// The registers of the loop around the instruction: p5 for its accesses, and these.
constexpr std::string_view kCaseAddress = "r12", kCasesLeft = "r13", kScratch = "r14";

constexpr size_t kLineBytes = 64;
/// What a load or a store may reach. Its pointer starts in the middle.
constexpr size_t kWindowBytes = 8 * kLineBytes;

bool mentions(const Form &form, std::string_view text) {
  return form.name.find(text) != std::string::npos;
}

bool isFloat(const Form &form) {
  return form.operation.ends_with(".f") || mentions(form, "bf16") || mentions(form, "fp32");
}

bool isEmitted(const Form &form) {
  static const std::vector<std::regex> patterns = [] {
    std::vector<std::regex> list;
    list.reserve(std::size(kEmitted));
    for (std::string_view pattern : kEmitted)
      list.emplace_back(pattern.begin(), pattern.end());
    return list;
  }();
  const bool isIntegerOfPairs = mentions(form, "y, y") && !isFloat(form);
  return !isIntegerOfPairs && std::ranges::any_of(patterns, [&](const std::regex &pattern) {
    return std::regex_match(form.name, pattern);
  });
}

/// The values of a form's last operand that select the modes which the compiler uses.
std::vector<int32_t> modesOf(const Form &form) {
  if (form.operation == "vshuffle") {
    std::vector<int32_t> all(56);
    std::ranges::generate(all, [mode = 0]() mutable { return mode++; });
    return all;
  }
  if (form.slot != isa::Slot::Vec || form.operation == "vclr")
    return {};
  // Configuration words (Xilinx/llvm-aie, clang/lib/Headers/aie2p/aie2p_vmult.h). Bit 0 zeroes the
  // accumulator, 8 and 9 make the factors signed, and 10 shifts the accumulator.
  constexpr int32_t kInt8Product = 8, kBfp16Product = 12, kLanesOfFloats = 60, kLanesOf16Bits = 90;
  if (isFloat(form))
    return mentions(form, "ex")
               ? std::vector{kBfp16Product | 0x300, kBfp16Product | 0x301, kBfp16Product}
               : std::vector{kLanesOfFloats, kLanesOfFloats | 0x300, kLanesOfFloats | 1};
  if (!mentions(form, "x, x"))
    return {0};
  return {kInt8Product,           kInt8Product | 0x100,  kInt8Product | 0x200,
          kInt8Product | 0x300,   kInt8Product | 0x301,  kLanesOf16Bits,
          kLanesOf16Bits | 0x300, kLanesOf16Bits | 0x400};
}

/// Gives each operand a register that no other has, and none of the loop's.
isa::Instruction instanceOf(const Form &form) {
  isa::UnitSet taken;
  for (std::string_view name : {kCaseAddress, kCasesLeft, kScratch, std::string_view("p5")})
    taken |= isa::getRegister(name).unitSet;
  for (const isa::Operand &operand : form.operands)
    if (operand.isFixed())
      taken |= isa::registers()[operand.registerClass->members.front()].unitSet;

  isa::Instruction instruction{&form};
  for (int index = 0; index < std::ssize(form.operands); ++index) {
    const isa::Operand &operand = form.operands[index];
    if (!operand.isRegister()) {
      const int64_t wanted = operand.role == Role::Offset ? operand.range.step : 1;
      instruction.values[index] = int32_t(std::clamp(wanted, operand.range.min, operand.range.max));
    } else if (operand.isFixed()) {
      instruction.values[index] = operand.registerClass->members.front();
    } else if (operand.follows < 0) {
      // Of a class with several families, the one that the compiler uses most.
      const auto rank = [&](isa::RegisterId id) {
        const Register &candidate = isa::registers()[id];
        const bool isUsual = candidate.family == "r" || candidate.family == "x" ||
                             candidate.family == "p" || candidate.name == "crsat";
        return std::tuple((candidate.unitSet & taken).any(), !isUsual, id);
      };
      instruction.values[index] = std::ranges::min(operand.registerClass->members, {}, rank);
      taken |= instruction.reg(index).unitSet;
    }
  }
  for (int index = 0; index < std::ssize(form.operands); ++index)
    if (form.operands[index].follows >= 0)
      instruction.values[index] = isa::impliedRegister(instruction, index);
  return instruction;
}

/// A register that one load or store moves, and its place in a case.
struct Piece {
  const Register *reg;
  /// The operand that it is a part of.
  int operand;
  size_t offset = 0;

  size_t bytes() const { return reg->bits > 32 ? kLineBytes : xdna::kWordBytes; }
};

void appendPieces(std::vector<Piece> &pieces, const Register &reg, int operand) {
  if (!reg.parts.empty() && reg.family != "x") {
    for (isa::RegisterId part : reg.parts)
      appendPieces(pieces, isa::registers()[part], operand);
  } else if (std::ranges::count(pieces, &reg, &Piece::reg) == 0) {
    pieces.push_back({&reg, operand});
  }
}

/// Gives the pieces their places from `offset` on, and returns the end of the last one's line.
size_t place(std::vector<Piece> &pieces, size_t offset) {
  std::ranges::stable_sort(pieces, std::greater(), &Piece::bytes);
  for (Piece &piece : pieces)
    piece.offset = std::exchange(offset, offset + piece.bytes());
  return (offset + kLineBytes - 1) / kLineBytes * kLineBytes;
}

class InstructionProbe {
public:
  explicit InstructionProbe(const Form &form);
  Trial build() const;

private:
  std::string program(size_t cases) const;
  Bytes caseAt(size_t index, Values values) const;
  uint32_t scalarFor(const Piece &piece, size_t index) const;
  Lanes lanesOf(const Piece &piece) const;

  const Form &form;
  isa::Instruction instruction;
  std::vector<int32_t> modes;
  std::vector<Piece> inputs, outputs;
  size_t window = 0, results = 0, caseBytes = 0;
};

InstructionProbe::InstructionProbe(const Form &form)
    : form(form), instruction(instanceOf(form)), modes(modesOf(form)) {
  for (int index = 0; index < std::ssize(form.operands); ++index) {
    const isa::Operand &operand = form.operands[index];
    if (!operand.isRegister() || operand.role == Role::Sign)
      continue;
    const Register &reg = instruction.reg(index);
    const bool isFlagsOrMask = reg.name.starts_with("sr") || reg.name.ends_with("mask");
    if (operand.isRead() && !isFlagsOrMask)
      appendPieces(inputs, reg, index);
    // A product of 32 floats leaves the accumulator's upper half undefined.
    const bool isHalf = form.slot == isa::Slot::Vec && isFloat(form) && mentions(form, " x, x");
    if (operand.isWritten() && !isFlagsOrMask)
      appendPieces(outputs, isHalf ? isa::registers()[reg.parts.front()] : reg, index);
  }
  window = place(inputs, 0);
  const size_t windowEnd = window + (form.memory == isa::MemoryAccess::None ? 0 : kWindowBytes);
  results = form.memory == isa::MemoryAccess::Store ? window : windowEnd;
  caseBytes = place(outputs, windowEnd);
}

std::string InstructionProbe::program(size_t cases) const {
  const auto access = [](const Piece &piece, bool loads) {
    const std::string &name = piece.reg->spelling;
    std::string text = std::format("movxm {0}, #{2}\nadd {0}, {0}, {1}\nnop\nmov p5, {0}\nnop\n",
                                   kScratch, kCaseAddress, piece.offset);
    if (piece.bytes() == kLineBytes)
      return text + settled(std::format("{} {}, [p5, #0]",
                                        !loads                     ? "vst"
                                        : piece.reg->family == "x" ? "vldb"
                                                                   : "vlda",
                                        name));
    if (isa::getRegisterClass("word").contains(piece.reg->id))
      return text + settled(std::format("{} {}, [p5, #0]", loads ? "lda" : "st", name));
    return text + (loads ? settled(std::format("lda {}, [p5, #0]", kScratch)) +
                               settled(std::format("mov {}, {}", name, kScratch))
                         : settled(std::format("mov {}, {}", kScratch, name)) +
                               settled(std::format("st {}, [p5, #0]", kScratch)));
  };
  std::string text = std::format("movxm {}, #{}\nmovxm {}, #{}\n.p2align 4\nagain:\n", kCaseAddress,
                                 kCoreMemory, kCasesLeft, cases);
  for (const Piece &piece : inputs)
    text += access(piece, true);
  text += settled(isa::toString(instruction));
  for (const Piece &piece : outputs)
    text += access(piece, false);
  return text + settled(std::format(
                    "movxm {0}, #{3}\nadd {1}, {1}, {0}\nadd {2}, {2}, #-1\nnop\njnz {2}, #again",
                    kScratch, kCaseAddress, kCasesLeft, caseBytes));
}

uint32_t InstructionProbe::scalarFor(const Piece &piece, size_t index) const {
  const std::string &family = piece.reg->family;
  const auto pick = [&](std::vector<int32_t> list) { return list[index % list.size()]; };
  if (form.operands[piece.operand].role == Role::Pointer)
    return kCoreMemory + index * caseBytes + window + kWindowBytes / 2;
  // The cases go through every combination of a walk's two counters at and before their ends.
  if (family == "dc")
    return 1 + (index >> piece.reg->index / 4 & 1);
  if (family == "dn")
    return 2;
  if (family == "m" || family == "dj")
    return kLineBytes * (family == "m" ? -2 : 1 + piece.reg->index / 4);
  if (family == "s")
    return pick({0, 1, 7, 15});
  // The compiler's code rounds to nearest even, and has every other control register at 0 but for
  // the width that it packs.
  if (family.starts_with("cr"))
    return family == "crrnd" ? 12 : family.ends_with("packsize") ? 1 : 0;
  const bool isLast = piece.operand == form.explicitCount - 1;
  if (isLast && !modes.empty())
    return pick(modes);
  if (isLast && form.operation.ends_with("shl"))
    return pick({0, 1, -1, 7, -7, 31, -31, 16});
  uint32_t word = 0;
  std::memcpy(
      &word,
      edgeValues(Lanes::Integer, Values::Ordinary, 16 * index + piece.operand, sizeof word).data(),
      sizeof word);
  return word;
}

Lanes InstructionProbe::lanesOf(const Piece &piece) const {
  const std::string &family = piece.reg->family;
  if (family == "el" || family == "eh")
    return Lanes::Exponent;
  if (!isFloat(form) || instruction.reg(piece.operand).family == "ex")
    return Lanes::Integer;
  return family == "x" ? Lanes::Bf16 : Lanes::Float32;
}

Bytes InstructionProbe::caseAt(size_t index, Values values) const {
  Bytes bytes(caseBytes, kPoisonByte);
  const auto fill = [&](size_t offset, size_t size, Lanes lanes) {
    std::ranges::copy(edgeValues(lanes, values, index * caseBytes + offset, size), &bytes[offset]);
  };
  for (const Piece &piece : inputs) {
    if (piece.bytes() == kLineBytes || lanesOf(piece) == Lanes::Exponent) {
      fill(piece.offset, piece.bytes(), lanesOf(piece));
    } else {
      const uint32_t word = scalarFor(piece, index);
      std::memcpy(&bytes[piece.offset], &word, sizeof word);
    }
  }
  if (form.memory == isa::MemoryAccess::Load)
    fill(window, kWindowBytes, isFloat(form) ? Lanes::Bf16 : Lanes::Integer);
  return bytes;
}

Trial InstructionProbe::build() const {
  const size_t ordinary = std::max<size_t>(modes.size(), isFloat(form) ? 4 : 8);
  const size_t cases = isFloat(form) ? 2 * ordinary : ordinary;
  Bytes memory;
  std::vector<Record> records;
  for (size_t index = 0; index < cases; ++index) {
    const bool isSpecial = index >= ordinary;
    std::ranges::copy(caseAt(index, isSpecial ? Values::Special : Values::Ordinary),
                      std::back_inserter(memory));
    std::string name = std::format("case {} of `{}`", index, isa::toString(instruction));
    if (!modes.empty())
      name += std::format(", in mode {}", modes[index % modes.size()]);
    records.push_back({name, index * caseBytes + results, caseBytes - results, isSpecial});
  }
  Trial trial = runOnCore(memory, program(cases));
  trial.records = std::move(records);
  return trial;
}

} // namespace

Probes instructionProbes() {
  Probes probes;
  for (const Form &form : isa::forms()) {
    if (!isEmitted(form))
      continue;
    const bool onlyMoves = form.operation.find('.') == std::string::npos;
    const bool walks =
        form.addressing == isa::Addressing::Walk2D || form.addressing == isa::Addressing::Walk3D;
    probes.push_back({.rung = onlyMoves && walks ? Rung::Walks : Rung::Arithmetic,
                      .name = form.name,
                      .build = [&form] { return InstructionProbe(form).build(); },
                      .reportsBits = isFloat(form) && form.memory == isa::MemoryAccess::None});
  }
  return probes;
}

} // namespace deploy::selftest
