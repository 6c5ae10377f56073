// The library's entry points, and the factory that offers devices and makes providers.

#include "provider/ContextNode.h"
#include "provider/Provider.h"
#include "provider/Status.h"
#include "runtime/Drivers.h"
#include "support/Variables.h"
#include "support/onnx/Environment.h"

#include <atomic>
#include <span>

namespace deploy::provider {
namespace {

using runtime::kEmulatorName;

constexpr const char *kVendor = "deploy-compile";

std::atomic<const OrtApiBase *> hostApi;

class Factory : public OrtEpFactory {
public:
  Factory(std::string_view registeredName, const OrtLogger *logger);
  Factory(const Factory &) = delete;
  Factory &operator=(const Factory &) = delete;
  ~Factory() {
    for (OrtHardwareDevice *device : hardware)
      Ort::GetEpApi().ReleaseHardwareDevice(device);
  }

private:
  std::vector<std::string> usableNpus() const;
  OrtEpDevice *offer(const std::string &name, bool isDefault);
  size_t offerDevices(std::span<OrtEpDevice *> room);

  Ort::Logger logger;
  /// Whether to offer the emulator to the sessions whose option `device` names it.
  bool listsEmulator;
  std::vector<OrtHardwareDevice *> hardware;
};

/// An application is better off on the CPU than with a device that fails every session.
std::vector<std::string> Factory::usableNpus() const {
  std::vector<std::string> names = runtime::Device::list();
  std::erase_if(names, [&](const std::string &name) {
    std::string_view wanted = environment("DEPLOY_DEVICE");
    if (name == kEmulatorName || (wanted.starts_with("npu:") && name != wanted))
      return true;
    try {
      runtime::Device::open(name);
      return false;
    } catch (const Error &error) {
      log(logger, true, std::format("{} is not offered: {}", name, error.what()));
      return true;
    }
  });
  return names;
}

/// A session gets the device without naming it only if it `isDefault`.
OrtEpDevice *Factory::offer(const std::string &name, bool isDefault) {
  Ort::KeyValuePairs facts({{"device", name}, {"default", isDefault ? "1" : "0"}});
  bool isEmulator = name == kEmulatorName;
  Ort::ThrowOnError(Ort::GetEpApi().CreateHardwareDevice(
      OrtHardwareDeviceType_NPU, isEmulator ? 0 : runtime::kAmdVendorId, hardware.size(),
      isEmulator ? kVendor : "AMD", facts, &hardware.emplace_back()));
  OrtEpDevice *device = nullptr;
  Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(this, hardware.back(), facts, nullptr, &device));
  return device;
}

size_t Factory::offerDevices(std::span<OrtEpDevice *> room) {
  bool wantsEmulator = environment("DEPLOY_DEVICE") == kEmulatorName;
  std::vector<std::string> names = wantsEmulator || listsEmulator
                                       ? std::vector<std::string>{std::string(kEmulatorName)}
                                       : usableNpus();
  if (names.empty())
    log(logger, false, "there is no NPU to offer; DEPLOY_DEVICE=emulator asks for the emulator");
  names.resize(std::min(names.size(), room.size()));
  for (size_t index = 0; index < names.size(); ++index)
    room[index] = offer(names[index], wantsEmulator || !listsEmulator);
  return names.size();
}

Factory::Factory(std::string_view registeredName, const OrtLogger *hostLogger)
    : OrtEpFactory{.ort_version_supported = ORT_API_VERSION}, logger(hostLogger),
      listsEmulator(registeredName.ends_with(".emulator")) {
  GetName = [](const OrtEpFactory *) noexcept { return kProviderName; };
  GetVendor = [](const OrtEpFactory *) noexcept { return kVendor; };
  GetVendorId = [](const OrtEpFactory *) noexcept { return uint32_t{0}; };
  GetVersion = [](const OrtEpFactory *) noexcept -> const char * { return DEPLOY_VERSION; };
  // Before 1.28 ONNX Runtime finds no NPU on Linux, so its list is of no use.
  GetSupportedDevices = [](OrtEpFactory *self, const OrtHardwareDevice *const *, size_t,
                           OrtEpDevice **offered, size_t room, size_t *count) noexcept {
    return statusOf([&] { *count = static_cast<Factory *>(self)->offerDevices({offered, room}); });
  };
  CreateEp = [](OrtEpFactory *, const OrtHardwareDevice *const *,
                const OrtKeyValuePairs *const *facts, size_t, const OrtSessionOptions *options,
                const OrtLogger *sessionLogger, OrtEp **made) noexcept {
    return statusOf([&] {
      Settings settings = Settings::read(options);
      Ort::ConstKeyValuePairs chosen(facts[0]);
      if (settings.device.empty() && chosen.GetValue("default") == std::string_view("1"))
        settings.device = chosen.GetValue("device");
      *made = std::make_unique<Provider>(std::move(settings), Ort::Logger(sessionLogger)).release();
    });
  };
  ReleaseEp = [](OrtEpFactory *, OrtEp *made) noexcept { delete static_cast<Provider *>(made); };
  ValidateCompiledModelCompatibilityInfo = [](OrtEpFactory *, const OrtHardwareDevice *const *,
                                              size_t, const char *info,
                                              OrtCompiledModelCompatibility *verdict) noexcept {
    return statusOf([&] { *verdict = judgeCompatibility(info ? info : ""); });
  };

  // Tensors come and go in the host's memory.
  CreateAllocator = [](OrtEpFactory *, const OrtMemoryInfo *, const OrtKeyValuePairs *,
                       OrtAllocator **made) noexcept { return statusOf([&] { *made = nullptr; }); };
  ReleaseAllocator = [](OrtEpFactory *, OrtAllocator *) noexcept {};
  CreateDataTransfer = [](OrtEpFactory *, OrtDataTransferImpl **made) noexcept {
    return statusOf([&] { *made = nullptr; });
  };
  IsStreamAware = [](const OrtEpFactory *) noexcept { return false; };
}

} // namespace
} // namespace deploy::provider

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime fixes these names.
extern "C" {

/// This stays inside the library, whose every use of ONNX Runtime so goes to the host's.
const OrtApiBase *OrtGetApiBase() noexcept { return deploy::provider::hostApi; }

OrtStatus *CreateEpFactories(const char *registeredName, const OrtApiBase *host,
                             const OrtLogger *logger, OrtEpFactory **factories, size_t room,
                             size_t *count) noexcept {
  using namespace deploy::provider;
  if (!host->GetApi(ORT_API_VERSION))
    return host->GetApi(1)->CreateStatus(
        ORT_FAIL, "DeployExecutionProvider needs ONNX Runtime 1.24 or later");
  hostApi = host;
  deploy::isOnnxRuntimeHost = true;
  return statusOf([&] {
    *count = std::min<size_t>(room, 1);
    if (*count != 0)
      factories[0] = std::make_unique<Factory>(registeredName, logger).release();
  });
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) noexcept {
  delete static_cast<deploy::provider::Factory *>(factory);
  return nullptr;
}

} // extern "C"
// NOLINTEND(readability-identifier-naming)
