// What every form of deploy-run reports: the device, and the file that --json asks for.
#pragma once

#include "tools/deploy-run/Commands.h"

namespace deploy::run {

void printDevice(std::string_view name);

/// Does nothing without --json.
void writeJson(const Options &options, std::string_view device,
               const runtime::RunStatistics &statistics,
               std::span<const runtime::Comparison> comparisons = {});

} // namespace deploy::run
