// What the runtime needs of a device. The emulator and the XRT plugin each implement it.
// This is not public API.
#pragma once

#include "support/Error.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace deploy::runtime {

using Bytes = std::vector<uint8_t>;

/// Memory that host and device both reach. The host's caches are not coherent with the NPU, so
/// each side sees the other's writes only after a sync.
class DeviceBuffer {
public:
  virtual ~DeviceBuffer() = default;
  virtual std::span<uint8_t> bytes() = 0;
  virtual void syncToDevice(size_t offset, size_t size) = 0;
  virtual void syncFromDevice(size_t offset, size_t size) = 0;
};

/// A dispatch failed.
class DispatchError : public DeviceError {
public:
  DispatchError(const std::string &message, std::optional<size_t> operation, bool hung)
      : DeviceError("{}", message), operation(operation), hung(hung) {}

  /// The index of the stream operation at fault, if the device can tell.
  std::optional<size_t> operation;
  /// The stream waited for something that never came.
  bool hung;
};

/// An array configuration and the instruction streams that run on it. One thread at a time.
class Design {
public:
  virtual ~Design() = default;
  /// Runs the stream of that index to its end, and returns the microseconds that it took, launch
  /// included. After a DeviceError, the next dispatch starts from a fresh configuration.
  virtual double dispatch(size_t stream, std::span<DeviceBuffer *const> buffers) = 0;
  /// Replaces a word that lies within a stream, for all later dispatches.
  virtual void rewrite(size_t stream, size_t offsetBytes, uint32_t word) = 0;

  /// Takes other streams for the same configuration, and keeps its hardware context.
  virtual void replaceStreams(std::vector<Bytes> streams) = 0;
};

/// Any thread may call a driver. It must outlive its buffers and designs.
class Driver {
public:
  Driver(std::string name, bool estimatesTime)
      : name(std::move(name)), estimatesTime(estimatesTime) {}
  virtual ~Driver() = default;

  /// The contents are undefined.
  virtual std::unique_ptr<DeviceBuffer> allocate(size_t bytes) = 0;
  /// `configuration` is an xclbin or, on the emulator, a bare PDI.
  virtual std::unique_ptr<Design> load(const Bytes &configuration, std::vector<Bytes> streams) = 0;

  const std::string name;
  /// Whether the time of a dispatch comes from the emulator's clock.
  const bool estimatesTime;
};

/// The one symbol that the XRT plugin exports. Its name changes whenever this file's classes do.
constexpr const char *kPluginEntryPoint = "deployXrtPlugin4";

/// A function `double()` that only the stand-in NPU exports. It gives the emulator's estimate of
/// the calling thread's last dispatch, where XRT could only time the emulator itself.
constexpr const char *kStandInClock = "deployStandInMicroseconds";

struct Plugin {
  std::string (*xrtVersion)();
  /// Opens the NPU at a PCI address such as "0000:c5:00.1".
  std::shared_ptr<Driver> (*open)(const std::string &name, const std::string &pciAddress);
};

} // namespace deploy::runtime
