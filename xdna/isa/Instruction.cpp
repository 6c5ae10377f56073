// Builds instructions from their explicit operands.
#include "xdna/isa/Instruction.h"

#include "support/Error.h"

#include <algorithm>

namespace deploy::xdna::isa {

static void checkValue(const Form &form, int index, int64_t value) {
  const Operand &operand = form.operands[index];
  if (!operand.isRegister()) {
    const ImmediateRange &range = operand.range;
    if (!range.contains(value))
      throw InputError("\"{}\" takes {}from {} to {}, not {}", form.name,
                       range.step == 1 ? "a number " : std::format("a multiple of {} ", range.step),
                       range.min, range.max, value);
    return;
  }
  if (value < 0 || value >= std::ssize(registers()))
    throw InputError("operand {} of \"{}\" is not a register", index + 1, form.name);
  if (!operand.registerClass->contains(static_cast<RegisterId>(value)))
    throw InputError("operand {} of \"{}\" cannot be {}", index + 1, form.name,
                     registers()[value].spelling);
}

RegisterId impliedRegister(const Instruction &instruction, int index) {
  const Operand &operand = instruction.form->operands[index];
  if (operand.follows < 0)
    return operand.registerClass->members.front();
  const auto &leaders = instruction.form->operands[operand.follows].registerClass->members;
  auto leader = std::ranges::find(leaders, instruction.values[operand.follows]);
  return operand.registerClass->members[leader - leaders.begin()];
}

Instruction makeInstruction(const Form &form, std::span<const int64_t> explicitValues) {
  if (std::ssize(explicitValues) != form.explicitCount)
    throw InputError("\"{}\" takes {} operands, not {}", form.name, form.explicitCount,
                     explicitValues.size());
  Instruction instruction{&form};
  for (int index = 0; index < form.explicitCount; ++index) {
    checkValue(form, index, explicitValues[index]);
    instruction.values[index] = static_cast<int32_t>(explicitValues[index]);
  }
  for (int index = 0; index < std::ssize(form.operands); ++index) {
    if (form.operands[index].fieldMask != 0)
      continue;
    RegisterId implied = impliedRegister(instruction, index);
    if (index < form.explicitCount && instruction.values[index] != implied)
      throw InputError("operand {} of \"{}\" must be {} here, not {}", index + 1, form.name,
                       registers()[implied].spelling, instruction.reg(index).spelling);
    instruction.values[index] = implied;
  }
  return instruction;
}

const Instruction *Bundle::find(Slot slot) const {
  for (const Instruction &instruction : instructions)
    if (instruction.form->slot == slot)
      return &instruction;
  return nullptr;
}

} // namespace deploy::xdna::isa
