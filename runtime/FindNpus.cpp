// Reads from sysfs which NPUs the machine has.
#include "runtime/Drivers.h"

#include <algorithm>
#include <array>
#include <cstdio>

namespace deploy::runtime {
namespace {

namespace fs = std::filesystem;

// PCI ids from amd/xdna-driver, drivers/accel/amdxdna/amdxdna_pci_drv.c.
constexpr std::string_view kXdna1Device = "0x1502";
constexpr std::string_view kXdna2Device = "0x17f0";

/// The first line of a sysfs file, or nothing.
std::string readAttribute(const fs::path &path) {
  std::array<char, 256> line{};
  if (std::FILE *file = std::fopen(path.c_str(), "r")) {
    std::ignore = std::fgets(line.data(), line.size(), file);
    std::fclose(file);
  }
  std::string text = line.data();
  return text.substr(0, text.find('\n'));
}

/// Sorted, and empty if the folder cannot be read.
std::vector<std::string> listFolder(const fs::path &folder) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder, ignored))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

} // namespace

std::vector<NpuInfo> findNpus() {
  const fs::path devices = "/sys/bus/pci/devices";
  std::vector<std::string> bound = listFolder("/sys/bus/pci/drivers/amdxdna");
  std::vector<NpuInfo> npus;
  for (const std::string &address : listFolder(devices)) {
    fs::path sysfs = devices / address;
    std::string device = readAttribute(sysfs / "device");
    if (readAttribute(sysfs / "vendor") != std::format("{:#x}", kAmdVendorId) ||
        (device != kXdna1Device && device != kXdna2Device))
      continue;
    std::vector<std::string> nodes = listFolder(sysfs / "accel");
    npus.push_back({.pciAddress = address,
                    .isXdna1 = device == kXdna1Device,
                    .hasDriver = std::ranges::binary_search(bound, address),
                    .node = nodes.empty() ? fs::path() : fs::path("/dev/accel") / nodes.front(),
                    .chip = readAttribute(sysfs / "vbnv"),
                    .revision = readAttribute(sysfs / "revision"),
                    .firmware = readAttribute(sysfs / "fw_version"),
                    .driver = readAttribute("/sys/module/amdxdna/version")});
  }
  return npus;
}

} // namespace deploy::runtime
