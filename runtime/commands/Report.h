// What every form of deploy-run reports: the device, the arrays it takes, and the --json file.
#pragma once

#include "runtime/check/TensorFiles.h"
#include "runtime/commands/Commands.h"

namespace deploy::run {

/// The times of the runs that --repeat asks for.
struct SteadyTime {
  int runs = 0;
  double medianUs = 0, leastUs = 0, mostUs = 0;
  double medianWallUs = 0;
};

void printDevice(std::string_view name);

/// Reads and matches arrays, and prints those that it takes under another name, even if --quiet.
runtime::TensorMap readTensors(std::span<const std::filesystem::path> files,
                               std::span<const bundle::TensorInfo> wanted, std::string_view role,
                               runtime::Matching matching = runtime::Matching::Strict);

/// Does nothing without --json.
void writeJson(const Options &options, std::string_view device,
               const runtime::RunStatistics &statistics,
               std::span<const runtime::Comparison> comparisons = {},
               const std::optional<SteadyTime> &steady = {});

} // namespace deploy::run
