// What a core loses to the DMA channels that write into the banks that it is using.
#include "emulator/core/DmaContention.h"

#include "xdna/array/Costs.h"

#include <algorithm>
#include <ranges>

namespace deploy::emulator {

/// Runs that ended this long ago are forgotten. Even a whole memory is written in less.
constexpr Cycle kHistoryCycles = 32768;

void DmaContention::noteRun(Cycle begin, Cycle end, const BankCounts &accesses) {
  if (end > begin && accesses != BankCounts{})
    runs.push_back({begin, end, accesses});
  while (!runs.empty() && runs.front().end + kHistoryCycles < begin)
    runs.pop_front();
}

double DmaContention::busyCycles(const DataMemory::Traffic &write) const {
  double busy = 0;
  for (const Run &run : std::views::reverse(runs)) {
    if (run.end <= write.begin)
      break;
    if (run.begin >= write.end)
      continue;
    const Cycle overlap = std::min(run.end, write.end) - std::max(run.begin, write.begin);
    const Cycle length = run.end - run.begin;
    busy += static_cast<double>(overlap * std::min(run.accesses[write.bank], length)) /
            static_cast<double>(length);
  }
  return busy;
}

Cycle DmaContention::settle(std::vector<DataMemory::Traffic> &traffic, Cycle now) {
  std::erase_if(traffic, [&](const DataMemory::Traffic &write) {
    if (write.end > now)
      return false;
    const double collisions =
        write.bytes / 32.0 * busyCycles(write) / static_cast<double>(write.end - write.begin);
    owed += collisions * xdna::Costs::kBankStallCyclesPer32Bytes;
    return true;
  });
  const auto stall = static_cast<Cycle>(owed);
  owed -= static_cast<double>(stall);
  return stall;
}

} // namespace deploy::emulator
