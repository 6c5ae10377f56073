// A greedy descent that tries each kind of eviction on a copy of the function.

#include "backend/aie2p/Headroom.h"

#include "backend/aie2p/Flatten.h"
#include "backend/aie2p/IntervalBounds.h"
#include "backend/aie2p/Prepare.h"

#include <cmath>

using namespace mlir;

namespace deploy::aie2p {
namespace {

constexpr File kScarceFiles[] = {File::Accumulator, File::Vector, File::Scalar};

bool isPipelined(LoopOp loop) { return isHardwareLoop(loop) && loop.getMaxStages() > 1; }

struct Outlook {
  /// Close to the largest bound on the interval, but lower whenever any bound near it is lower.
  double interval = 0;
  /// Whether the file's bound is anywhere near the largest.
  PerFile<bool> isTight{};
};

Outlook assess(FuncOp function, const Coalescing &coalescing) {
  // No schedule keeps every value for its least time, or leaves no gap between two.
  constexpr double kRegisterUtilisation = 0.6, kSharpness = 6, kNear = 0.7;
  Outlook outlook;
  MachineFunction machine = flatten(function, coalescing);
  for (const MachineBlock &block : machine.blocks) {
    if (!block.loop || block.loop->maxStages == 1 || block.instrs.size() > kMaxPipelinedInstrs)
      continue;
    IntervalBounds bounds(block, machine.webs);
    double sum = std::pow(bounds.ports, kSharpness) + std::pow(bounds.stages, kSharpness);
    for (File file : kScarceFiles)
      sum += std::pow(bounds.registers[file] / kRegisterUtilisation, kSharpness);
    double interval = std::pow(sum, 1 / kSharpness);
    for (File file : kScarceFiles)
      outlook.isTight[file] |= bounds.registers[file] / kRegisterUtilisation > kNear * interval;
    outlook.interval += interval;
  }
  return outlook;
}

/// Among the values that are live through a pipelined loop, the one that it reads least.
Value chooseInvariant(FuncOp function, const Liveness &liveness, File file, Eviction eviction) {
  Value best;
  std::pair<int64_t, int> lowest;
  function.walk([&](LoopOp loop) {
    if (!isPipelined(loop))
      return;
    LiveRange body{liveness.positionOf(loop), liveness.positionOf(&loop.getBody()->back())};
    for (const Atom &atom : liveness.atoms()) {
      if (atom.range.begin >= body.begin || !atom.range.contains(body.begin) ||
          fileOf(atom.value) != file || !canEvict(atom.value, eviction))
        continue;
      std::pair rank(llvm::count_if(atom.uses, [&](int use) { return body.contains(use); }),
                     -typeOf(atom.value).getUnitCount());
      if (!best || rank < lowest) {
        best = atom.value;
        lowest = rank;
      }
    }
  });
  return best;
}

} // namespace

LogicalResult makeHeadroom(FuncOp function, int stackBytes) {
  if (!function.walk([](LoopOp loop) { return WalkResult(failure(isPipelined(loop))); })
           .wasInterrupted())
    return success();
  simplify(function);
  FailureOr<Coalescing> coalescing = coalesce(function);
  if (failed(coalescing))
    return failure();

  // A third of the stack is left for the values that do not fit in any case.
  const int constantBytes = stackBytes * 2 / 3;
  for (Outlook current = assess(function, *coalescing);;) {
    OwningOpRef<FuncOp> best;
    PerFile<bool> isTight = current.isTight;
    for (File file : kScarceFiles) {
      for (Eviction eviction : {Eviction::Repeat, Eviction::Store}) {
        if (!isTight[file])
          continue;
        OwningOpRef<FuncOp> trial = function.clone();
        Value victim = chooseInvariant(*trial, Liveness(*trial), file, eviction);
        if (!victim)
          continue;
        evict(victim, eviction);
        simplify(*trial);
        coalescing = coalesce(*trial);
        if (failed(coalescing))
          return failure();
        Outlook outlook = assess(*trial, *coalescing);
        if (outlook.interval < current.interval && spilledBytes(*trial) <= constantBytes) {
          current = outlook;
          best = std::move(trial);
        }
      }
    }
    if (!best)
      return success();
    function.getRegion().takeBody(best->getRegion());
  }
}

} // namespace deploy::aie2p
