// What all parts of the array share. It outlives a reset of the array.
#pragma once

#include "emulator/Fault.h"
#include "emulator/array/Dram.h"
#include "emulator/array/Features.h"
#include "emulator/array/Jitter.h"
#include "emulator/array/Scheduler.h"
#include "emulator/core/Core.h"
#include "xdna/array/Costs.h"

namespace deploy::emulator {

struct Context {
  Context(const xdna::Costs &costs, std::optional<uint64_t> jitterSeed)
      : costs(costs), jitter(jitterSeed), dram(costs.dramBytesPerCycle()) {}

  const xdna::Costs costs;
  Scheduler scheduler;
  Jitter jitter;
  Dram dram;
  Features features;
  ProgramCache programs{PortCheck::AsChess};
  /// The stream operation that the command processor has reached.
  std::optional<size_t> operation;
  /// Tokens that have reached the command processor, and whose interrupt it has yet to serve.
  uint32_t arrivedTokens = 0;

  /// Throws a Fault. Its operation is the current one, unless `site` names another.
  template <typename... Args>
  [[noreturn]] void fault(FaultKind kind, FaultSite site, std::format_string<Args...> format,
                          Args &&...args) const {
    if (!site.operation)
      site.operation = operation;
    throw Fault(kind, site, std::format(format, std::forward<Args>(args)...));
  }
};

} // namespace deploy::emulator
