// What a map's kernel is likely to cost, from the length of its expanded body.
#pragma once

#include "midend/kernel/Kernel.h"

#include <array>

namespace deploy::kernel {

/// A rough count of the cycles of one call over (d0, d1, lanes), for choosing tile sizes.
int64_t estimateMapCycles(MapOp map, std::array<int64_t, 3> sizes);

/// The program memory that a map is likely to take, within a tenth or so.
int64_t likelyMapBytes(MapOp map);

/// A unit attribute for a map: its loop is not pipelined, which saves a third of its code and makes
/// each vector take this many times as long. Maps that share their code are compact if all of them
/// are.
constexpr llvm::StringLiteral kCompactAttribute = "kernel.compact";
constexpr int64_t kCompactSlowdown = 3;

} // namespace deploy::kernel
