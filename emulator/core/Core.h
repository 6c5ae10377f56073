// One AIE2P core executing machine code: the interface that the array drives.
#pragma once

#include "emulator/core/DataMemory.h"
#include "support/Error.h"

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace deploy::emulator {

class Program;

/// Off is for other people's hand-written code, which may not follow llvm-aie's table of ports.
enum class PortCheck : uint8_t {
  /// The rules of llvm-aie, which our own code keeps.
  On,
  Off,
  /// The same, less what Chess's output shows to work: see Hazards.cpp.
  AsChess,
};

/// Lets cores that hold the same bytes share the work of decoding them. It and those cores belong
/// to one thread at a time.
class ProgramCache {
public:
  ProgramCache() = default;
  explicit ProgramCache(PortCheck ports) : ports(ports) {}

  std::shared_ptr<Program> get(std::span<const uint8_t> bytes);

private:
  PortCheck ports = PortCheck::On;
  std::vector<std::shared_ptr<Program>> programs;
};

/// The memories that a core can address, in the order of its address map and of its lock ids.
/// `own` is required; a neighbour is null at the array's edge.
struct CoreMemories {
  DataMemory *south = nullptr;
  DataMemory *west = nullptr;
  DataMemory *north = nullptr;
  DataMemory *own = nullptr;
};

/// Why a core stopped running. The request is made at the time Core::now().
struct CoreRequest {
  enum class Kind : uint8_t {
    TimeLimit, ///< Nothing is asked: call run() again.
    Acquire,   ///< Lock `target` (0-15 south, 16-31 west, 32-47 north, 48-63 own), by `value`.
    Release,   ///< Likewise.
    BusRead,   ///< The tile register at offset `target`, through the processor bus.
    BusWrite,  ///< Likewise, with the bits of `value`.
    Done,      ///< The core has halted, and stays so until reset().
  };
  Kind kind = Kind::TimeLimit;
  uint32_t target = 0;
  int32_t value = 0;
  /// The bundle that asks, or for TimeLimit the next one.
  uint32_t programAddress = 0;
};

/// The program broke a rule of the instruction set, or needs something that is not modelled.
class CoreFault : public DeviceError {
public:
  CoreFault(std::string_view core, uint32_t programAddress, std::string detail)
      : DeviceError("{}, program address {:#x}: {}", core, programAddress, detail),
        programAddress(programAddress), detail(std::move(detail)) {}

  uint32_t programAddress;
  /// The message without the core and the address.
  std::string detail;
};

struct CoreCounters {
  uint64_t bundles = 0;
  uint64_t macs = 0;
  Cycle bankStalls = 0; ///< The core's own accesses against each other.
  Cycle dmaStalls = 0;  ///< Its accesses against DMA writes.
  Cycle lockStalls = 0;
  Cycle busStalls = 0;
};

/// A core keeps its own clock and runs ahead of the array until it needs something from it:
///
///     CoreRequest request = core.run(limit);
///     ... let the rest of the array reach core.now(), then serve the request, perhaps much later
///     ... core.complete(time);
///
/// The array owns the locks and the tile's registers, so it raises the faults that concern them
/// (overflow, a disabled bus) and adds their costs. All other faults are a CoreFault from run().
class Core {
public:
  static constexpr uint32_t kProgramBytes = xdna::kProgramMemoryBytes;

  /// `name` is for messages, such as "core (2, 3)". The memories and the cache outlive the core.
  Core(std::string name, CoreMemories memories, ProgramCache &cache);
  ~Core();

  /// The range must lie within kProgramBytes. New bytes take effect at the next reset, or at the
  /// first run() after one; changing them under a running core is a fault.
  void writeProgram(uint32_t address, std::span<const uint8_t> bytes);
  /// The same for a core that runs, and keeps its state. Whether that is safe is for the caller to
  /// judge, by distanceFrom().
  void writeOverlay(uint32_t address, std::span<const uint8_t> bytes);
  /// The least distance of some bytes from those that the core has fetched since forgetFetched().
  uint32_t distanceFrom(uint32_t address, uint32_t bytes) const;
  void forgetFetched();
  std::span<const uint8_t> program() const;

  /// Clears the registers and the pipeline, and returns to address 0. Keeps clock and counters.
  void reset();

  /// Moves the clock forward with no stall counted, as when the core was not enabled.
  void idleUntil(Cycle time);

  /// Runs to the next request, or until the clock has passed `limit` (by a few hundred at most).
  CoreRequest run(Cycle limit);

  /// Answers the last lock or bus request: the core goes on at `time`, or at now() if that is
  /// later. `value` is the result of a BusRead.
  void complete(Cycle time, uint32_t value = 0);

  Cycle now() const;
  /// The next bundle to issue.
  uint32_t programAddress() const;
  CoreCounters counters() const;
  /// The names of the instruction forms that this core, or one that shares its program, has run.
  std::set<std::string> executedForms() const;

private:
  class Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace deploy::emulator
