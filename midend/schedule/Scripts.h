// Writes a layer's schedule out as a script for each row of cores.
#pragma once

#include "midend/schedule/CoreSchedule.h"

namespace deploy::array {

/// `kernels` has a symbol for each stage and then for Plan::clearKernel, where they are called.
/// Cores that the tiling leaves idle drop what the broadcasts bring them, since a broadcast waits
/// for every receiver.
ScriptOp buildScript(mlir::ImplicitLocOpBuilder &builder, const TiledLayer &layer,
                     const CoreSchedule &schedule, ArrayRef<mlir::StringAttr> kernels, int64_t row);

/// A script in which each core only sends one word.
ScriptOp buildRollCall(mlir::ImplicitLocOpBuilder &builder, int64_t row);

/// An upper bound on what a script takes of a page.
int64_t encodedBytes(ScriptOp script);

/// The last command of each page.
constexpr int64_t kPageTrailerBytes = 16;
/// Pages are multiples of this, which keeps the words of a row stream easy to cut into chunks.
constexpr int64_t kPageGranuleBytes = 1024;

} // namespace deploy::array
