// An operation takes effect at the end of the time that it costs.
#include "emulator/array/CommandProcessor.h"

#include "support/Interrupt.h"
#include "xdna/array/Costs.h"

namespace deploy::emulator {
namespace {

using xdna::tileOf;

/// Jitter stretches time, so it gets this many times the limit.
constexpr double kJitterTimeoutFactor = 100;

} // namespace

CommandProcessor::CommandProcessor(Context &context, std::unique_ptr<Array> &array,
                                   const Options &options)
    : context(context), array(array), options(options), costs(context.costs),
      jitter(context.jitter.fork()), startCycle(context.scheduler.now()) {
  for (const Tile &tile : array->tiles)
    baseline.push_back(tile.core ? tile.core->statistics() : CoreStatistics{});
}

RunResult CommandProcessor::run(const xdna::InstructionStream &stream) {
  RunResult result;
  context.features = {};
  for (size_t index = 0; index < stream.operations.size(); ++index) {
    context.operation = index;
    const Cycle operationStart = elapsed();
    spend(microsecondsOf(stream.operations[index], costs));
    std::visit([&](const auto &operation) { execute(operation); }, stream.operations[index]);
    if (options.recordTimeline)
      result.timeline.push_back(timelineEntry(operationStart));
  }
  checkNothingIsLeftRunning();

  result.cycles = elapsed();
  result.estimatedMicroseconds =
      costs.launchMicroseconds + costs.toMicroseconds(static_cast<double>(result.cycles));
  result.operations = stream.operations.size();
  result.commandWaitCycles = waitCycles;
  result.dramReadBytes = context.dram.readBytes;
  result.dramWriteBytes = context.dram.writeBytes;
  result.cores = coreStatistics();
  result.features = context.features.names();
  return result;
}

Cycle CommandProcessor::toCycles(double microseconds) const {
  return static_cast<Cycle>(std::llround(costs.toCycles(microseconds)));
}

void CommandProcessor::letPass(double microseconds) {
  context.scheduler.runUntil(context.scheduler.now() + toCycles(microseconds));
}

void CommandProcessor::spend(double microseconds) {
  context.scheduler.runUntil(context.scheduler.now() + toCycles(microseconds) + jitter.delay());
  takeInTokens();
}

void CommandProcessor::takeInTokens() {
  if (context.arrivedTokens == 0)
    return;
  letPass(costs.interruptMicroseconds);
  for (; context.arrivedTokens > 0; --context.arrivedTokens)
    letPass(costs.tokenMicroseconds);
}

template <typename Done, typename Describe>
void CommandProcessor::waitUntil(Done done, Cycle interval, FaultSite site, Describe describe) {
  Scheduler &scheduler = context.scheduler;
  const double limit =
      costs.toCycles(options.timeoutMicroseconds) * (jitter.enabled() ? kJitterTimeoutFactor : 1);
  while (!done()) {
    const Cycle waitStart = scheduler.now();
    throwIfInterrupted();
    if (scheduler.idle())
      context.fault(FaultKind::Deadlock, site, "deadlock: the stream waits for {}{}", describe(),
                    array->describeWaits());
    if (static_cast<double>(elapsed()) > limit)
      context.fault(FaultKind::Timeout, site,
                    "timeout: after an estimated {} microseconds the stream still waits for {}{}",
                    options.timeoutMicroseconds, describe(), array->describeWaits());
    scheduler.runUntil(std::max(scheduler.now() + interval, scheduler.nextTime()));
    waitCycles += scheduler.now() - waitStart;
    takeInTokens();
  }
}

void CommandProcessor::execute(const xdna::Write &write) { array->apply(write); }

void CommandProcessor::execute(const xdna::MaskWrite &write) { array->apply(write); }

void CommandProcessor::execute(const xdna::BlockWrite &write) { array->apply(write); }

void CommandProcessor::execute(const xdna::MaskPoll &poll) {
  uint32_t value = 0;
  waitUntil(
      [&] {
        value = array->read(poll.address);
        return (value & poll.mask) == poll.value;
      },
      toCycles(costs.pollMicroseconds), {tileOf(poll.address), xdna::offsetOf(poll.address)},
      [&] {
        return std::format("{} to read {:#x} under the mask {:#x}; it reads {:#x}",
                           xdna::describeAddress(poll.address), poll.value, poll.mask, value);
      });
}

void CommandProcessor::execute(const xdna::WaitToken &wait) {
  for (int column = 0; column < wait.columns; ++column)
    for (int row = 0; row < wait.rows; ++row)
      takeToken({wait.tile.column + column, wait.tile.row + row}, wait.channel);
}

void CommandProcessor::takeToken(xdna::TileId tile, xdna::Channel id) {
  if (!tile.exists() || id.index >= xdna::limits(tile.kind()).channels)
    context.fault(FaultKind::UnknownRegister, {tile},
                  "the stream waits for a token from {}, which does not exist", toString(id));
  DmaChannel &channel = array->tile(tile).channel(id);
  waitUntil([&] { return channel.tokens > 0; }, 0, {tile, channelQueueOffset(tile.kind(), id)},
            [&] {
              return std::format(
                  "a token from {}{}", channel.name(),
                  channel.lostToken ? ", which issued one that no route carried: its controller id "
                                      "needs a packet route from the control port to south 0"
                  : channel.idle()  ? ", which has no task"
                                    : "");
            });
  --channel.tokens;
}

void CommandProcessor::execute(const xdna::AddressPatch &patch) {
  Tile &tile = array->tileAt(patch.address);
  const uint32_t offset = xdna::offsetOf(patch.address);
  const FaultSite site = {tile.id, offset};
  const xdna::DecodedRegister where = decodeRegister(tile.kind, offset);
  if (tile.kind != xdna::TileKind::Shim || where.kind != xdna::RegisterKind::Descriptor ||
      offset != xdna::shimAddressOffset(where.index))
    context.fault(FaultKind::UnknownRegister, site,
                  "a patch names a register that is not the address of a shim's descriptor");
  if (patch.buffer >= xdna::kMaxBuffers)
    context.fault(FaultKind::OutOfBounds, site,
                  "a patch names buffer {}, but the firmware translates only the first {}",
                  patch.buffer, xdna::kMaxBuffers);
  if (const size_t size = context.dram.buffer(patch.buffer).size();
      patch.byteOffset > size || patch.byteOffset % xdna::kWordBytes != 0)
    context.fault(FaultKind::OutOfBounds, site,
                  "a patch names byte {} of buffer {}, which is no word within its {} bytes",
                  patch.byteOffset, patch.buffer, size);

  // The address's high bits share their word with other fields.
  constexpr uint32_t kHighAddressMask = 0xFFFF;
  const uint64_t address = context.dram.addressOf({patch.buffer, patch.byteOffset});
  array->apply(xdna::Write{patch.address, static_cast<uint32_t>(address)});
  array->apply(xdna::MaskWrite{patch.address + xdna::kWordBytes,
                               static_cast<uint32_t>(address >> 32), kHighAddressMask});
}

/// A bare stream brings no PDI with it. Those that have this operation load an empty PDI, for the
/// reset that comes with it, and then configure the array themselves.
void CommandProcessor::execute(const xdna::LoadPdi &) {
  checkNothingIsLeftRunning();
  array.reset();
  array = std::make_unique<Array>(context);
  std::ranges::fill(baseline, CoreStatistics{});
}

void CommandProcessor::checkNothingIsLeftRunning() const {
  for (const Tile &tile : array->tiles) {
    for (const DmaChannel &channel : tile.channels) {
      if (tile.kind == xdna::TileKind::Shim && !channel.idle())
        context.fault(FaultKind::LeftRunning, channel.site(),
                      "the stream ends while {} can still {} the host's memory",
                      toString(channel.id()),
                      channel.id().direction == xdna::Direction::MM2S ? "read" : "write");
      if (channel.tokens > 0)
        context.fault(FaultKind::LeftRunning,
                      {tile.id, channelQueueOffset(tile.kind, channel.id())},
                      "the stream ends without having waited for a token of {}, which would end "
                      "the next dispatch's wait too early",
                      toString(channel.id()));
    }
  }
}

std::vector<CoreStatistics> CommandProcessor::coreStatistics() const {
  std::vector<CoreStatistics> cores;
  for (const Tile &tile : array->tiles) {
    if (!tile.core || !tile.core->enabled())
      continue;
    const CoreStatistics &before = baseline[tile.id.index()];
    CoreStatistics &core = cores.emplace_back(tile.core->statistics());
    core.busyCycles =
        std::min(core.busyCycles - std::min(before.busyCycles, core.busyCycles), elapsed());
    core.waitCycles = elapsed() - core.busyCycles;
    core.bankStallCycles -= before.bankStallCycles;
    core.macs -= before.macs;
  }
  return cores;
}

TimelineEntry CommandProcessor::timelineEntry(Cycle operationStart) const {
  TimelineEntry entry = {operationStart, elapsed(), context.dram.readBytes, context.dram.writeBytes,
                         waitCycles};
  for (const CoreStatistics &core : coreStatistics()) {
    entry.coreBusyCycles += core.busyCycles;
    entry.macs += core.macs;
    entry.busyCyclesByCore.push_back(core.busyCycles);
  }
  return entry;
}

} // namespace deploy::emulator
