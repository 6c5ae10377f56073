// Fits text to the syntax of a form.
#include "xdna/isa/Syntax.h"

#include "xdna/isa/Text.h"

namespace deploy::xdna::isa {

std::optional<std::vector<std::string_view>> splitOperands(const Form &form,
                                                           std::string_view text) {
  std::vector<std::string_view> operands;
  for (char expected : form.syntax) {
    text = trim(text);
    if (expected == '$') {
      bool isRegister = form.operands[operands.size()].isRegister();
      operands.push_back(trim(takeWhile(text, [&](char c) {
        return isRegister ? isNameCharacter(c) || c == ':' : c != ',' && c != ']';
      })));
      if (operands.back().empty())
        return std::nullopt;
    } else if (expected != ' ' && !take(text, expected)) {
      return std::nullopt;
    }
  }
  if (!trim(text).empty())
    return std::nullopt;
  return operands;
}

const Register *findMember(const RegisterClass &registerClass, std::string_view name) {
  for (RegisterId id : registerClass.members)
    if (const Register &reg = registers()[id]; reg.spelling == name || reg.name == name)
      return &reg;
  return nullptr;
}

} // namespace deploy::xdna::isa
