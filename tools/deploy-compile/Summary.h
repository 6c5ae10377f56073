// What deploy-compile prints after a compile: what runs where and why, and what it takes.
#pragma once

#include "tools/Compile.h"

#include <iosfwd>

namespace deploy {

void printSummary(std::ostream &out, const CompileResult &result,
                  const std::filesystem::path &bundle);

} // namespace deploy
