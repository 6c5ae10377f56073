// The assembler and the disassembler, in the syntax of llvm-aie.
#pragma once

#include "xdna/isa/Instruction.h"

#include <map>

namespace deploy::xdna::isa {

struct AssembledProgram {
  std::vector<uint8_t> code; ///< Starts at address 0.
  std::map<std::string, uint32_t, std::less<>> labels;
};

/// One bundle a line, with ";" between its instructions and "//" before a comment:
///
///       movxm ls, #body
///       .p2align 4
///   body:
///       vlda x0, [p0], #64; vmac dm0, dm0, x0, x1, r0
///
/// An immediate is an expression over numbers and labels.
/// A nop that is written out (nopa, nopb, nops, nopx, nopm, nopxm, nopv) keeps its slot, and so
/// lengthens the bundle. ".p2align" pads with nops; other directives are ignored. Throws InputError
/// with the line's number.
AssembledProgram assemble(std::string_view source);

/// Parses one instruction that uses no label. Throws InputError.
Instruction parseInstruction(std::string_view text);

std::string toString(const Instruction &instruction);
std::string toString(const Bundle &bundle);

/// Lists every bundle from address 0 on, one a line, with its address and bytes.
std::string disassemble(std::span<const uint8_t> code);

} // namespace deploy::xdna::isa
