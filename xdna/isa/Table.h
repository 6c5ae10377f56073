// The instruction set as the files in table/ expand. Private to this library.
#pragma once

#include "xdna/isa/Encoding.h"

namespace deploy::xdna::isa {

template <typename T>
using ByName = std::map<std::string, T, std::less<>>;

struct Table {
  std::vector<Register> registers;
  ByName<RegisterId> registerIds;
  ByName<RegisterClass> classes;

  /// The slots come first, at their own numbers.
  std::vector<std::string> ports;
  /// The ports that an operand needs, by its register.
  ByName<std::vector<PortUse>> routes;

  std::vector<Form> forms;
  ByName<std::vector<const Form *>> formsByMnemonic;
  std::array<std::vector<const Form *>, kSlotCount> formsBySlot;
  std::array<int, kSlotCount> slotBits{};
  std::array<const Form *, kSlotCount> nops{};
  std::vector<BundleFormat> formats;
};

/// Expands the embedded text on first use.
const Table &table();

/// The text of the files in table/.
extern const std::string_view kTableText;

/// Reads one form from a line in which no choice is left.
Form readForm(const Table &table, Slot slot, std::string_view line);

/// Removes and returns a number.
uint64_t takeNumber(std::string_view &text, int base);
inline int takeInt(std::string_view &text) { return static_cast<int>(takeNumber(text, 10)); }

// These throw InputError if the table has not declared the name yet.
const RegisterClass &classNamed(const Table &table, std::string_view name);
int portNumber(const Table &table, std::string_view name);

} // namespace deploy::xdna::isa
