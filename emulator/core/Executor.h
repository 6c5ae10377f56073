// Runs a program's blocks on one Machine, and follows its branches and its loop.
#pragma once

#include "emulator/core/Program.h"

namespace deploy::emulator {

class Executor {
public:
  /// Starts at address 0, with the registers as they are after reset.
  Executor(Machine &machine, std::shared_ptr<Program> program);

  /// Runs until the core has a request, halts, or has spent `cycles` on bundles and bank stalls.
  /// Throws ProgramFault, with its address set.
  void run(Cycle cycles);

  /// Goes on in other bytes, which must have the same bundles where some are still in flight.
  void switchTo(std::shared_ptr<Program> other);

  /// The first and one past the last byte that it has fetched since forgetFetched(), or will next.
  std::pair<uint32_t, uint32_t> fetched() const {
    return {std::min(lowestFetched, address), std::max(highestFetched, address)};
  }
  void forgetFetched() { lowestFetched = highestFetched = address; }

  bool hasHalted() const { return address == kHalted && block->after.empty(); }
  /// The next bundle to issue, or the `done` that was the last.
  uint32_t programAddress() const { return address == kHalted ? lastIssued : address; }
  const Program &currentProgram() const { return *program; }

private:
  Block &nextBlock();
  void copyConstants();
  void runOps(const MicroOp *&op, const MicroOp *end);
  void runBlock();
  void runTracking(size_t firstOp);
  void tryToStopTracking();
  uint32_t followLoop();
  uint32_t followBranch();

  Machine &machine;
  std::shared_ptr<Program> program;
  size_t copiedConstants = 0;
  const Place ls = placeOf("ls");
  const Place le = placeOf("le");
  const Place lc = placeOf("lc");

  /// The block that ran last, and where the next one starts.
  Block *block;
  uint32_t address = 0;
  uint32_t lastIssued = 0;
  uint32_t lowestFetched = 0, highestFetched = 0;
  /// Stands for the block that ran last, if that belongs to an earlier program.
  Block carriedOver;

  /// Whether lc was written since a loop last ended.
  bool loopIsArmed = false;
  /// The last bundle that wrote a loop register, and the bytes fetched from its start on.
  uint32_t loopSetup = 0;
  uint64_t bytesSinceLoopSetup = 0;

  /// While no shadows are kept: the registers that hold undefined bits, as in Block::footprint.
  uint64_t undefinedRegisters = 0;
  /// While they are: the bundle count at which to try again to stop.
  uint64_t nextTrackingCheck = 0;
};

} // namespace deploy::emulator
