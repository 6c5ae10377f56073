// Chooses the variants on which a bundle runs every size in its ranges.
#pragma once

#include "compiler/KnownInputs.h"

namespace deploy {

/// Adds the variants' sizes to `chosen.dims`. A range that can be neither padded nor split gets a
/// variant for each size, and no entry in the result. Throws InputError if those are too many.
std::vector<bundle::SizeRange> planRanges(const frontend::Model &model,
                                          const CompileOptions &options, const KnownInputs &known,
                                          frontend::ImportOptions &chosen);

} // namespace deploy
