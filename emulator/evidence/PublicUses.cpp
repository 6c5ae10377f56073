// Reads and writes the table of uses.
#include "emulator/evidence/PublicUses.h"

#include <sstream>

namespace deploy::emulator {

UseTable parseUseTable(std::string_view text) {
  UseTable table;
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string use;
    std::getline(fields, use, '\t');
    for (std::string name; std::getline(fields, name, '\t');)
      table[use].insert(name);
  }
  return table;
}

std::string toText(const UseTable &table) {
  std::string text;
  for (const auto &[use, cases] : table) {
    if (cases.empty())
      continue;
    text += use;
    for (const std::string &name : cases)
      text += '\t' + name;
    text += '\n';
  }
  return text;
}

} // namespace deploy::emulator
