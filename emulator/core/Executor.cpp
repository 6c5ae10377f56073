// Runs a program's blocks on one Machine, and follows its branches and its loop.
#include "emulator/core/Executor.h"

#include "emulator/core/Undefined.h"
#include "xdna/isa/Assembly.h"
#include "xdna/isa/Encoding.h"

#include <algorithm>

namespace deploy::emulator {
namespace {

namespace isa = xdna::isa;

/// Unaligned targets hung silicon or corrupted its results (HUSRCF/hipscope,
/// crates/pm-npu/src/isa/rules.rs).
constexpr uint32_t kTargetAlignment = 16;

/// A loop that was set up 52 bytes before its last bundle ran only once on silicon, and 80 bytes
/// worked (Guppy16/strix-halo-maxx, common/MACHINE.md, M3.5).
constexpr uint32_t kMinLoopSetupBytes = 80;

/// Leaving the tracking mode has a cost, so it is tried only this often.
constexpr uint64_t kBundlesBetweenTrackingChecks = 128;

} // namespace

Executor::Executor(Machine &machine, std::shared_ptr<Program> program)
    : machine(machine), program(std::move(program)), block(&this->program->start()) {
  resetRegisters(machine);
  std::fill_n(machine.shadow(0), Machine::kConstants, 0);
  machine.branchTarget.reset();
  machine.requests.clear();
  machine.tracking = false;
  machine.undefinedToStore = 0;
}

void Executor::run(Cycle cycles) {
  // Another core may have translated more of the program in the meantime.
  copyConstants();
  CoreCounters &counters = machine.counters;
  const Cycle start = counters.bundles + counters.bankStalls;
  while (machine.requests.empty() && !hasHalted() &&
         counters.bundles + counters.bankStalls - start < cycles) {
    block = &nextBlock();
    runBlock();
    counters.bundles += block->bundles;
    if (block->bundles != 0) {
      lastIssued = block->last;
      lowestFetched = std::min(lowestFetched, block->first);
      highestFetched = std::max(highestFetched, block->end);
    }

    bytesSinceLoopSetup += block->end - block->first;
    if (block->loopSetup) {
      loopSetup = *block->loopSetup;
      bytesSinceLoopSetup = block->bytesFromLoopSetup;
      loopIsArmed |= block->setsLoopCount;
    }
    address = block->loopEnd != kNoLoopEnd && loopIsArmed ? followLoop() : followBranch();
  }
}

void Executor::switchTo(std::shared_ptr<Program> other) {
  Pipeline pipeline = block->after;
  for (InFlight &entry : pipeline) {
    const uint32_t at = entry.bundle->address, bytes = entry.bundle->bytes;
    if (!std::ranges::equal(program->bytes().subspan(at, bytes), other->bytes().subspan(at, bytes)))
      failAt(at, "the bundle is rewritten while it is in flight");
    entry.bundle = &other->bundleAt(at);
  }
  carriedOver = {.after = std::move(pipeline)};
  block = &carriedOver;
  program = std::move(other);
  copiedConstants = 0;
}

Block &Executor::nextBlock() {
  const uint32_t loopEnd = machine.at<uint32_t>(le);
  for (Block *successor : block->successors)
    if (successor->serves(address, loopEnd))
      return *successor;
  try {
    Block &next = program->next(*block, address, loopEnd);
    copyConstants();
    return next;
  } catch (ProgramFault &fault) {
    fault.address = fault.address.value_or(address);
    throw;
  }
}

void Executor::copyConstants() {
  const std::span<const uint32_t> added = program->constants().subspan(copiedConstants);
  std::ranges::copy(added,
                    &machine.at<uint32_t>(Machine::kConstants / kWordBytes) + copiedConstants);
  copiedConstants += added.size();
}

/// Leaves `op` behind the last one that ran.
void Executor::runOps(const MicroOp *&op, const MicroOp *end) {
  Machine &state = machine;
  const MicroOp *current = op;
  state.stop = end;
  try {
    for (; std::less()(current, state.stop); ++current)
      current->run(state, *current);
  } catch (const ProgramFault &fault) {
    const Action &action = *current->action;
    failAt(action.address, R"("{}": {})", isa::toString(*action.instruction), fault.message);
  }
  op = current;
}

void Executor::runBlock() {
  if (machine.tracking || (block->footprint & undefinedRegisters) != 0)
    return runTracking(0);
  const MicroOp *op = block->ops.data();
  runOps(op, op + block->ops.size());
  if (machine.stop == nullptr && !block->ops.empty()) {
    // The last operation has loaded an undefined byte.
    const MicroOp tracker = trackerOf(op[-1]);
    tracker.run(machine, tracker);
    runTracking(op - block->ops.data());
  }
}

void Executor::runTracking(size_t firstOp) {
  if (block->trackingOps.empty())
    for (const MicroOp &op : block->ops)
      block->trackingOps.insert(block->trackingOps.end(), {trackerOf(op), op});
  if (!machine.tracking)
    nextTrackingCheck = machine.counters.bundles + kBundlesBetweenTrackingChecks;
  machine.tracking = true;

  const MicroOp *op = block->trackingOps.data() + 2 * firstOp;
  runOps(op, block->trackingOps.data() + block->trackingOps.size());
  if (machine.counters.bundles >= nextTrackingCheck)
    tryToStopTracking();
}

void Executor::tryToStopTracking() {
  nextTrackingCheck = machine.counters.bundles + kBundlesBetweenTrackingChecks;
  for (const Extent latch : block->liveLatches)
    if (isUndefined(machine, latch.place(), latch.bytes))
      return;
  uint64_t lines = 0;
  for (uint32_t line = 0; line < Machine::kRegisterBytes / 64; ++line)
    lines |= uint64_t{isUndefined(machine, Extent{line * 64}.place(), 64)} << line;
  if ((lines & block->footprint) != 0)
    return;
  undefinedRegisters = lines;
  machine.tracking = false;
  std::fill(machine.shadow(0) + Machine::kScratch, machine.shadow(0) + Machine::kConstants, 0);
}

uint32_t Executor::followLoop() {
  const uint32_t first = machine.at<uint32_t>(ls);
  const uint32_t last = block->loopEnd;
  uint32_t &count = machine.at<uint32_t>(lc);
  if (isUndefined(machine, ls, kWordBytes) || isUndefined(machine, le, kWordBytes) ||
      isUndefined(machine, lc, kWordBytes))
    failAt(last, "the loop's registers depend on memory that was never written");
  if (last != block->last || last % kTargetAlignment != 0 ||
      block->end - last != isa::kMaxBundleBytes)
    failAt(last, "misaligned loop: its last bundle must be 16 bytes long and 16-byte aligned");
  if (first % kTargetAlignment != 0)
    failAt(last, "misaligned loop: its start, {:#x}, must be 16-byte aligned", first);
  if (bytesSinceLoopSetup < kMinLoopSetupBytes + isa::kMaxBundleBytes)
    failAt(last, "the loop is set up too late: at {:#x}, {} bytes before its last bundle, not {}",
           loopSetup, bytesSinceLoopSetup - isa::kMaxBundleBytes, kMinLoopSetupBytes);
  if (count == 0)
    failAt(last, "the loop's count is 0, and what silicon does then is not known");

  if (--count == 0) {
    loopIsArmed = false;
    return followBranch();
  }
  if (block->branch)
    failAt(last, "the loop ends in a delay slot of the branch at {:#x}", *block->branch);
  return first;
}

uint32_t Executor::followBranch() {
  if (!block->resolvesBranch || !machine.branchTarget)
    return block->next;
  const uint32_t target = *std::exchange(machine.branchTarget, std::nullopt);
  if (target % kTargetAlignment != 0 || target >= Core::kProgramBytes)
    failAt(block->branch.value_or(block->last),
           "the branch target {:#x} is not a 16-byte aligned address in the program memory",
           target);
  return target;
}

} // namespace deploy::emulator
