// What every form of deploy-run reports: the device, and the file that --json asks for.
#pragma once

#include "runtime/commands/Commands.h"

namespace deploy::run {

/// The times of the runs that --repeat asks for.
struct SteadyTime {
  int runs = 0;
  double medianUs = 0, leastUs = 0, mostUs = 0;
  double medianWallUs = 0;
};

void printDevice(std::string_view name);

/// Does nothing without --json.
void writeJson(const Options &options, std::string_view device,
               const runtime::RunStatistics &statistics,
               std::span<const runtime::Comparison> comparisons = {},
               const std::optional<SteadyTime> &steady = {});

} // namespace deploy::run
