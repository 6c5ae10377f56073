// Looks up registers and their classes.
#include "xdna/isa/Register.h"

#include "support/Error.h"
#include "xdna/isa/Table.h"

#include <algorithm>

namespace deploy::xdna::isa {

bool RegisterClass::contains(const RegisterClass &other) const {
  return std::ranges::all_of(other.members, [&](RegisterId id) { return contains(id); });
}

std::span<const Register> registers() { return table().registers; }

const Register *findRegister(std::string_view name) {
  auto entry = table().registerIds.find(name);
  return entry == table().registerIds.end() ? nullptr : &registers()[entry->second];
}

const RegisterClass *findRegisterClass(std::string_view name) {
  auto entry = table().classes.find(name);
  return entry == table().classes.end() ? nullptr : &entry->second;
}

const Register &getRegister(std::string_view name) {
  if (const Register *reg = findRegister(name))
    return *reg;
  throw InputError("AIE2P has no register \"{}\"", name);
}

const RegisterClass &getRegisterClass(std::string_view name) {
  if (const RegisterClass *registerClass = findRegisterClass(name))
    return *registerClass;
  throw InputError("AIE2P has no register class \"{}\"", name);
}

} // namespace deploy::xdna::isa
