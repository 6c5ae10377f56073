// What deploy-compile prints after a compile: what runs where and why, and what it takes.
#pragma once

#include "compiler/Compile.h"

#include <iosfwd>

namespace deploy {

/// The nodes that are on the CPU for one reason.
struct CpuNodes {
  std::string names; ///< The first few, and how many more there are.
  std::string reason;
};
std::vector<CpuNodes> groupCpuNodes(std::span<const bundle::Placement> placement);

void printSummary(std::ostream &out, const CompileResult &result,
                  const std::filesystem::path &bundle);

/// Says which of the choices of --precision NODE=high raise nothing: those of a view, of a node on
/// the CPU, or of one within a pattern that goes by another node's name.
void warnOfIdleChoices(std::ostream &out, const bundle::Manifest &manifest,
                       std::span<const std::string> precise);

} // namespace deploy
