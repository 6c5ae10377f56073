// From a device's name to its driver.
#include "runtime/Device.h"

#include "runtime/Drivers.h"
#include "support/Text.h"
#include "support/Variables.h"
#include "xdna/array/CostsFile.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

namespace deploy::runtime {
namespace {

std::optional<uint64_t> parseNumber(std::string_view text) {
  uint64_t number = 0;
  auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<uint64_t> jitterSeed(const DeviceOptions &options) {
  std::string_view text = environment("DEPLOY_JITTER");
  if (options.jitterSeed || text.empty())
    return options.jitterSeed;
  if (auto seed = parseNumber(text))
    return seed;
  throw InputError("DEPLOY_JITTER is {}, and must be a number", quote(text));
}

std::shared_ptr<Driver> openNpu(size_t index) {
  constexpr std::string_view kAdvice = "deploy-run --doctor says what to fix, and --device "
                                       "emulator needs no NPU";
  constexpr std::string_view kMemlockFlag = "--ulimit memlock=-1";
  std::string name = npuName(index);
  std::vector<NpuInfo> npus = findNpus();
  if (npus.empty())
    throw DeviceError(
        "this machine has no NPU; {}. A container needs --device /dev/accel/accel0 {}", kAdvice,
        kMemlockFlag);
  if (index >= npus.size())
    throw DeviceError("there is no {}; the last NPU is {}", name, npuName(npus.size() - 1));
  const NpuInfo &npu = npus[index];
  if (npu.isXdna1)
    throw DeviceError("{} is an XDNA1 NPU (Phoenix or Hawk Point), and only XDNA2 is supported; "
                      "use --device emulator",
                      name);
  if (!npu.hasDriver)
    throw DeviceError("the amdxdna driver is not bound to {}; {}", name, kAdvice);
  if (std::error_code error; !std::filesystem::exists(npu.node, error) && !error)
    throw DeviceError("{} has no device node; {}. A container needs --device {} {}", name, kAdvice,
                      npu.node.empty() ? "/dev/accel/accel0" : npu.node.string(), kMemlockFlag);
  const Plugin &plugin = loadXrtPlugin();
  try {
    return plugin.open(name, npu.pciAddress);
  } catch (const DeviceError &error) {
    throw DeviceError("{}; {}", error.what(), kAdvice);
  }
}

} // namespace

std::string npuName(size_t index) { return std::format("npu:{}", index); }

std::shared_ptr<Driver> openDriver(std::string_view name, const DeviceOptions &options) {
  const xdna::Costs costs = xdna::loadCosts(options.costs);
  if (name.empty())
    name = environment("DEPLOY_DEVICE");
  if (name.empty() || name == "auto")
    name = findNpus().empty() ? kEmulatorName : "npu";
  if (name == kEmulatorName)
    return openEmulator({.jitterSeed = jitterSeed(options), .costs = costs});
  if (name == "npu")
    return openNpu(0);
  if (auto index = name.starts_with("npu:") ? parseNumber(name.substr(4)) : std::nullopt)
    return openNpu(*index);
  throw InputError("{} is not a device; use auto, npu, npu:N or emulator", quote(name));
}

std::vector<std::string> Device::list() {
  std::vector<std::string> names(findNpus().size());
  for (size_t index = 0; index < names.size(); ++index)
    names[index] = npuName(index);
  names.emplace_back(kEmulatorName);
  return names;
}

Device Device::open(std::string_view name, const DeviceOptions &options) {
  return Device(openDriver(name, options));
}

const std::string &Device::name() const { return driver->name; }

bool Device::isEmulator() const { return name() == kEmulatorName; }

bool Device::estimatesTime() const { return driver->estimatesTime; }

Tensor Device::upload(const Tensor &tensor) const {
  struct Allocation {
    std::shared_ptr<Driver> driver;
    std::unique_ptr<DeviceBuffer> buffer;
  };
  size_t size = tensor.bytes().size();
  auto owner = std::make_shared<Allocation>(Allocation{driver, driver->allocate(size)});
  std::span<std::byte> memory = std::as_writable_bytes(owner->buffer->bytes());
  std::ranges::copy(tensor.bytes(), memory.begin());
  owner->buffer->syncToDevice(0, size);

  Tensor result = tensor;
  result.elements = std::shared_ptr<std::byte[]>(owner, memory.data());
  result.onDevice = true;
  return result;
}

} // namespace deploy::runtime
