// A descriptor is checked as a whole when it is loaded, so that moving its words needs no checks.
#include "emulator/array/DmaChannel.h"

#include "emulator/array/Array.h"
#include "xdna/array/Costs.h"

namespace deploy::emulator {

using xdna::Costs;
using xdna::Direction;
using xdna::kWordBytes;
using xdna::TileKind;

DmaChannel::DmaChannel(Array &array, Tile &tile, xdna::Channel channel)
    : array(array), context(array.context), tile(tile), channel(channel),
      jitter(context.jitter.fork()) {}

xdna::TileId DmaChannel::tileId() const { return tile.id; }

std::string DmaChannel::name() const {
  return std::format("{} {}", toString(tile.id), toString(channel));
}

FaultSite DmaChannel::site() const {
  return {tile.id, descriptorOffset(tile.kind, descriptorIndex),
          tasks.empty() ? std::nullopt : tasks.front().operation};
}

template <typename... Args>
void DmaChannel::fault(FaultKind kind, std::format_string<Args...> format, Args &&...args) const {
  context.fault(kind, site(), "descriptor {} on {} {}", descriptorIndex, toString(channel),
                std::format(format, std::forward<Args>(args)...));
}

void DmaChannel::writeControl(uint32_t word) {
  // Bit 0 enabled a channel in older arrays, and some tools still set it.
  constexpr uint32_t kHarmless = 1U | 0xFFU << xdna::kControllerIdShift;
  const uint32_t modelled = kHarmless | (tile.kind == TileKind::Shim ? 0 : xdna::kChannelReset);
  if ((word & ~modelled) != 0)
    context.fault(FaultKind::Unsupported, {tile.id, channelControlOffset(tile.kind, channel)},
                  "{} gets the control bits {:#x}; pausing, compression, out-of-order mode and "
                  "finishing on TLAST are not emulated",
                  toString(channel), word & ~modelled);
  controlWord = word;
  if ((word & xdna::kChannelReset) != 0) {
    Scheduler::cancel(*this);
    tasks.clear();
    state = State::Idle;
  }
}

void DmaChannel::push(uint32_t queueWord) {
  const FaultSite queue = {tile.id, channelQueueOffset(tile.kind, channel)};
  if ((controlWord & xdna::kChannelReset) != 0)
    context.fault(FaultKind::BadDescriptor, queue, "a task is pushed on {}, which is held in reset",
                  toString(channel));
  if (tasks.size() > xdna::kTaskQueueDepth)
    context.fault(FaultKind::QueueFull, queue,
                  "a task is pushed on {}, but one is running and {} more fill its queue",
                  toString(channel), xdna::kTaskQueueDepth);
  const xdna::Task task = decodeTask(tile.kind, queueWord);
  if (!tasks.empty())
    context.features.add(tile.kind, Feature::Queued);
  if (task.runs > 1)
    context.features.add(tile.kind, Feature::Repeat);
  // A shim prepares a task from when it is pushed, even behind another.
  const double startCycles = tile.kind != TileKind::Shim ? 0
                             : channel.direction == Direction::MM2S
                                 ? context.costs.shimReadStartCycles
                                 : context.costs.shimWriteStartCycles;
  tasks.push_back({task, tile.descriptors.chain(task.firstDescriptor), context.operation,
                   context.scheduler.now() + static_cast<Cycle>(startCycles)});
  if (tile.kind == TileKind::Shim && channel.direction == Direction::MM2S)
    noteSharedRead(tasks.back());
  if (idle())
    start(task.firstDescriptor);
}

void DmaChannel::noteSharedRead(QueuedTask &pushed) {
  lastReadAddress = tile.descriptors.address(pushed.task.firstDescriptor);
  for (int column = 0; column < xdna::kColumns; ++column)
    for (DmaChannel &other : array.tile(xdna::shimTile(column)).channels)
      if (column != tile.id.column && other.lastReadAddress == lastReadAddress) {
        pushed.isShared = true;
        if (!other.tasks.empty())
          other.tasks.back().isShared = true;
      }
}

uint32_t DmaChannel::status() const {
  if (idle())
    return 0;
  const bool starved = state == State::Moving && !(circuit && circuit->busy());
  return xdna::kStatusRunning | (state == State::Acquiring ? xdna::kStatusStalledOnAcquire : 0) |
         (starved ? xdna::kStatusStalledOnStream : 0) |
         static_cast<uint32_t>(tasks.size() - 1) << xdna::kStatusQueueSizeShift |
         static_cast<uint32_t>(descriptorIndex) << xdna::kStatusDescriptorShift;
}

bool DmaChannel::needs(int index) const {
  return std::ranges::any_of(tasks,
                             [&](const QueuedTask &task) { return task.chain >> index & 1; });
}

std::string DmaChannel::describeWait() const {
  const std::string start = std::format("{} (descriptor {})", name(), descriptorIndex);
  if (state == State::Acquiring && descriptor.acquire)
    return std::format("{} waits for {}", start,
                       lock(descriptor.acquire->id).describeWait(descriptor.acquire->value));
  if (state == State::Loading)
    return start + " is starting";
  const bool sends = channel.direction == Direction::MM2S;
  return std::format("{} waits to {} {} of its {} words{}", start, sends ? "send" : "receive",
                     walker.remainingWords(), descriptor.lengthWords,
                     !circuit ? ", but no route leads to it"
                     : sends  ? circuit->describeBackPressure()
                              : " from " + circuit->sender().name());
}

void DmaChannel::start(int index) {
  state = State::Loading;
  descriptorIndex = index;
  Scheduler::cancel(*this);
  const Cycle now = context.scheduler.now();
  const Cycle ready = std::max(tasks.front().readyAt, now + Costs::kDescriptorStartCycles);
  context.scheduler.wake(*this, ready - now + jitter.delay());
}

void DmaChannel::act() {
  if (state == State::Loading)
    load();
  if (state != State::Acquiring)
    return;
  if (const auto &acquire = descriptor.acquire) {
    if (Lock &wanted = lock(acquire->id); !wanted.tryAcquire(acquire->value)) {
      wanted.notifyOnChange(*this);
      return;
    }
  }
  state = State::Moving;
  if (descriptor.lengthWords == 0)
    finishDescriptor();
  else if (circuit)
    context.scheduler.wake(*circuit);
}

void DmaChannel::load() {
  if (!canUseDescriptor(tile.kind, channel, descriptorIndex))
    fault(
        FaultKind::BadDescriptor,
        "is not one that this channel can use: even channels have 0 to 23, and odd ones 24 to 47");
  descriptor = tile.descriptors.load(descriptorIndex);
  checkDescriptor();
  walker = AddressWalker(descriptor);
  const xdna::Iteration &iteration = descriptor.iteration;
  const uint64_t address =
      descriptor.address + uint64_t{iteration.current} * iteration.stepWords * kWordBytes;
  if (descriptor.lengthWords != 0) {
    if (tile.kind == TileKind::Shim)
      locateInHostMemory(address);
    else
      locateInTileMemory(address);
    setRate();
  }
  state = State::Acquiring;
}

void DmaChannel::checkDescriptor() const {
  if (!descriptor.valid)
    fault(FaultKind::BadDescriptor, "is not marked valid");
  if (descriptor.packet || descriptor.compress)
    fault(FaultKind::Unsupported, "asks for packets or compression, which are not emulated");
  if (descriptor.iteration.current >= descriptor.iteration.size)
    fault(FaultKind::BadDescriptor, "is at iteration {} of only {}", descriptor.iteration.current,
          descriptor.iteration.size);
  bool wraps = true;
  for (const xdna::Dimension &dimension : descriptor.dimensions) {
    wraps &= dimension.size != 0;
    if (dimension.padBefore == 0 && dimension.padAfter == 0)
      continue;
    if (channel.direction == Direction::S2MM)
      fault(FaultKind::BadDescriptor, "pads, which only an MM2S channel can");
    if (!wraps)
      fault(FaultKind::BadDescriptor, "pads a dimension that has no size");
  }
}

void DmaChannel::locateInHostMemory(uint64_t address) {
  const auto place = context.dram.placeOf(address);
  if (!place)
    fault(FaultKind::OutOfBounds,
          "has the address {:#x}, which is in no buffer of this dispatch; is its patch missing?",
          address);
  memory = MemoryView(context.dram.buffer(place->buffer));
  const uint64_t end = place->offset + walker.extentWords() * kWordBytes;
  if (end > memory.size())
    fault(FaultKind::OutOfBounds, "reaches bytes {} to {} of buffer {}, which has {}",
          place->offset, end, place->buffer, memory.size());
  startWords = place->offset / kWordBytes;
}

void DmaChannel::locateInTileMemory(uint64_t address) {
  const xdna::TileLimits &limits = xdna::limits(tile.kind);
  const uint64_t end = address + walker.extentWords() * kWordBytes;
  memory = tile.memory;
  memoryAddress = limits.ownMemoryAddress;
  const auto fits = [&] {
    return address >= memoryAddress && end <= memoryAddress + memory.size();
  };
  if (!fits() && tile.kind == TileKind::Memory &&
      channel.index < xdna::kMemoryTileNeighbourChannels) {
    const int west = std::max(tile.id.column - 1, 0);
    const int east = std::min(tile.id.column + 1, xdna::kColumns - 1);
    memory = array.memoryTiles.view(west, east - west + 1);
    memoryAddress -= uint64_t{limits.memoryBytes} * (tile.id.column - west);
    context.features.add(tile.kind, Feature::Neighbour);
  }
  if (!fits())
    fault(FaultKind::OutOfBounds, "reaches {:#x} to {:#x}, but its memory is {:#x} to {:#x}",
          address, end, memoryAddress, memoryAddress + memory.size());
  startWords = (address - memoryAddress) / kWordBytes;
}

void DmaChannel::setRate() {
  const double runBytes = double{kWordBytes} * walker.runWords();
  if (tile.kind != TileKind::Shim) {
    cyclesPerWord = std::max(kWordBytes / context.costs.streamBytesPerCycle,
                             Costs::kTileRunCycles / walker.runWords());
    return;
  }
  dramCostFactor = context.costs.dramSlowdown(runBytes, tasks.front().isShared);
  if (walker.largestStepWords() >= Costs::kDramLargeStepWords)
    dramCostFactor *= Costs::kDramLargeStepFactor;
  cyclesPerWord = dramCostFactor * kWordBytes /
                  (channel.direction == Direction::MM2S ? context.costs.shimReadBytesPerCycle
                                                        : context.costs.shimWriteBytesPerCycle);
}

Lock &DmaChannel::lock(int id) const {
  const xdna::TileLimits &limits = xdna::limits(tile.kind);
  const int distance = id / limits.locks - limits.ownLockId / limits.locks;
  if (distance == 0)
    return tile.locks[id % limits.locks];
  const xdna::TileId owner = {tile.id.column + distance, tile.id.row};
  if (distance > 1 || !owner.exists() || channel.index >= xdna::kMemoryTileNeighbourChannels)
    fault(FaultKind::BadDescriptor,
          "names lock {}, which this channel cannot reach; the tile's own start at {}", id,
          limits.ownLockId);
  context.features.add(tile.kind, Feature::Neighbour);
  return array.tile(owner).locks[id % limits.locks];
}

Cycle DmaChannel::reserve(uint32_t words) {
  const Cycle now = context.scheduler.now();
  const Cycle end = now + static_cast<Cycle>(std::ceil(words * cyclesPerWord));
  if (tile.kind != TileKind::Shim)
    return end;
  return std::max(end, context.dram.transfer(now, channel.direction, uint64_t{words} * kWordBytes,
                                             dramCostFactor));
}

void DmaChannel::send(std::span<uint32_t> words) {
  while (!words.empty()) {
    AddressRun segment = walker.next(words.size());
    segment.offsetWords += startWords;
    if (segment.isPadding)
      std::ranges::fill(words.first(segment.words()), 0);
    else if (const auto undefined = memory.firstUndefined(segment))
      fault(FaultKind::UnwrittenMemory,
            "sends the byte at {:#x}, which was never written or was computed from such bytes",
            memoryAddress + *undefined);
    else
      memory.read(segment, words.data());
    words = words.subspan(segment.words());
  }
}

void DmaChannel::receive(std::span<const uint32_t> words, Cycle end) {
  const auto bytes = static_cast<uint32_t>(words.size_bytes());
  AddressRun segment;
  for (; !words.empty(); words = words.subspan(segment.words())) {
    segment = walker.next(words.size());
    segment.offsetWords += startWords;
    memory.write(segment, words.data());
  }
  if (tile.coreMemory)
    tile.coreMemory->noteDmaWrite(segment.offsetWords * kWordBytes, bytes, context.scheduler.now(),
                                  end);
}

void DmaChannel::burstEnded() {
  if (state == State::Moving && walker.remainingWords() == 0)
    finishDescriptor();
}

void DmaChannel::finishDescriptor() {
  context.features.add(tile.kind, descriptor);
  if (const auto &release = descriptor.release)
    lock(release->id).release(release->value, [&] { return name(); });

  QueuedTask &running = tasks.front();
  if (descriptor.next) {
    if (running.task.runs == 1)
      running.chain = tile.descriptors.chain(descriptor.next);
    start(*descriptor.next);
  } else if (--running.task.runs > 0) {
    start(running.task.firstDescriptor);
  } else {
    finishTask();
  }
}

void DmaChannel::finishTask() {
  if (tasks.front().task.issueToken) {
    context.features.add(tile.kind, Feature::Token);
    const uint32_t packetId = (controlWord & xdna::kControllerIdMask) >> xdna::kControllerIdShift;
    if (array.switches.deliversToken(tile.id, packetId)) {
      ++tokens;
      ++context.arrivedTokens;
    } else {
      lostToken = true;
    }
  }
  tasks.erase(tasks.begin());
  if (tasks.empty())
    state = State::Idle;
  else
    start(tasks.front().task.firstDescriptor);
}

} // namespace deploy::emulator
