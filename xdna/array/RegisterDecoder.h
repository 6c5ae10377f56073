// From an offset within a tile to the memory or register that lies there.
#pragma once

#include "xdna/array/Registers.h"

#include <string>

namespace deploy::xdna {

enum class RegisterKind : uint8_t {
  Unknown,
  DataMemory,
  ProgramMemory,
  Descriptor,
  ChannelControl,
  ChannelQueue,
  ChannelStatus,
  LockValue,
  LockRequest,
  SwitchMaster,
  SwitchSlave,
  SwitchSlot,
  CoreControl,
  CoreStatus,
  ProcessorBus,
  ShimMux,
  ShimDemux,
};

struct DecodedRegister {
  RegisterKind kind = RegisterKind::Unknown;
  /// Which descriptor, lock or port; for a slot, which slave.
  int index = 0;
  /// The byte offset within that descriptor, lock request, slave's slots or memory.
  uint32_t within = 0;
  Channel channel = {};
};

/// Knows the registers that designs use to compute. Events, trace and debugging are Unknown.
DecodedRegister decodeRegister(TileKind kind, uint32_t offset);

/// For example "shim (0,0) MM2S 1 queue".
std::string describeAddress(uint32_t address);

} // namespace deploy::xdna
