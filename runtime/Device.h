// An NPU or the emulator.
#pragma once

#include "runtime/Tensor.h"

namespace deploy::runtime {

class Driver;

struct DeviceOptions {
  /// For the emulator: delays DMA, streams and the command processor at random, from this seed.
  /// The default is $DEPLOY_JITTER, else no jitter.
  std::optional<uint64_t> jitterSeed;
  /// For the emulator's clock: "typical", "slow", or the path of a file of costs.
  std::string costs = "typical";
};

/// An open device. Copies share it; it closes with the last copy, session and device tensor.
/// It may be used from several threads.
class Device {
public:
  /// The names that `open` takes on this machine: "npu:0", ..., then "emulator".
  static std::vector<std::string> list();

  /// `name` is "auto", "npu", "npu:N" or "emulator"; empty means $DEPLOY_DEVICE, else "auto".
  /// "auto" takes the emulator only if the machine has no NPU. Throws InputError for another
  /// name, and DeviceError for an NPU that is absent or cannot be opened.
  static Device open(std::string_view name = {}, const DeviceOptions &options = {});

  /// "npu:N" or "emulator".
  const std::string &name() const;
  bool isEmulator() const;
  /// Whether its times come from the emulator's clock, as they also do on the stand-in NPU.
  bool estimatesTime() const;

  /// A copy of `tensor` in this device's memory. Sessions take it as they take any tensor.
  Tensor upload(const Tensor &tensor) const;

private:
  friend class Executor;
  friend class Session;
  explicit Device(std::shared_ptr<Driver> driver) : driver(std::move(driver)) {}

  std::shared_ptr<Driver> driver;
};

} // namespace deploy::runtime
