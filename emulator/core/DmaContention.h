// What a core loses to the DMA channels that write into the banks that it is using.
#pragma once

#include "emulator/core/DataMemory.h"

#include <deque>

namespace deploy::emulator {

/// A core runs ahead of the DMA, so the two cannot be matched cycle by cycle. Instead each write
/// collides with the probability that its bank was in use while it went on, and the core pays when
/// it next stops. Only the core's own memory is counted.
class DmaContention {
public:
  using BankCounts = std::array<uint64_t, DataMemory::kBanks>;

  /// Records that the core ran during [begin, end) and made these accesses.
  void noteRun(Cycle begin, Cycle end, const BankCounts &accesses);

  /// Removes the writes that have ended by `now` from `traffic`, and returns their stall cycles.
  Cycle settle(std::vector<DataMemory::Traffic> &traffic, Cycle now);

private:
  struct Run {
    Cycle begin;
    Cycle end;
    BankCounts accesses;
  };

  double busyCycles(const DataMemory::Traffic &write) const;

  std::deque<Run> runs;
  /// The fraction of a cycle that has not been charged yet.
  double owed = 0;
};

} // namespace deploy::emulator
