// Fits text to the syntax of a form, for the assembler and for findForm(). Private to this library.
#pragma once

#include "xdna/isa/Form.h"

#include <optional>

namespace deploy::xdna::isa {

/// If `text`, which follows the mnemonic, has the form's punctuation, returns what stands in the
/// place of each explicit operand. An immediate comes without its "#".
std::optional<std::vector<std::string_view>> splitOperands(const Form &form, std::string_view text);

/// The member of the class that has this name or spelling, or null.
const Register *findMember(const RegisterClass &registerClass, std::string_view name);

} // namespace deploy::xdna::isa
