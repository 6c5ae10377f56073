// The NPU as a device, through XRT. This file is the plugin, and the only one that links XRT.
#include "runtime/Driver.h"
#include "runtime/Stopwatch.h"
#include "xdna/array/Limits.h"
#include "xdna/formats/Xclbin.h"

#include <xrt/experimental/xrt_version.h>
#include <xrt/experimental/xrt_xclbin.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <emmintrin.h>
#include <set>

namespace deploy::runtime {
namespace {

/// The kernel's arguments are the opcode, the stream, its length in words, then the buffers.
enum Argument : int { kOpcode, kStream, kStreamWords, kFirstBuffer };

/// The driver ends a dispatch after 2 s without progress (amd/xdna-driver,
/// drivers/accel/amdxdna/aie2_tdr.c). This is for when it does not, and leaves time to queue.
constexpr std::chrono::milliseconds kWaitLimit = std::chrono::seconds(20);

/// XRT throws many kinds of exception.
template <typename Function>
auto translateErrors(std::string_view action, Function function) {
  try {
    return function();
  } catch (const Error &) {
    throw;
  } catch (const std::exception &error) {
    throw DeviceError("XRT cannot {}: {}", action, error.what());
  }
}

/// XRT's sync flushes cache lines, and released versions let later loads overtake that
/// (amd/xdna-driver, commit 49fbb59c). On x86 only `mfence` is documented to order a flush.
void syncFenced(xrt::bo &object, xclBOSyncDirection direction, size_t offset, size_t size) {
  _mm_mfence();
  object.sync(direction, size, offset);
  _mm_mfence();
}

using Clock = double (*)();

/// Null on a real NPU.
Clock standInClock() {
  static const auto clock = reinterpret_cast<Clock>(dlsym(RTLD_DEFAULT, kStandInClock));
  return clock;
}

class XrtBuffer : public DeviceBuffer {
public:
  XrtBuffer(const xrt::device &device, size_t size)
      // XRT has no empty buffers.
      : object(device, std::max<size_t>(size, 1), xrt::bo::flags::host_only, 0),
        memory(object.map<uint8_t *>(), size) {}

  std::span<uint8_t> bytes() override { return memory; }
  void syncToDevice(size_t offset, size_t size) override {
    sync(XCL_BO_SYNC_BO_TO_DEVICE, offset, size);
  }
  void syncFromDevice(size_t offset, size_t size) override {
    sync(XCL_BO_SYNC_BO_FROM_DEVICE, offset, size);
  }

  xrt::bo object;

private:
  void sync(xclBOSyncDirection direction, size_t offset, size_t size) {
    if (size != 0)
      translateErrors("sync a buffer", [&] { syncFenced(object, direction, offset, size); });
  }

  std::span<uint8_t> memory;
};

xrt::xclbin::kernel findKernel(const xrt::xclbin &xclbin) {
  for (const xrt::xclbin::kernel &kernel : xclbin.get_kernels())
    if (kernel.get_name().starts_with(xdna::kKernelName) || kernel.get_name().starts_with("DPU"))
      return kernel;
  throw InputError("the xclbin has no kernel that runs instruction streams");
}

/// XRT crashes if it is given a buffer for a scalar argument, so the signature is read first.
size_t countBufferArguments(const xrt::xclbin::kernel &kernel) {
  size_t count = 0;
  while (count < xdna::kMaxBuffers && kFirstBuffer + count < kernel.get_num_args() &&
         kernel.get_arg(int(kFirstBuffer + count)).get_host_type().ends_with('*'))
    ++count;
  return count;
}

ert_cmd_state waitFor(const xrt::run &command) try {
  return command.wait(kWaitLimit);
} catch (const std::runtime_error &) {
  // XRT 2.25 reports a wait that ran out as an "unexpected command state".
  if (command.state() < ERT_CMD_STATE_COMPLETED)
    return ERT_CMD_STATE_TIMEOUT;
  throw;
}

/// After a timeout, a recent driver replaces the command's arguments by the firmware's report: a
/// version, from version 1 on the kind of NPU, and the index of the operation (XRT's ert.h,
/// ert_ctx_health_data). Other drivers leave the arguments or fill in ones, and neither reads as a
/// report.
std::optional<size_t> stuckOperation(const xrt::run &command) {
  constexpr uint32_t kXdna = 0, kUnknown = 0xFFFFFFFF;
  const ert_packet *packet = command.get_ert_packet();
  const uint32_t *report = packet->data;
  if (packet->state != ERT_CMD_STATE_TIMEOUT || report[0] > 1 ||
      (report[0] == 1 && report[1] != kXdna))
    return std::nullopt;
  const uint32_t index = report[1 + report[0]];
  return index == kUnknown ? std::nullopt : std::optional<size_t>(index);
}

DispatchError describeFailure(const xrt::run &command, ert_cmd_state state) {
  if (state == ERT_CMD_STATE_ABORT)
    return {"the driver aborted the dispatch, as it does when it resets the NPU", {}, false};
  if (state != ERT_CMD_STATE_TIMEOUT)
    return {std::format("the dispatch failed with XRT's command state {}", int(state)), {}, false};
  std::optional<size_t> operation = stuckOperation(command);
  return {operation ? std::format("the dispatch timed out at stream operation {}", *operation)
                    : "the dispatch timed out, and the driver does not say where",
          operation, true};
}

class XrtDesign : public Design {
public:
  XrtDesign(const xrt::device &device, const Bytes &configuration,
            const std::vector<Bytes> &contents)
      : device(device), xclbin(std::vector<char>(configuration.begin(), configuration.end())),
        signature(findKernel(xclbin)), maxBuffers(countBufferArguments(signature)) {
    this->device.register_xclbin(xclbin);
    connect();
    for (const Bytes &stream : contents)
      addStream(stream);
  }

  double dispatch(size_t stream, std::span<DeviceBuffer *const> buffers) override {
    if (buffers.size() > maxBuffers)
      throw InputError("the design takes {} buffers, not {}", maxBuffers, buffers.size());
    try {
      return translateErrors("run the dispatch", [&] {
        xrt::bo &words = streams.at(stream);
        if (rewritten.erase(stream) != 0)
          syncFenced(words, XCL_BO_SYNC_BO_TO_DEVICE, 0, words.size());
        return run(words, buffers);
      });
    } catch (const DeviceError &) {
      // The context may be dead, and its cores stuck half way. A new one configures the array anew.
      kernel.reset();
      throw;
    }
  }

  void rewrite(size_t stream, size_t offsetBytes, uint32_t word) override {
    std::memcpy(streams.at(stream).map<uint8_t *>() + offsetBytes, &word, sizeof word);
    rewritten.insert(stream);
  }

  void replaceStreams(std::vector<Bytes> contents) override {
    streams.clear();
    rewritten.clear();
    if (!kernel)
      connect();
    for (const Bytes &stream : contents)
      addStream(stream);
  }

private:
  void connect() {
    translateErrors("create a context (an NPU has 16, and each open session takes one)", [&] {
      kernel.emplace(xrt::hw_context(device, xclbin.get_uuid()), signature.get_name());
    });
  }

  void addStream(const Bytes &contents) {
    xrt::bo &stream = streams.emplace_back(translateErrors(
        "place an instruction stream in the 64 MiB heap that all open sessions share", [&] {
          return xrt::bo(device, contents.size(), xrt::bo::flags::cacheable,
                         kernel->group_id(kStream));
        }));
    std::ranges::copy(contents, stream.map<uint8_t *>());
    syncFenced(stream, XCL_BO_SYNC_BO_TO_DEVICE, 0, contents.size());
  }

  double run(const xrt::bo &stream, std::span<DeviceBuffer *const> buffers) {
    if (!kernel)
      connect();
    xrt::run command(*kernel);
    command.set_arg(kOpcode, xdna::kRunStreamOpcode);
    command.set_arg(kStream, stream);
    command.set_arg(kStreamWords, static_cast<uint32_t>(stream.size() / sizeof(uint32_t)));
    int argument = kFirstBuffer;
    for (DeviceBuffer *buffer : buffers)
      command.set_arg(argument++, static_cast<XrtBuffer *>(buffer)->object);

    Stopwatch stopwatch;
    command.start();
    if (ert_cmd_state state = waitFor(command); state != ERT_CMD_STATE_COMPLETED)
      throw describeFailure(command, state);
    return standInClock() ? standInClock()() : stopwatch.microseconds();
  }

  xrt::device device;
  xrt::xclbin xclbin;
  xrt::xclbin::kernel signature;
  size_t maxBuffers;
  /// It owns the hardware context. Empty after a failure.
  std::optional<xrt::kernel> kernel;
  std::vector<xrt::bo> streams;
  /// Those whose new words the device has not been given yet.
  std::set<size_t> rewritten;
};

class XrtDriver : public Driver {
public:
  XrtDriver(const std::string &name, const std::string &pciAddress)
      : Driver(name, standInClock() != nullptr), device(pciAddress) {}

  std::unique_ptr<DeviceBuffer> allocate(size_t bytes) override {
    return translateErrors(std::format("allocate {} bytes (is `ulimit -l` high enough?)", bytes),
                           [&] { return std::make_unique<XrtBuffer>(device, bytes); });
  }

  std::unique_ptr<Design> load(const Bytes &configuration, std::vector<Bytes> streams) override {
    return translateErrors("load the design", [&] {
      return std::make_unique<XrtDesign>(device, configuration, streams);
    });
  }

private:
  xrt::device device;
};

std::string xrtVersion() {
  return std::format("{}.{}", xrt::version::major(), xrt::version::minor());
}

std::shared_ptr<Driver> openNpu(const std::string &name, const std::string &pciAddress) {
  return translateErrors("open " + name,
                         [&] { return std::make_shared<XrtDriver>(name, pciAddress); });
}

} // namespace

extern "C" [[gnu::visibility("default")]] const Plugin deployXrtPlugin4 = {xrtVersion, openNpu};

} // namespace deploy::runtime
