// The amdxdna driver's ioctls, answered by the emulator, so that unmodified XRT runs without an
// NPU.
//
// The limits and the behaviour are those of amd/xdna-driver, drivers/accel/amdxdna. The device
// works on its own copy of each buffer, which only a sync updates: a forgotten sync gives wrong
// numbers.
//
// DEPLOY_STANDIN_FAULT, read at each dispatch, injects a fault:
//   error    the command fails
//   timeout  the driver's watchdog ends the command, at its last operation; timeout:N, at operation
//   N hang     the command never ends reset    the command is aborted, and every open context is
//   dead from then on corrupt  the command succeeds, but one bit of its second buffer is wrong
// Any name of Deviations.cpp makes the array itself behave differently.
#pragma once

#include "emulator/Emulator.h"

// The driver's header uses this annotation of the kernel's, which older headers lack.
#include <linux/stddef.h>
#ifndef __counted_by
#define __counted_by(member)
#endif
#include <drm/amdxdna_accel.h>

#include <map>
#include <mutex>
#include <vector>

namespace deploy::standin {

/// One open device node. `memoryFile` stands for the node: each buffer is a slice of it, so that
/// mapping a buffer needs no help.
class StandInNpu {
public:
  explicit StandInNpu(int memoryFile) : memoryFile(memoryFile) {}

  /// Returns 0 or an errno value.
  int control(unsigned long request, void *argument);

private:
  struct Buffer {
    uint32_t type = 0;
    uint64_t fileOffset = 0;
    uint64_t deviceAddress = 0;
    std::vector<uint8_t> deviceCopy;
  };

  struct Context {
    emulator::Emulator emulator;
    bool configured = false;
    bool dead = false;
    uint64_t submitted = 0;
    uint64_t finished = 0;
  };

  int getInfo(amdxdna_drm_get_info &request);
  int createBuffer(amdxdna_drm_create_bo &request);
  int describeBuffer(amdxdna_drm_get_bo_info &request);
  int syncBuffer(const amdxdna_drm_sync_bo &request);
  int closeBuffer(uint32_t handle);
  int createContext(amdxdna_drm_create_hwctx &request);
  int configureContext(const amdxdna_drm_config_hwctx &request);
  int submit(amdxdna_drm_exec_cmd &request);
  int wait(const drm_syncobj_timeline_wait &request);

  std::optional<uint64_t> placeInHeap(uint64_t bytes) const;
  /// From a device address to the end of its buffer. Empty if no buffer is there.
  std::span<uint8_t> memoryAt(uint64_t address);
  /// Returns the command's final state.
  uint32_t execute(uint32_t contextHandle, std::span<uint32_t> packet, std::string_view fault);

  std::mutex mutex;
  int memoryFile;
  uint64_t fileBytes = 0;
  std::optional<uint64_t> heapOffset;
  uint32_t nextHandle = 1;
  uint32_t lastContext = 0;
  std::map<uint32_t, Buffer> buffers;
  std::map<uint32_t, Context> contexts;
};

} // namespace deploy::standin
