// Finds the machine's NPUs and opens drivers. This is not public API.
#pragma once

#include "runtime/Device.h"
#include "runtime/Driver.h"

#include <filesystem>

namespace deploy::runtime {

constexpr std::string_view kEmulatorName = "emulator";

/// An NPU on the PCI bus, whether or not it can be used.
struct NpuInfo {
  std::string pciAddress;
  bool isXdna1 = false;
  bool hasDriver = false;
  /// The device node, or empty if the driver made none.
  std::filesystem::path node;
  /// The chip's name and the firmware's version, as far as the driver gives them.
  std::string chip;
  std::string firmware;
};

/// In the order of their PCI addresses, which is that of "npu:N". Needs no XRT.
std::vector<NpuInfo> findNpus();

/// Throws a DeviceError that says what was tried and what to do.
const Plugin &loadXrtPlugin();

std::shared_ptr<Driver> openEmulator(std::optional<uint64_t> jitterSeed);

/// Takes what Device::open takes.
std::shared_ptr<Driver> openDriver(std::string_view name, const DeviceOptions &options);

} // namespace deploy::runtime
