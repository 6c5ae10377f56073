// Looks up instruction forms.
#include "xdna/isa/Form.h"

#include "support/Error.h"
#include "xdna/isa/Syntax.h"
#include "xdna/isa/Table.h"
#include "xdna/isa/Text.h"

#include <algorithm>

namespace deploy::xdna::isa {

std::string_view slotName(Slot slot) {
  static constexpr std::array<std::string_view, kSlotCount> kNames = {"lda", "ldb", "st",  "alu",
                                                                      "mv",  "lng", "vec", "nop"};
  return kNames[int(slot)];
}

int Form::find(Role role) const {
  auto operand = std::ranges::find(operands, role, &Operand::role);
  return operand == operands.end() ? -1 : static_cast<int>(operand - operands.begin());
}

std::span<const Form> forms() { return table().forms; }

std::span<const Form *const> formsOf(std::string_view mnemonic) {
  auto entry = table().formsByMnemonic.find(mnemonic);
  if (entry == table().formsByMnemonic.end())
    return {};
  return entry->second;
}

static bool admits(const Operand &operand, std::string_view name) {
  if (!operand.isRegister())
    return true;
  if (findMember(*operand.registerClass, name))
    return true;
  const RegisterClass *narrower = findRegisterClass(name);
  return narrower && operand.registerClass->contains(*narrower);
}

const Form *findForm(std::string_view pattern) {
  for (const Form *form : formsOf(takeWord(pattern))) {
    auto names = splitOperands(*form, pattern);
    if (names &&
        std::ranges::equal(std::span(form->operands).first(form->explicitCount), *names, admits))
      return form;
  }
  return nullptr;
}

const Form &getForm(std::string_view pattern) {
  if (const Form *form = findForm(pattern))
    return *form;
  throw InputError("AIE2P has no instruction \"{}\"", pattern);
}

} // namespace deploy::xdna::isa
