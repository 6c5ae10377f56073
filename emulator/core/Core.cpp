// One AIE2P core executing machine code: its clock, and its dealings with the array.
#include "emulator/core/Core.h"

#include "emulator/core/DmaContention.h"
#include "emulator/core/Executor.h"

#include <algorithm>

namespace deploy::emulator {

class Core::Impl {
public:
  Impl(std::string name, CoreMemories memories, ProgramCache &cache)
      : name(std::move(name)), cache(cache), ownMemory(*memories.own) {
    std::ranges::copy(std::array{memories.south, memories.west, memories.north, memories.own},
                      machine.windows.begin() + Machine::kOwnWindow - 3);
  }

  [[noreturn]] void raise(uint32_t address, const std::string &message) const {
    throw CoreFault(name, address, message);
  }

  /// Runs the executor, and moves the clock by what it took.
  void execute(Cycle cycles) {
    const auto busyCycles = [&] { return machine.counters.bundles + machine.counters.bankStalls; };
    const auto ownBanks = machine.bankAccesses.begin() + Machine::kOwnWindow * DataMemory::kBanks;
    std::fill_n(ownBanks, DataMemory::kBanks, 0);
    const Cycle busyBefore = busyCycles();
    try {
      if (std::exchange(hasOverlay, false)) {
        collectForms(earlierForms);
        executor->switchTo(cache.get(code));
      }
      executor->run(cycles);
    } catch (const ProgramFault &fault) {
      raise(fault.address.value_or(executor->programAddress()), fault.message);
    }

    DmaContention::BankCounts accesses;
    std::copy_n(ownBanks, accesses.size(), accesses.begin());
    const Cycle begin = std::exchange(clock, clock + busyCycles() - busyBefore);
    contention.noteRun(begin, clock, accesses);
  }

  void payForDmaWrites() {
    const Cycle stall = contention.settle(ownMemory.traffic(), clock);
    machine.counters.dmaStalls += stall;
    clock += stall;
  }

  void collectForms(std::set<std::string> &forms) const {
    if (executor)
      forms.insert(executor->currentProgram().forms().begin(),
                   executor->currentProgram().forms().end());
  }

  Machine machine;
  std::string name;
  ProgramCache &cache;
  DataMemory &ownMemory;
  std::vector<uint8_t> code = std::vector<uint8_t>(kProgramBytes);
  /// Absent from a reset until the next run.
  std::optional<Executor> executor;
  /// The code has changed since the executor last ran.
  bool hasOverlay = false;
  DmaContention contention;
  Cycle clock = 0;
  /// Of the programs before the current one.
  std::set<std::string> earlierForms;
};

Core::Core(std::string name, CoreMemories memories, ProgramCache &cache)
    : impl(std::make_unique<Impl>(std::move(name), memories, cache)) {}

Core::~Core() = default;

void Core::writeProgram(uint32_t address, std::span<const uint8_t> bytes) {
  const std::span<uint8_t> old = std::span(impl->code).subspan(address, bytes.size());
  if (impl->executor && !impl->executor->hasHalted() && !std::ranges::equal(old, bytes))
    impl->raise(address, "the program memory is rewritten while the core is not in reset");
  std::ranges::copy(bytes, old.begin());
}

void Core::writeOverlay(uint32_t address, std::span<const uint8_t> bytes) {
  std::ranges::copy(bytes, impl->code.begin() + address);
  impl->hasOverlay = true;
}

uint32_t Core::distanceFrom(uint32_t address, uint32_t bytes) const {
  const auto [first, end] = impl->executor ? impl->executor->fetched() : std::pair(0U, 0U);
  return address >= end ? address - end : first - std::min(first, address + bytes);
}

void Core::forgetFetched() {
  if (impl->executor)
    impl->executor->forgetFetched();
}

std::span<const uint8_t> Core::program() const { return impl->code; }

void Core::reset() {
  impl->collectForms(impl->earlierForms);
  impl->executor.reset();
}

void Core::idleUntil(Cycle time) { impl->clock = std::max(impl->clock, time); }

CoreRequest Core::run(Cycle limit) {
  if (!impl->executor)
    impl->executor.emplace(impl->machine, impl->cache.get(impl->code));
  impl->payForDmaWrites();
  impl->execute(limit > impl->clock ? limit - impl->clock : 1);

  if (!impl->machine.requests.empty())
    return impl->machine.requests.front().request;
  using enum CoreRequest::Kind;
  return {.kind = impl->executor->hasHalted() ? Done : TimeLimit,
          .programAddress = programAddress()};
}

void Core::complete(Cycle time, uint32_t value) {
  Machine &machine = impl->machine;
  if (machine.requests.empty())
    return;
  const auto [request, result] = machine.requests.front();
  machine.requests.erase(machine.requests.begin());
  if (result)
    *result = value;

  // Stalls that the core would have spent waiting anyway cost it nothing more.
  impl->payForDmaWrites();
  using enum CoreRequest::Kind;
  const bool isLock = request.kind == Acquire || request.kind == Release;
  const Cycle stall = std::max(time, impl->clock) - impl->clock;
  (isLock ? machine.counters.lockStalls : machine.counters.busStalls) += stall;
  impl->clock += stall;
}

Cycle Core::now() const { return impl->clock; }

uint32_t Core::programAddress() const {
  return impl->executor ? impl->executor->programAddress() : 0;
}

CoreCounters Core::counters() const { return impl->machine.counters; }

std::set<std::string> Core::executedForms() const {
  std::set<std::string> forms = impl->earlierForms;
  impl->collectForms(forms);
  return forms;
}

} // namespace deploy::emulator
