// Gives webs their registers, after scheduling.
//
// A value holds its register only from the cycle in which it is written to that of its last read,
// not while its instruction is in the pipeline. So several chains of multiplies can share one of
// the five accumulators.
#pragma once

#include "backend/aie2p/Machine.h"

#include <variant>

namespace deploy::aie2p {

/// For each unit of each web, the half cycles in which it holds a value.
using Occupancy = std::vector<llvm::BitVector>;

/// Follows every path through a scheduled function.
Occupancy computeOccupancy(const MachineFunction &function);

/// A register for each web.
using Assignment = std::vector<isa::RegisterId>;

/// Returns an assignment, or the file that it could not fit. `hint` may give a first choice for
/// the first webs.
std::variant<Assignment, File> colour(llvm::ArrayRef<Web> webs, const Occupancy &occupancy,
                                      const Assignment &hint = {});

} // namespace deploy::aie2p
