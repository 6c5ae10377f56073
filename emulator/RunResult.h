// What the emulator reports about one dispatch. Every time in it is an estimate.
#pragma once

#include "xdna/array/Geometry.h"

#include <set>
#include <string>
#include <vector>

namespace deploy::emulator {

struct CoreStatistics {
  xdna::TileId tile;
  /// Cycles spent running, stalls on memory banks included.
  uint64_t busyCycles = 0;
  /// The rest of the dispatch: cycles spent waiting for a lock, or halted.
  uint64_t waitCycles = 0;
  /// The part of `busyCycles` lost to its own and to DMA's accesses to a bank.
  uint64_t bankStallCycles = 0;
  uint64_t macs = 0;
};

/// One operation of the stream. The counters are totals from the dispatch's start to `endCycle`.
struct TimelineEntry {
  uint64_t startCycle = 0;
  uint64_t endCycle = 0;
  uint64_t dramReadBytes = 0;
  uint64_t dramWriteBytes = 0;
  uint64_t commandWaitCycles = 0;
  /// Summed over the cores.
  uint64_t coreBusyCycles = 0;
  uint64_t macs = 0;
  /// The busy cycles of each core.
  std::vector<uint64_t> busyCyclesByCore;
};

struct RunResult {
  /// From the stream's first operation to the end of its last.
  uint64_t cycles = 0;
  /// Those cycles and the cost of a launch from the host.
  double estimatedMicroseconds = 0;
  uint64_t operations = 0;
  /// The part of `cycles` that the command processor spent waiting for tokens and polls.
  uint64_t commandWaitCycles = 0;
  uint64_t dramReadBytes = 0;
  uint64_t dramWriteBytes = 0;
  /// The cores that are enabled.
  std::vector<CoreStatistics> cores;
  /// The features of DMA and of the processor bus that were exercised, by names such as
  /// "memory tile descriptor: iteration" and "shim channel: token".
  std::set<std::string> features;
  /// One entry for each operation of the stream, if Options::recordTimeline is set.
  std::vector<TimelineEntry> timeline;
};

} // namespace deploy::emulator
