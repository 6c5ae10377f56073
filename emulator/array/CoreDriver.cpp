// The array owns locks and registers, so their costs and their faults arise here.
#include "emulator/array/CoreDriver.h"

#include "emulator/array/Array.h"
#include "xdna/array/Costs.h"

namespace deploy::emulator {
namespace {

using Kind = CoreRequest::Kind;
using xdna::Costs;

/// How far a core runs ahead of the array when it asks for nothing.
constexpr Cycle kSliceCycles = 16384;
/// Under jitter the slices are short, so that a transfer can overtake a kernel that it races with.
constexpr Cycle kJitterSliceCycles = 512;

/// The core tile whose memory and locks are the `side`-th in a core's view: south, west, north,
/// own.
std::optional<xdna::TileId> neighbour(xdna::TileId tile, uint32_t side) {
  const std::array<xdna::TileId, 4> tiles = {{{tile.column, tile.row - 1},
                                              {tile.column - 1, tile.row},
                                              {tile.column, tile.row + 1},
                                              tile}};
  if (side >= tiles.size() || !tiles[side].exists() || tiles[side].kind() != xdna::TileKind::Core)
    return std::nullopt;
  return tiles[side];
}

CoreMemories memoriesAround(Array &array, xdna::TileId tile) {
  const auto memory = [&](uint32_t side) {
    const auto owner = neighbour(tile, side);
    return owner ? array.tile(*owner).coreMemory.get() : nullptr;
  };
  return {memory(0), memory(1), memory(2), memory(3)};
}

} // namespace

CoreDriver::CoreDriver(Array &array, Tile &tile)
    : core(toString(tile.id), memoriesAround(array, tile.id), array.context.programs), array(array),
      context(array.context), tile(tile), jitter(context.jitter.fork()) {}

std::string CoreDriver::name() const {
  return std::format("the core of {} at {:#x}", toString(tile.id), pending.programAddress);
}

void CoreDriver::writeControl(uint32_t word) {
  const bool wasEnabled = enabled();
  controlWord = word & (xdna::kCoreEnable | xdna::kCoreReset);
  if ((word & xdna::kCoreReset) != 0) {
    core.reset();
    pending = {};
    isStalled = false;
  }
  if (enabled() == wasEnabled)
    return;
  Scheduler::cancel(*this);
  if (enabled()) {
    const Cycle now = context.scheduler.now();
    if (pending.kind == Kind::TimeLimit)
      core.idleUntil(now);
    context.scheduler.wake(*this, std::max(core.now(), now) - now);
  }
}

/// The core has run ahead, so it may be at any address that it has passed since the array's time.
void CoreDriver::writeProgram(uint32_t address, uint32_t word) {
  const auto bytes = std::bit_cast<std::array<uint8_t, xdna::kWordBytes>>(word);
  if (!enabled())
    return core.writeProgram(address, bytes);
  const uint32_t distance = core.distanceFrom(address, bytes.size());
  if (pending.kind == Kind::Done || (!isStalled && distance < xdna::kSafeProgramDistanceBytes))
    context.fault(FaultKind::Core, {tile.id, address},
                  "program memory is written while the core runs, and silicon may lose that unless "
                  "the core waits for a lock or is {} bytes away",
                  xdna::kSafeProgramDistanceBytes);
  context.features.add(tile.kind, Feature::Overlay);
  core.writeOverlay(address, bytes);
}

uint32_t CoreDriver::status() const {
  const bool done = pending.kind == Kind::Done && core.now() <= context.scheduler.now();
  return controlWord | (done ? xdna::kCoreStatusDone : 0);
}

CoreStatistics CoreDriver::statistics() const {
  const CoreCounters counters = core.counters();
  const Cycle stalls = counters.bankStalls + counters.dmaStalls;
  const Cycle busy = counters.bundles + stalls + counters.busStalls;
  const Cycle ahead = std::max(core.now(), context.scheduler.now()) - context.scheduler.now();
  return {.tile = tile.id,
          .busyCycles = busy - std::min(ahead, busy),
          .bankStallCycles = stalls,
          .macs = counters.macs};
}

std::optional<std::string> CoreDriver::describeWait() const {
  if (!enabled() || pending.kind != Kind::Acquire)
    return std::nullopt;
  return std::format("{} waits for {}", name(), lock(pending).describeWait(pending.value));
}

void CoreDriver::act() {
  if (!enabled())
    return;
  const bool goesOn = serve(pending);
  isStalled = !goesOn && pending.kind == Kind::Acquire;
  if (!goesOn)
    return;
  core.forgetFetched();
  do
    pending = runCore();
  while (canServeEarly(pending) && serve(pending));
  const Cycle now = context.scheduler.now();
  Scheduler::cancel(*this);
  context.scheduler.wake(*this, std::max(core.now(), now) - now + jitter.delay());
}

CoreRequest CoreDriver::runCore() {
  const Cycle slice = jitter.enabled() ? jitter.upTo(kJitterSliceCycles) : kSliceCycles;
  try {
    return core.run(core.now() + slice);
  } catch (const CoreFault &fault) {
    context.fault(FaultKind::Core, {tile.id, fault.programAddress}, "{}", fault.detail);
  }
}

/// Most requests write a descriptor. If no task needs it now, none will until the core pushes one,
/// so nothing can tell that the write came early.
bool CoreDriver::canServeEarly(const CoreRequest &request) const {
  return request.kind == Kind::BusWrite && core.now() < context.scheduler.now() + kSliceCycles &&
         tile.isFreeDescriptor(request.target);
}

bool CoreDriver::serve(const CoreRequest &request) {
  switch (request.kind) {
  case Kind::TimeLimit:
    core.idleUntil(context.scheduler.now());
    return true;
  case Kind::Acquire:
    if (Lock &wanted = lock(request); !wanted.tryAcquire(request.value)) {
      wanted.notifyOnChange(*this);
      return false;
    }
    finishLockRequest();
    return true;
  case Kind::Release:
    lock(request).release(request.value, [&] { return name(); });
    finishLockRequest();
    return true;
  case Kind::BusRead:
  case Kind::BusWrite:
    serveBus(request);
    return true;
  case Kind::Done:
    break;
  }
  return false;
}

void CoreDriver::finishLockRequest() {
  const Cycle time = std::max(context.scheduler.now() + Costs::kLockCycles, nextLockRequest);
  nextLockRequest = time + Costs::kLockIntervalCycles;
  core.complete(time);
}

void CoreDriver::serveBus(const CoreRequest &request) {
  const FaultSite site = {tile.id, request.programAddress};
  if ((processorBus & xdna::kProcessorBusEnable) == 0)
    context.fault(FaultKind::Core, site,
                  "the core uses its processor bus, which is not enabled; silicon hangs here");
  if (request.target == xdna::kCoreControlOffset)
    context.fault(FaultKind::Unsupported, site, "the core reaches for its own control register");

  const bool reads = request.kind == Kind::BusRead;
  context.features.add(tile.kind, reads ? Feature::BusRead : Feature::BusWrite);
  uint32_t value = 0;
  if (reads)
    value = tile.read(request.target);
  else
    tile.write(request.target, static_cast<uint32_t>(request.value));
  core.complete(std::max(core.now(), context.scheduler.now()) + Costs::kProcessorBusCycles, value);
}

Lock &CoreDriver::lock(const CoreRequest &request) const {
  constexpr uint32_t kLocks = xdna::kCoreTileLimits.locks;
  const auto owner = neighbour(tile.id, request.target / kLocks);
  if (!owner)
    context.fault(FaultKind::Core, {tile.id, request.programAddress},
                  "the core names lock {}, but has no such neighbour; its own start at {}",
                  request.target, 3 * kLocks);
  return array.tile(*owner).locks[request.target % kLocks];
}

} // namespace deploy::emulator
