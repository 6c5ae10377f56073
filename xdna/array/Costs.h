// What the array's work costs. The emulator's clock and the planner's cost model share this table.
//
// No figure was measured by this project. "Mx.y" is an item of Guppy16/strix-halo-maxx,
// common/MACHINE.md, measured there on Strix Halo. A figure changes only for a published
// measurement, and docs/emulator.md says how well the table predicts those.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace deploy::xdna {

struct Costs {
  /// The array's clock (M1.2).
  double cyclesPerMicrosecond = 1800;
  /// One core's peak, in int8 and in bfp16 (M1.5).
  double macsPerCycle = 512;

  /// One stream between tiles (M8.3, M8.4).
  double streamBytesPerCycle = 7.9;
  /// One shim stream from and to DRAM (M10.4).
  double shimReadBytesPerCycle = 7;
  double shimWriteBytesPerCycle = 6.7;
  /// What a core loses to a DMA write of 32 bytes into a bank that it is using (M4.4).
  double bankStallCyclesPer32Bytes = 0.72;
  /// Assumed: fetching a descriptor and taking its lock.
  uint32_t descriptorStartCycles = 4;
  /// Assumed: each contiguous run in a tile's memory takes this long at least.
  double tileRunCycles = 1;

  /// A core's request for a lock that is free, and the least time between two requests (M5.3).
  uint32_t lockCycles = 1;
  uint32_t lockIntervalCycles = 4;
  /// Assumed: a core's access through the processor bus stalls it as long as a lock request lasts.
  uint32_t processorBusCycles = 4;

  /// All streams together: 55 GB/s. M10.4 measures 55 to 59 for reads, and 63 with writes.
  double dramBytesPerMicrosecond = 55000;
  /// Fitted: each contiguous run in DRAM costs at least this many bytes of that bandwidth. Runs of
  /// 8 bytes then move at 3.4 GB/s. 1bit-MONSTER/1bit-MONSTER measures 2.4 GB/s (commit 4290754b4),
  /// and its int8 products, which read such runs, reach 2.5 to 3.9 (commit 851f0fac6).
  uint32_t dramMinimumRunBytes = 128;
  /// A shim descriptor that steps this far or further is slower by this factor (M10.1).
  uint32_t dramLargeStepWords = 1 << 20;
  double dramLargeStepFactor = 8;

  /// One operation of the instruction stream. M11.2 infers 0.13 to 0.22; the two direct
  /// measurements (five operations in 0.55, and eight token waits in 1, M11.3) are at the low end.
  double operationMicroseconds = 0.13;
  /// Assumed: a block write costs this for each word, if that is more than one operation.
  double blockWordMicroseconds = 0.06;
  /// What those make of a shim transfer's descriptor, patch and push. M11.2 measures less: 0.55.
  double shimTransferMicroseconds = 8 * blockWordMicroseconds + 2 * operationMicroseconds;

  /// Starting a dispatch and waiting for it, from the host (M1.6).
  double launchMicroseconds = 100;
  /// Switching to another xclbin (M1.6; arXiv 2512.13282: 2.2 to 4.9 ms).
  double reconfigureMicroseconds = 4900;

  constexpr double blockWriteMicroseconds(size_t words) const {
    return std::max(operationMicroseconds, blockWordMicroseconds * static_cast<double>(words));
  }
  constexpr double toCycles(double microseconds) const {
    return microseconds * cyclesPerMicrosecond;
  }
  constexpr double toMicroseconds(double cycles) const { return cycles / cyclesPerMicrosecond; }
  constexpr double dramBytesPerCycle() const {
    return dramBytesPerMicrosecond / cyclesPerMicrosecond;
  }
};

inline constexpr Costs kCosts;

} // namespace deploy::xdna
