// Joins a core to the array: its control registers, its locks and its processor bus.
#pragma once

#include "emulator/RunResult.h"
#include "emulator/array/Lock.h"
#include "emulator/core/Core.h"
#include "xdna/array/Registers.h"

namespace deploy::emulator {

class Array;
class Tile;

/// The core runs ahead of the array's clock as far as its next request, which is served when the
/// clock has caught up.
class CoreDriver final : public Actor {
public:
  /// The tile's neighbours must exist.
  CoreDriver(Array &array, Tile &tile);

  std::string name() const;
  Core core;

  // The registers.
  uint32_t control() const { return controlWord; }
  void writeControl(uint32_t word);
  uint32_t status() const;
  uint32_t processorBus = 0;
  void writeProgram(uint32_t address, uint32_t word);

  bool enabled() const { return controlWord == xdna::kCoreEnable; }
  /// Totals since the array's reset. CoreStatistics::waitCycles is left to the caller.
  CoreStatistics statistics() const;
  /// The lock that the core waits for, if it does.
  std::optional<std::string> describeWait() const;

private:
  void act() override;
  CoreRequest runCore();
  bool canServeEarly(const CoreRequest &request) const;
  /// Returns whether the core can go on.
  bool serve(const CoreRequest &request);
  void finishLockRequest();
  void serveBus(const CoreRequest &request);
  Lock &lock(const CoreRequest &request) const;

  Array &array;
  Context &context;
  Tile &tile;
  Jitter jitter;
  uint32_t controlWord = xdna::kCoreReset;
  /// What the core has asked for and not yet got.
  CoreRequest pending;
  /// That is a lock, which it has found taken.
  bool isStalled = false;
  Cycle nextLockRequest = 0;
};

} // namespace deploy::emulator
