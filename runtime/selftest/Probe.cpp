// The ladder as a whole.
#include "runtime/selftest/Probe.h"

#include <algorithm>

namespace deploy::selftest {

std::string_view titleOf(Rung rung) {
  constexpr auto kTitles = std::to_array<std::string_view>(
      {"launch", "transfers", "polls", "queues and descriptors", "partly rewritten descriptors",
       "a core", "the processor bus", "FIFOs and walks", "arithmetic", "further dispatches",
       "timing", "networks"});
  return kTitles.at(static_cast<size_t>(rung) - 1);
}

Probes allProbes() {
  Probes probes;
  for (auto part :
       {transferProbes, coreProbes, instructionProbes, dispatchProbes, timingProbes, networkProbes})
    std::ranges::move(part(), std::back_inserter(probes));
  std::ranges::stable_sort(probes, {}, &Probe::rung);
  return probes;
}

} // namespace deploy::selftest
