// What a map's scalar body may contain, and roughly what it costs.
#pragma once

#include "midend/kernel/Kernel.h"

#include <optional>
#include <string>

namespace deploy::kernel {

/// Why the cores cannot run `body`, as a clause for the user; or nothing if they can. The block
/// may be a map's or an nn.map's: its arguments and its terminator are not judged.
std::optional<std::string> whyUnsupported(mlir::Block &body);

/// A generous guess at the program memory that a map of these scalar ops takes, in any precision.
int64_t estimateMapBytes(llvm::ArrayRef<mlir::Operation *> ops);

} // namespace deploy::kernel
