// What the array's work costs. The emulator's clock and the planner's cost model share this table.
//
// No figure was measured by this project. docs/costs.md gives the source of each, says which were
// fitted, and how well they predict other people's times. A figure changes only for a published
// measurement.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace deploy::xdna {

/// The defaults are the typical costs: the most direct measurement on XDNA2.
struct Costs {
  /// The array's clock, once it is warm.
  double cyclesPerMicrosecond = 1800;

  /// One stream between tiles.
  double streamBytesPerCycle = 7.9;
  /// One shim stream from and to DRAM.
  double shimReadBytesPerCycle = 7;
  double shimWriteBytesPerCycle = 6.7;
  /// From the push of a shim's task until it can move its first word.
  double shimReadStartCycles = 325;
  double shimWriteStartCycles = 179;

  /// All streams together.
  double dramBytesPerMicrosecond = 52700;
  /// Each contiguous run in DRAM takes the bandwidth of some bytes besides its own, and of some at
  /// least. The second is fitted.
  double dramRunOverheadBytes = 50;
  double dramLeastRunBytes = 117;
  /// Fitted: the least for a task that reads the same addresses as one on another shim.
  double dramLeastSharedRunBytes = 370;

  // The operations of the instruction stream.
  double writeMicroseconds = 0.06;
  /// One read of a poll. A masked write reads too, and costs the same.
  double pollMicroseconds = 0.11;
  /// What each word of a block adds to the cost of a write.
  double blockWordMicroseconds = 0.008;
  double patchMicroseconds = 0.116;
  /// A wait for a token that has been taken in already.
  double tokenWaitMicroseconds = 0.125;
  /// A token interrupts the command processor. That takes a fixed time, and then some for each
  /// token that arrives before it is over.
  double interruptMicroseconds = 0.46;
  /// Fitted.
  double tokenMicroseconds = 0.5;

  /// Starting a dispatch and waiting for it, from the host.
  double launchMicroseconds = 100;

  // These are properties of the silicon on which no sources disagree.

  /// One core's peak, in int8 and in bfp16.
  static constexpr double kMacsPerCycle = 512;
  /// What a core loses to a DMA write of 32 bytes into a bank that it is using.
  static constexpr double kBankStallCyclesPer32Bytes = 0.72;
  /// A core's request for a lock that is free, and the least time between two requests.
  static constexpr uint32_t kLockCycles = 1, kLockIntervalCycles = 4;
  /// A shim descriptor that steps this far or further is slower by this factor.
  static constexpr uint32_t kDramLargeStepWords = 1 << 20;
  static constexpr double kDramLargeStepFactor = 8;
  /// Assumed: fetching a descriptor and taking its lock.
  static constexpr uint32_t kDescriptorStartCycles = 4;
  /// Assumed: each contiguous run in a tile's memory takes this long at least.
  static constexpr double kTileRunCycles = 1;
  /// Assumed: a core's access through the processor bus stalls it as long as a lock request lasts.
  static constexpr uint32_t kProcessorBusCycles = 4;

  constexpr double blockWriteMicroseconds(size_t words) const {
    return writeMicroseconds + blockWordMicroseconds * static_cast<double>(words);
  }
  /// A shim's whole descriptor, its patch and its push.
  constexpr double shimTransferMicroseconds() const {
    return blockWriteMicroseconds(8) + patchMicroseconds + writeMicroseconds;
  }
  /// By how much DRAM is slower for contiguous runs of this length than for endless ones.
  constexpr double dramSlowdown(double runBytes, bool isShared = false) const {
    return std::max({runBytes + dramRunOverheadBytes, dramLeastRunBytes,
                     isShared ? dramLeastSharedRunBytes : 0}) /
           runBytes;
  }
  constexpr double toCycles(double microseconds) const {
    return microseconds * cyclesPerMicrosecond;
  }
  constexpr double toMicroseconds(double cycles) const { return cycles / cyclesPerMicrosecond; }
  constexpr double dramBytesPerCycle() const {
    return dramBytesPerMicrosecond / cyclesPerMicrosecond;
  }

  bool operator==(const Costs &) const = default;
};

inline constexpr Costs kTypicalCosts;

/// The worst figure that any source gives for a warm NPU.
inline constexpr Costs kSlowCosts = {.cyclesPerMicrosecond = 1408,
                                     .dramBytesPerMicrosecond = 43000,
                                     .writeMicroseconds = 0.066,
                                     .blockWordMicroseconds = 0.01,
                                     .patchMicroseconds = 0.34,
                                     .interruptMicroseconds = 0.71,
                                     .tokenMicroseconds = 0.92,
                                     .launchMicroseconds = 170};

} // namespace deploy::xdna
