// A probe: a small design that makes one use of the hardware, and leaves the outcome in a buffer.
#pragma once

#include "runtime/Driver.h"
#include "xdna/array/Costs.h"

#include <array>
#include <functional>

namespace deploy::selftest {

using runtime::Bytes;

/// The probes form a ladder. Each rung adds something that no public binary shows, and relies only
/// on the rungs below.
enum class Rung : uint8_t {
  Launch = 1,
  Transfers,
  Polls,
  Queues,
  PartialWrites,
  Core,
  ProcessorBus,
  Walks,
  Arithmetic,
  Dispatches,
  Timing,
  Networks,
};

std::string_view titleOf(Rung rung);

/// What fills a buffer that the device is to write.
constexpr uint8_t kPoisonByte = 0xCD;
/// Each probe has five buffers. Most use only these.
constexpr uint32_t kInputBuffer = 0, kOutputBuffer = 1;

/// What the host does next.
struct Action {
  enum class Kind : uint8_t {
    Dispatch,
    /// Another context uses the array.
    Interlude,
    /// Nothing happens for long enough that the NPU suspends.
    Idle,
    /// The host rewrites the words of stream 0 in which `stream` differs from it.
    Rewrite,
  };
  Kind kind = Kind::Dispatch;
  size_t stream = 0;
};

/// A part of the output buffer that holds the result of one case.
struct Record {
  std::string name;
  size_t offset = 0, bytes = 0;
  /// Its operands hold NaN, infinities or subnormal numbers.
  bool isSpecial = false;
};

/// The bytes of a probe.
struct Trial {
  Bytes xclbin;
  std::vector<Bytes> streams;
  /// Their contents before each dispatch.
  std::array<Bytes, 5> buffers;
  std::vector<Action> actions = {{}};
  std::vector<Record> records;
};

struct Probe {
  Rung rung;
  std::string name;
  std::function<Trial()> build;
  /// The compiler's --conservative does without what this probe adds.
  bool isAvoidable = false;
  /// The report holds the records' bits even if they are the emulator's.
  bool reportsBits = false;
  /// For a timing probe: the cost that is the only unknown in its time, given the probes before it.
  double xdna::Costs::*cost = nullptr;
};

using Probes = std::vector<Probe>;

/// In the order in which they run.
Probes allProbes();

// The parts of that list.
Probes transferProbes();
Probes coreProbes();
Probes instructionProbes();
Probes dispatchProbes();
Probes timingProbes();
Probes networkProbes();

} // namespace deploy::selftest
