// Sets what a binary uses against the evidence that it works on silicon.
#pragma once

#include "emulator/evidence/PublicUses.h"

namespace deploy::emulator {

/// Those of `uses` that no public binary exercises and no source covers.
Uses usesWithoutEvidence(const Uses &uses);

/// Markdown, with headings from the second level down: the uses that rest on documents alone, the
/// largest risk first, and then those that a public binary exercises.
std::string describeEvidence(const Uses &uses);

} // namespace deploy::emulator
