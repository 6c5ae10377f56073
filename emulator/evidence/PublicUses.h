// Which public binaries exercise which use. docs/emulator.md says what those binaries are.
#pragma once

#include "emulator/evidence/Uses.h"

#include <map>

namespace deploy::emulator {

/// From a use to the names of the cases that exercise it.
using UseTable = std::map<std::string, std::set<std::string>>;

/// The contents of PublicUses.tsv, which emulator-public-test writes from runs that it has checked.
extern const std::string_view kPublicUsesText;

UseTable parseUseTable(std::string_view text);

/// One line for each use: its name and its cases, with tabs between them.
std::string toText(const UseTable &table);

} // namespace deploy::emulator
