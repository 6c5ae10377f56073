// One core with only its own memory and no array around it, for testing and timing kernels.
#pragma once

#include "emulator/core/Core.h"

#include <functional>
#include <ranges>

namespace deploy::emulator {

///     LoneCore core(xdna::isa::assemble("movxm p0, #0x70000 \n ... \n done").code);
///     core.write(0, inputs);
///     core.run();
///     std::vector<float> outputs = core.read<float>(0x4000, 64);
///
/// Addresses here count from the start of the memory, which the program sees at 0x70000.
class LoneCore {
public:
  explicit LoneCore(std::span<const uint8_t> program, PortCheck ports = PortCheck::On);

  template <std::ranges::contiguous_range Values>
  void write(uint32_t address, const Values &values) {
    writeBytes(address, std::as_bytes(std::span(values)));
  }

  /// Throws DeviceError if a byte was never written, or was computed from one that was not.
  template <typename T>
  std::vector<T> read(uint32_t address, size_t count) const {
    std::vector<T> values(count);
    readBytes(address, std::as_writable_bytes(std::span(values)));
    return values;
  }

  /// Runs from address 0 to `done`, and returns the cycles that this took. Throws DeviceError on a
  /// fault, or if the program is still running after `limit` cycles. It can be called again.
  Cycle run(Cycle limit = 100'000'000);

  /// Called for each lock and bus request, which is then granted with no delay. It returns the
  /// result of a bus read, and may write the memory as a DMA channel would.
  std::function<uint32_t(const CoreRequest &)> onRequest = [](const CoreRequest &) { return 0; };

  DataMemory &memory() { return *ownMemory; }
  /// Summed over all runs.
  CoreCounters counters() const { return core.counters(); }
  std::set<std::string> executedForms() const { return core.executedForms(); }

private:
  void writeBytes(uint32_t address, std::span<const std::byte> bytes);
  void readBytes(uint32_t address, std::span<std::byte> bytes) const;

  std::unique_ptr<DataMemory> ownMemory = std::make_unique<DataMemory>();
  ProgramCache cache;
  Core core;
};

} // namespace deploy::emulator
