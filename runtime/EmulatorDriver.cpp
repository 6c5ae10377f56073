// The emulator as a device.
#include "emulator/Emulator.h"
#include "runtime/Drivers.h"

#include <cstring>
#include <mutex>

namespace deploy::runtime {
namespace {

class HostBuffer : public DeviceBuffer {
public:
  explicit HostBuffer(size_t bytes) : memory(bytes) {}
  std::span<uint8_t> bytes() override { return memory; }
  void syncToDevice(size_t, size_t) override {}
  void syncFromDevice(size_t, size_t) override {}

private:
  Bytes memory;
};

/// Designs take turns on the one array, as the amdxdna driver's contexts do.
struct SharedArray {
  std::mutex mutex;
  uint64_t dispatches = 0;
};

class EmulatedDesign : public Design {
public:
  EmulatedDesign(SharedArray &array, const emulator::Options &options, const Bytes &configuration,
                 std::vector<Bytes> streams)
      : array(array), emulator(options), streams(std::move(streams)) {
    emulator.load(configuration);
  }

  double dispatch(size_t stream, std::span<DeviceBuffer *const> buffers) override {
    std::vector<std::span<uint8_t>> memory;
    memory.reserve(buffers.size());
    for (DeviceBuffer *buffer : buffers)
      memory.push_back(buffer->bytes());

    std::scoped_lock lock(array.mutex);
    bool anotherDesignRan = lastDispatch && *lastDispatch != array.dispatches;
    lastDispatch = ++array.dispatches;
    try {
      if (anotherDesignRan)
        emulator.reconfigure();
      return emulator.run(streams.at(stream), memory).estimatedMicroseconds;
    } catch (const emulator::Fault &fault) {
      throw DispatchError(fault.what(), fault.site.operation, fault.isHang());
    }
  }

  void rewrite(size_t stream, size_t offsetBytes, uint32_t word) override {
    std::memcpy(&streams.at(stream).at(offsetBytes), &word, sizeof word);
  }

  void replaceStreams(std::vector<Bytes> others) override { streams = std::move(others); }

private:
  SharedArray &array;
  emulator::Emulator emulator;
  std::vector<Bytes> streams;
  std::optional<uint64_t> lastDispatch;
};

class EmulatorDriver : public Driver {
public:
  explicit EmulatorDriver(const emulator::Options &options)
      : Driver(std::string(kEmulatorName), /*estimatesTime=*/true), options(options) {}

  std::unique_ptr<DeviceBuffer> allocate(size_t bytes) override {
    return std::make_unique<HostBuffer>(bytes);
  }

  std::unique_ptr<Design> load(const Bytes &configuration, std::vector<Bytes> streams) override {
    return std::make_unique<EmulatedDesign>(array, options, configuration, std::move(streams));
  }

private:
  emulator::Options options;
  SharedArray array;
};

} // namespace

std::shared_ptr<Driver> openEmulator(const emulator::Options &options) {
  return std::make_shared<EmulatorDriver>(options);
}

} // namespace deploy::runtime
