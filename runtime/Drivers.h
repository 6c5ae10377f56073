// Finds the machine's NPUs and opens drivers. This is not public API.
#pragma once

#include "emulator/Emulator.h"
#include "runtime/Device.h"
#include "runtime/Driver.h"

#include <filesystem>

namespace deploy::runtime {

constexpr std::string_view kEmulatorName = "emulator";
/// On the PCI bus.
constexpr uint32_t kAmdVendorId = 0x1022;

/// An NPU reaches its full clock after about 3.5 s of load (amd/xdna-driver, commit 45673fd5).
constexpr double kWarmUpMicroseconds = 4e6;

/// An NPU on the PCI bus, whether or not it can be used.
struct NpuInfo {
  std::string pciAddress;
  bool isXdna1 = false;
  bool hasDriver = false;
  /// The device node, or empty if the driver made none.
  std::filesystem::path node;
  /// As far as the driver gives them. The one that comes with Linux has no version of its own.
  std::string chip, revision, firmware, driver;
};

/// "npu:N".
std::string npuName(size_t index);

/// In the order of their PCI addresses, which is that of "npu:N". Needs no XRT.
std::vector<NpuInfo> findNpus();

/// Throws a DeviceError that says what was tried and what to do.
const Plugin &loadXrtPlugin();

std::shared_ptr<Driver> openEmulator(const emulator::Options &options);

/// Takes what Device::open takes.
std::shared_ptr<Driver> openDriver(std::string_view name, const DeviceOptions &options);

} // namespace deploy::runtime
