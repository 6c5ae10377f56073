// Instructions, which are forms with their operands filled in, and bundles of them.
#pragma once

#include "xdna/isa/Form.h"

#include <array>

namespace deploy::xdna::isa {

inline constexpr int kMaxOperands = 12;

struct Instruction {
  const Form *form = nullptr;
  /// A register's id or an immediate's value for each of the form's operands, implicit ones too.
  /// Immediates are as the assembly writes them (bytes, not steps); 32-bit ones wrap to signed.
  std::array<int32_t, kMaxOperands> values{};

  const Register &reg(int operand) const { return registers()[values[operand]]; }
  bool operator==(const Instruction &) const = default;
};

/// Takes the values of the explicit operands and adds the implicit ones. Throws InputError if a
/// register is outside its class, an immediate outside its range, or a tie is broken.
Instruction makeInstruction(const Form &form, std::span<const int64_t> explicitValues);

/// The register of an operand that has no field: its only one, or the one that it follows.
RegisterId impliedRegister(const Instruction &instruction, int index);

/// What issues in one cycle: at most one instruction a slot. The encoder fills idle slots with
/// nops and the decoder drops them, so an empty bundle is a nop.
struct Bundle {
  std::vector<Instruction> instructions;

  const Instruction *find(Slot slot) const;
};

} // namespace deploy::xdna::isa
