// What a map's scalar body may contain, and roughly what it costs.
#pragma once

#include "midend/kernel/Kernel.h"

#include <array>
#include <optional>
#include <string>

namespace deploy::kernel {

/// Why the cores cannot run `body`, as a clause for the user; or nothing if they can. The block
/// may be a map's or an nn.map's: its arguments and its terminator are not judged.
std::optional<std::string> whyUnsupported(mlir::Block &body);

/// A rough count of the cycles of one call over (d0, d1, lanes), for choosing tile sizes.
int64_t estimateMapCycles(MapOp map, std::array<int64_t, 3> sizes);

/// A generous guess at the program memory that a map of these scalar ops takes, in any precision.
int64_t estimateMapBytes(llvm::ArrayRef<mlir::Operation *> ops);

/// The program memory that a map is likely to take, within a tenth or so.
int64_t likelyMapBytes(MapOp map);

/// A unit attribute for a map: its loop is not pipelined, which saves a third of its code and makes
/// each vector take this many times as long. Maps that share their code are compact if all of them
/// are.
constexpr llvm::StringLiteral kCompactAttribute = "kernel.compact";
constexpr int64_t kCompactSlowdown = 3;

} // namespace deploy::kernel
