// Buffers, contexts and commands, as XRT's xdna plugin asks for them (amd/xdna-driver, src/shim).
#include "runtime/xrt/standin/StandInNpu.h"

#include "runtime/xrt/standin/Deviations.h"
#include "xdna/array/Limits.h"
#include "xdna/formats/InstructionStream.h"
#include "xdna/formats/Xclbin.h"

#include <xrt/detail/ert.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <unistd.h>
#include <utility>

namespace deploy::standin {
namespace {

using xdna::kHeapBytes;

// From aie2_pci.h and npu4_regs.c.
constexpr uint64_t kHeapAddress = 0x4000000;
constexpr size_t kMaxContexts = 16;

constexpr uint64_t kPageBytes = 4096;
/// Shared buffers get device addresses from here up, far from the heap's.
constexpr uint64_t kSharedAddress = uint64_t{1} << 40;
/// What the device reads where the host has not synced.
constexpr uint8_t kStaleByte = 0xA5;

/// A command that runs raw instructions.
struct [[gnu::packed]] StartCommand {
  uint32_t header;
  uint32_t computeUnits;
  uint64_t opcode;
  uint64_t streamAddress;
  uint32_t streamWords;
};

uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

template <typename T>
T &at(uint64_t address) {
  return *reinterpret_cast<T *>(address); // NOLINT(performance-no-int-to-ptr): ioctls pass u64.
}

/// Where the driver would write to the kernel's log.
void logError(const char *message) { std::fprintf(stderr, "stand-in NPU: %s\n", message); }

std::string_view injectedFault() {
  const char *variable = std::getenv("DEPLOY_STANDIN_FAULT");
  return variable ? variable : "";
}

thread_local double lastEstimateUs = 0;

/// Replaces a command's arguments as the driver does (aie2_set_cmd_timeout).
uint32_t reportTimeout(std::span<uint32_t> packet, std::optional<size_t> operation) {
  std::ranges::fill(packet.subspan(1), ~0U);
  ert_ctx_health_data_v1 report = {.version = ERT_CTX_HEALTH_DATA_V1, .npu_gen = NPU_GEN_AIE2};
  report.aie2 = {.txn_op_idx = static_cast<uint32_t>(operation.value_or(~0U))};
  std::memcpy(&packet[1], &report, sizeof report);
  return ERT_CMD_STATE_TIMEOUT;
}

/// Where an injected timeout strikes: at the operation that follows its colon, else at the last.
size_t chooseStuckOperation(std::string_view fault, std::span<const uint8_t> stream) {
  size_t index = xdna::readInstructionStream(stream).operations.size() - 1;
  if (size_t colon = fault.find(':'); colon != fault.npos)
    std::from_chars(fault.begin() + colon + 1, fault.end(), index);
  return index;
}

} // namespace

extern "C" [[gnu::visibility("default")]] double deployStandInMicroseconds() {
  return lastEstimateUs;
}

int StandInNpu::control(unsigned long request, void *argument) {
  std::scoped_lock lock(mutex);
  auto address = reinterpret_cast<uint64_t>(argument);
  switch (request) {
  case DRM_IOCTL_AMDXDNA_GET_INFO:
    return getInfo(at<amdxdna_drm_get_info>(address));
  case DRM_IOCTL_AMDXDNA_CREATE_BO:
    return createBuffer(at<amdxdna_drm_create_bo>(address));
  case DRM_IOCTL_AMDXDNA_GET_BO_INFO:
    return describeBuffer(at<amdxdna_drm_get_bo_info>(address));
  case DRM_IOCTL_AMDXDNA_SYNC_BO:
    return syncBuffer(at<amdxdna_drm_sync_bo>(address));
  case DRM_IOCTL_GEM_CLOSE:
    return closeBuffer(at<drm_gem_close>(address).handle);
  case DRM_IOCTL_AMDXDNA_CREATE_HWCTX:
    return createContext(at<amdxdna_drm_create_hwctx>(address));
  case DRM_IOCTL_AMDXDNA_CONFIG_HWCTX:
    return configureContext(at<amdxdna_drm_config_hwctx>(address));
  case DRM_IOCTL_AMDXDNA_DESTROY_HWCTX:
    return contexts.erase(at<amdxdna_drm_destroy_hwctx>(address).handle) != 0 ? 0 : EINVAL;
  case DRM_IOCTL_AMDXDNA_EXEC_CMD:
    return submit(at<amdxdna_drm_exec_cmd>(address));
  case DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT:
    return wait(at<drm_syncobj_timeline_wait>(address));
  case DRM_IOCTL_SYNCOBJ_DESTROY:
    return 0;
  default:
    return EOPNOTSUPP;
  }
}

int StandInNpu::getInfo(amdxdna_drm_get_info &request) {
  if (request.param != DRM_AMDXDNA_QUERY_AIE_METADATA)
    return EOPNOTSUPP;
  at<amdxdna_drm_query_aie_metadata>(request.buffer) = {
      .cols = xdna::kColumns,
      .rows = xdna::kRows,
      .core = {.row_count = xdna::kCoreRows, .row_start = xdna::kRows - xdna::kCoreRows},
      .mem = {.row_count = 1, .row_start = 1},
      .shim = {.row_count = 1, .row_start = 0}};
  return 0;
}

std::optional<uint64_t> StandInNpu::placeInHeap(uint64_t bytes) const {
  std::map<uint64_t, uint64_t> used;
  for (const auto &[handle, buffer] : buffers)
    if (buffer.type == AMDXDNA_BO_DEV)
      used[buffer.deviceAddress - kHeapAddress] = buffer.deviceCopy.size();
  uint64_t offset = 0;
  for (auto [start, size] : used) {
    if (offset + bytes <= start)
      break;
    offset = alignUp(start + size, xdna::kHeapAlignmentBytes);
  }
  return offset + bytes <= kHeapBytes ? std::optional(offset) : std::nullopt;
}

int StandInNpu::createBuffer(amdxdna_drm_create_bo &request) {
  if (request.size == 0 || request.vaddr != 0)
    return EINVAL;
  Buffer buffer = {.type = request.type};
  if (request.type == AMDXDNA_BO_DEV) {
    std::optional<uint64_t> offset = heapOffset ? placeInHeap(request.size) : std::nullopt;
    if (!offset)
      return ENOSPC;
    buffer.fileOffset = *heapOffset + *offset;
    buffer.deviceAddress = kHeapAddress + *offset;
  } else {
    bool isHeap = request.type == AMDXDNA_BO_DEV_HEAP;
    if (isHeap && (heapOffset || request.size > kHeapBytes))
      return EBUSY;
    // XRT takes an offset of 0 for none, so the first page stays unused.
    buffer.fileOffset = fileBytes + kPageBytes;
    buffer.deviceAddress = isHeap ? kHeapAddress : kSharedAddress + buffer.fileOffset;
    fileBytes = alignUp(buffer.fileOffset + request.size, kPageBytes);
    if (ftruncate(memoryFile, off_t(fileBytes)) != 0)
      return ENOMEM;
    if (isHeap)
      heapOffset = buffer.fileOffset;
  }
  if (request.type != AMDXDNA_BO_DEV_HEAP)
    buffer.deviceCopy.assign(request.size, kStaleByte);
  request.handle = nextHandle++;
  buffers[request.handle] = std::move(buffer);
  return 0;
}

int StandInNpu::describeBuffer(amdxdna_drm_get_bo_info &request) {
  if (!buffers.contains(request.handle))
    return ENOENT;
  const Buffer &buffer = buffers[request.handle];
  request.map_offset = buffer.type == AMDXDNA_BO_DEV ? AMDXDNA_INVALID_ADDR : buffer.fileOffset;
  request.vaddr = AMDXDNA_INVALID_ADDR;
  request.xdna_addr = buffer.deviceAddress;
  return 0;
}

int StandInNpu::syncBuffer(const amdxdna_drm_sync_bo &request) {
  if (!buffers.contains(request.handle))
    return ENOENT;
  Buffer &buffer = buffers[request.handle];
  if (request.offset + request.size > buffer.deviceCopy.size())
    return EINVAL;
  uint8_t *data = buffer.deviceCopy.data() + request.offset;
  auto offset = off_t(buffer.fileOffset + request.offset);
  ssize_t moved = request.direction == SYNC_DIRECT_TO_DEVICE
                      ? pread(memoryFile, data, request.size, offset)
                      : pwrite(memoryFile, data, request.size, offset);
  return moved == ssize_t(request.size) ? 0 : EIO;
}

int StandInNpu::closeBuffer(uint32_t handle) {
  auto entry = buffers.extract(handle);
  if (!entry)
    return EINVAL;
  const Buffer &buffer = entry.mapped();
  fallocate(memoryFile, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, off_t(buffer.fileOffset),
            off_t(alignUp(buffer.deviceCopy.size(), kPageBytes)));
  return 0;
}

int StandInNpu::createContext(amdxdna_drm_create_hwctx &request) {
  if (request.num_tiles == 0 || request.num_tiles > xdna::kColumns * xdna::kCoreRows)
    return EINVAL;
  if (contexts.size() == kMaxContexts)
    return ENOENT;
  request.handle = request.syncobj_handle = nextHandle++;
  request.umq_doorbell = AMDXDNA_INVALID_DOORBELL_OFFSET;
  contexts.try_emplace(request.handle);
  return 0;
}

int StandInNpu::configureContext(const amdxdna_drm_config_hwctx &request) {
  if (!contexts.contains(request.handle) || request.param_type != DRM_AMDXDNA_HWCTX_CONFIG_CU)
    return EINVAL;
  Context &context = contexts[request.handle];
  const auto &units = at<amdxdna_hwctx_param_config_cu>(request.param_val);
  if (context.configured || units.num_cus != 1 || !buffers.contains(units.cu_configs[0].cu_bo))
    return EINVAL;
  try {
    const Deviation deviation(injectedFault());
    context.emulator = emulator::Emulator({.costs = deviation.costs()});
    context.emulator.load(deviation.configuration(buffers[units.cu_configs[0].cu_bo].deviceCopy));
  } catch (const Error &error) {
    logError(error.what());
    return EINVAL;
  }
  context.configured = true;
  return 0;
}

int StandInNpu::submit(amdxdna_drm_exec_cmd &request) {
  auto handle = static_cast<uint32_t>(request.cmd_handles);
  if (request.type != AMDXDNA_CMD_SUBMIT_EXEC_BUF || request.cmd_count != 1 ||
      !contexts.contains(request.hwctx) || !buffers.contains(handle))
    return EINVAL;
  Context &context = contexts[request.hwctx];
  if (context.dead || !context.configured)
    return EIO;
  request.seq = context.submitted++;

  std::string_view fault = injectedFault();
  if (fault == "hang")
    return 0;
  // The driver reads a command through the kernel's own mapping, which needs no sync.
  std::vector<uint32_t> packet(kPageBytes / sizeof(uint32_t));
  auto offset = off_t(buffers[handle].fileOffset);
  if (pread(memoryFile, packet.data(), kPageBytes, offset) < 0)
    return EIO;
  constexpr uint32_t kStateMask = 0xF;
  uint32_t state = execute(request.hwctx, packet, fault);
  packet[0] = (packet[0] & ~kStateMask) | state;
  context.finished = context.submitted;
  return pwrite(memoryFile, packet.data(), kPageBytes, offset) < 0 ? EIO : 0;
}

std::span<uint8_t> StandInNpu::memoryAt(uint64_t address) {
  for (auto &[handle, buffer] : buffers)
    if (address - buffer.deviceAddress < buffer.deviceCopy.size())
      return std::span(buffer.deviceCopy).subspan(address - buffer.deviceAddress);
  return {};
}

uint32_t StandInNpu::execute(uint32_t contextHandle, std::span<uint32_t> packet,
                             std::string_view fault) try {
  if (fault == "error")
    return ERT_CMD_STATE_ERROR;
  if (fault == "reset") {
    for (auto &[handle, context] : contexts)
      context.dead = true;
    return ERT_CMD_STATE_ABORT;
  }

  const auto &header = *reinterpret_cast<const ert_packet *>(packet.data());
  StartCommand command;
  std::memcpy(&command, packet.data(), sizeof command);
  if (header.opcode != ERT_START_CU || command.opcode != xdna::kRunStreamOpcode)
    throw InputError("only raw instruction streams are supported");
  std::span<uint8_t> stream = memoryAt(command.streamAddress);
  if (command.streamAddress - kHeapAddress >= kHeapBytes ||
      command.streamWords * sizeof(uint32_t) > stream.size())
    throw InputError("the instruction stream does not lie in the heap");
  stream = stream.first(command.streamWords * sizeof(uint32_t));
  if (fault.starts_with("timeout"))
    return reportTimeout(packet, chooseStuckOperation(fault, stream));

  std::vector<std::span<uint8_t>> arguments;
  size_t end = std::min<size_t>(header.count + 1, packet.size());
  for (size_t word = sizeof command / sizeof(uint32_t); word + 1 < end; word += 2)
    if (uint64_t address = packet[word] | uint64_t{packet[word + 1]} << 32)
      arguments.push_back(memoryAt(address));
  if (arguments.size() > xdna::kMaxBuffers)
    throw InputError("the firmware translates the addresses of only {} buffers", xdna::kMaxBuffers);

  emulator::Emulator &emulator = contexts[contextHandle].emulator;
  if (std::exchange(lastContext, contextHandle) != contextHandle)
    emulator.reconfigure();
  lastEstimateUs = emulator.run(Deviation(fault).stream(stream), arguments).estimatedMicroseconds;
  if (fault == "corrupt" && arguments.size() > 1 && arguments[1].size() > 1)
    arguments[1][1] ^= 1;
  return ERT_CMD_STATE_COMPLETED;
} catch (const emulator::Fault &error) {
  logError(error.what());
  return error.isHang() ? reportTimeout(packet, error.site.operation) : ERT_CMD_STATE_ERROR;
} catch (const Error &error) {
  logError(error.what());
  return ERT_CMD_STATE_ERROR;
}

/// A command runs within its submit, so one that has not finished never will.
int StandInNpu::wait(const drm_syncobj_timeline_wait &request) {
  auto context = contexts.find(at<uint32_t>(request.handles));
  if (context == contexts.end())
    return ENOENT;
  return at<uint64_t>(request.points) < context->second.finished ? 0 : ETIME;
}

} // namespace deploy::standin
