// Folds a channel's traffic into few DMA tasks.
//
// A task repeats a chain of descriptors, each of which has some dimensions and can move on from one
// run to the next. Loops are folded into those from the inside out, in time that does not depend on
// their counts. A loop that fits none stays, and its tasks are issued for each of its steps.
#pragma once

#include "midend/tiles/model/Traffic.h"

namespace deploy::tile {

/// What one channel's tasks can be.
struct TaskLimits {
  xdna::TileKind kind = xdna::TileKind::Shim;
  /// Loops are unrolled into chains up to this length.
  int64_t longestChain = 1;
  int64_t mostRuns = xdna::kMaxTaskRuns;
  int64_t longestPeriod = xdna::kMaxIterationSize;
};

/// The same words in the same order.
Traffic fold(Traffic traffic, const TaskLimits &limits);

/// How many descriptors the tasks of folded traffic have.
int64_t countDescriptors(const Traffic &folded, const TaskLimits &limits);

/// Whether each loop with a run-time count has become one task, whose runs the host can set.
bool canBeIssued(const Traffic &folded, const TaskLimits &limits);

/// Visits each task of folded traffic in order, as a transfer within the limits.
void forEachTask(const Traffic &folded, const TaskLimits &limits,
                 llvm::function_ref<void(const Transfer &)> visit);

} // namespace deploy::tile
