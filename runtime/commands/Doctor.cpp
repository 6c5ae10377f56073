// deploy-run --doctor: checks each thing that the NPU needs, and gives the fix for what is wrong.
#include "runtime/Drivers.h"
#include "runtime/commands/Commands.h"

#include <grp.h>
#include <iostream>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace deploy::run {
namespace {

using runtime::NpuInfo;

struct Finding {
  std::string_view subject;
  std::string detail;
  std::string fix; ///< Empty if all is well.
};

Finding checkChip(const std::optional<NpuInfo> &npu) {
  if (!npu)
    return {"chip", "there is no AMD NPU on the PCI bus",
            "use a Ryzen AI 300 or later, with the NPU (or IPU) enabled in its firmware set-up"};
  if (npu->isXdna1)
    return {"chip", "XDNA1 (Phoenix or Hawk Point) at " + npu->pciAddress,
            "only XDNA2 is supported: use a Ryzen AI 300 or later, or --device emulator"};
  return {"chip", std::format("XDNA2 at {} {}", npu->pciAddress, npu->chip)};
}

Finding checkDriver(const std::optional<NpuInfo> &npu) {
  if (npu && npu->hasDriver)
    return {"driver", "amdxdna is bound"};
  return {"driver", "amdxdna is not bound to an NPU",
          "boot Linux 6.14 or later with the IOMMU on, and run `sudo modprobe amdxdna`; "
          "`sudo dmesg | grep amdxdna` says why it failed"};
}

Finding checkFirmware(const std::optional<NpuInfo> &npu) {
  if (npu && !npu->firmware.empty())
    return {"firmware", npu->firmware};
  // The driver binds only after it has loaded the firmware.
  if (npu && npu->hasDriver)
    return {"firmware", "loaded; this driver does not give its version"};
  if (fs::exists("/lib/firmware/amdnpu"))
    return {"firmware", "installed in /lib/firmware/amdnpu, and not loaded yet"};
  return {"firmware", "/lib/firmware/amdnpu is missing",
          "install a current linux-firmware (Debian: firmware-amd-graphics) and reboot"};
}

Finding checkNode(const std::optional<NpuInfo> &npu) {
  if (npu && fs::exists(npu->node))
    return {"device node", npu->node};
  std::string node = npu && !npu->node.empty() ? npu->node.string() : "/dev/accel/accel0";
  return {"device node", node + " is missing",
          "the driver makes it; give a container `--device " + node + "`"};
}

Finding checkGroup(const std::optional<NpuInfo> &npu) {
  struct stat status = {};
  if (!npu || stat(npu->node.c_str(), &status) != 0)
    return {"render group", "cannot be checked without a device node",
            "once there is one, join its group: `sudo usermod -aG render $USER`"};
  if (access(npu->node.c_str(), R_OK | W_OK) == 0)
    return {"render group", "this user may use " + npu->node.string()};
  const group *owner = getgrgid(status.st_gid);
  std::string name = owner && status.st_gid != 0 ? owner->gr_name : "render";
  return {"render group", "this user may not use " + npu->node.string(),
          std::format("run `sudo usermod -aG {} $USER` and log in again; give a container "
                      "`--group-add {}`",
                      name, status.st_gid)};
}

/// XRT locks a 64 MiB heap and every buffer. Trying it also covers users whom the limit spares.
Finding checkMemlock() {
  constexpr size_t kNeededBytes = 128 << 20;
  void *memory =
      mmap(nullptr, kNeededBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  rlimit limit = {};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  std::string detail = limit.rlim_cur == RLIM_INFINITY
                           ? "unlimited"
                           : std::format("the limit is {} MiB, and a model needs 64 MiB plus its "
                                         "weights and tensors",
                                         limit.rlim_cur >> 20);
  if (memory == MAP_FAILED)
    return {"memlock", detail,
            "add `* - memlock unlimited` to /etc/security/limits.conf and log in again; give a "
            "container `--ulimit memlock=-1`"};
  munmap(memory, kNeededBytes);
  return {"memlock", limit.rlim_cur < kNeededBytes ? "the limit does not bind this user" : detail};
}

Finding checkXrt() try {
  return {"XRT", runtime::loadXrtPlugin().xrtVersion()};
} catch (const DeviceError &error) {
  return {"XRT", "it cannot be used", error.what()};
}

Finding checkOpening(size_t index) try {
  return {"open", runtime::Device::open(std::format("npu:{}", index)).name() + " opens"};
} catch (const DeviceError &error) {
  return {"open", error.what(), "install XRT's NPU plugin (Debian: libxrt-npu2) in XRT's version"};
}

} // namespace

ExitStatus runDoctor() {
  bool healthy = true;
  auto report = [&](const Finding &finding) {
    std::cout << std::format("{:<8}{:<14}{}\n", finding.fix.empty() ? "ok" : "PROBLEM",
                             finding.subject, finding.detail);
    if (!finding.fix.empty())
      std::cout << "        fix: " << finding.fix << "\n";
    healthy &= finding.fix.empty();
  };
  std::vector<NpuInfo> npus = runtime::findNpus();
  std::vector<std::optional<NpuInfo>> subjects(npus.begin(), npus.end());
  if (subjects.empty())
    subjects.emplace_back();
  for (const std::optional<NpuInfo> &npu : subjects)
    for (auto check : {checkChip, checkDriver, checkFirmware, checkNode, checkGroup})
      report(check(npu));
  report(checkMemlock());
  report(checkXrt());
  for (size_t index = 0; healthy && index < npus.size(); ++index)
    report(checkOpening(index));
  std::cout << (healthy ? "The NPU is ready.\n"
                        : "The NPU cannot be used yet. --device emulator works without it.\n");
  return healthy ? kSuccess : kDeviceFault;
}

} // namespace deploy::run
