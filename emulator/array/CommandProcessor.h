// The processor that runs a dispatch's instruction stream, and with it the array's clock.
#pragma once

#include "emulator/Emulator.h"
#include "emulator/array/Array.h"
#include "xdna/formats/InstructionStream.h"

#include <optional>

namespace deploy::emulator {

/// Lives for one dispatch, whose buffers the context's Dram holds.
class CommandProcessor {
public:
  /// `array` holds an array, which the stream may replace by a fresh one.
  CommandProcessor(Context &context, std::unique_ptr<Array> &array, const Options &options);

  RunResult run(const xdna::InstructionStream &stream);

private:
  void execute(const xdna::Write &write);
  void execute(const xdna::MaskWrite &write);
  void execute(const xdna::BlockWrite &write);
  void execute(const xdna::MaskPoll &poll);
  void execute(const xdna::WaitToken &wait);
  void execute(const xdna::AddressPatch &patch);
  void execute(const xdna::LoadPdi &load);

  Cycle toCycles(double microseconds) const;
  void letPass(double microseconds);
  /// Lets the array run for as long as an operation takes, interrupts included.
  void spend(double microseconds);
  /// Serves the interrupt of the tokens that have arrived, and of those that arrive meanwhile.
  void takeInTokens();
  /// Lets the array run until `done`, which is tried at most once in `interval`.
  template <typename Done, typename Describe>
  void waitUntil(Done done, Cycle interval, FaultSite site, Describe describe);
  void takeToken(xdna::TileId tile, xdna::Channel channel);
  void checkNothingIsLeftRunning() const;

  std::vector<CoreStatistics> coreStatistics() const;
  TimelineEntry timelineEntry(Cycle operationStart) const;
  Cycle elapsed() const { return context.scheduler.now() - startCycle; }

  Context &context;
  std::unique_ptr<Array> &array;
  const Options &options;
  const xdna::Costs &costs;
  Jitter jitter;
  Cycle startCycle;
  Cycle waitCycles = 0;
  /// By tile: the cores' counters when the dispatch started.
  std::vector<CoreStatistics> baseline;
};

} // namespace deploy::emulator
