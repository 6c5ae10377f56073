// The NPU in software. It sees what the hardware sees: a design, a stream and buffers, as bytes.
#pragma once

#include "emulator/Fault.h"
#include "emulator/RunResult.h"
#include "xdna/array/Costs.h"

#include <memory>
#include <optional>
#include <span>

namespace deploy::emulator {

struct Options {
  /// Delays DMA, streams, cores and the command processor at random. A correct design computes the
  /// same bits under every seed; its estimated time then means nothing.
  std::optional<uint64_t> jitterSeed;
  /// Fills in RunResult::timeline.
  bool recordTimeline = false;
  /// A dispatch estimated to run longer faults. The amdxdna driver gives up after 2 s.
  double timeoutMicroseconds = 2e6;
  xdna::Costs costs = xdna::kTypicalCosts;
};

/// One array. Memories, locks, descriptors and running cores persist from one dispatch to the next,
/// as on silicon. Use it from one thread at a time.
class Emulator {
public:
  /// Starts with an array that has just been reset, which suits a stream that configures it.
  explicit Emulator(Options options = {});
  Emulator(Emulator &&) noexcept;
  Emulator &operator=(Emulator &&) noexcept;
  ~Emulator();

  /// Resets the array and configures it from an xclbin or a bare PDI. Throws InputError if the file
  /// is malformed, and Fault if the configuration is.
  void load(std::span<const uint8_t> design);

  /// Loads the same design afresh, as the driver does after another context has had the array.
  void reconfigure();

  /// Runs one dispatch on buffers in argument order, which it reads and writes in place. Throws
  /// InputError if the stream is malformed or names a buffer that is missing, and Fault if the run
  /// goes wrong. After a failed run the next one starts by reconfiguring, as after a driver's
  /// reset.
  RunResult run(std::span<const uint8_t> stream, std::span<const std::span<uint8_t>> buffers);

  /// The instruction forms that the cores have executed since the array was last reset.
  std::set<std::string> executedForms() const;

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace deploy::emulator
