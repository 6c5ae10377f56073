// What keeps the iterations of a loop from starting closer together.
#pragma once

#include "backend/aie2p/LoopGraph.h"

namespace deploy::aie2p {

/// Pipelining costs the cube of a body's size. A larger body fills the slots by itself.
constexpr size_t kMaxPipelinedInstrs = 400;

/// The uses of the busiest port, or half of the loads.
int portBound(llvm::ArrayRef<Instr> instrs);

/// Estimates of the lower bounds on the initiation interval, in cycles.
struct IntervalBounds {
  IntervalBounds(const MachineBlock &block, llvm::ArrayRef<Web> webs);

  /// A schedule of one iteration, if there were no limit on ports, and last its end.
  std::vector<int> idealCycles;
  int criticalPath = 1;

  int ports = 1;
  int stages = 1; ///< The critical path, shared among the stages that are allowed.
  /// The lifetimes in that schedule, shared among the registers that are not held throughout.
  /// Where there are none, it is large, and grows with each that is missing.
  PerFile<double> registers{};
};

} // namespace deploy::aie2p
