// The offsets of memories and registers within a tile, and the bits of the simple registers.
//
// From Xilinx/aie-rt, branch release/main_aig, driver/src/global/xaie2pgbl_params.h.
#pragma once

#include "xdna/array/Limits.h"

namespace deploy::xdna {

/// One write to a register, at an array address. Only the bits of `mask` change.
struct RegisterWrite {
  uint32_t address = 0;
  uint32_t value = 0;
  uint32_t mask = ~0U;
  bool operator==(const RegisterWrite &) const = default;
};

/// Where each group of registers starts. Data memory, where there is one, is at offset 0.
struct RegisterMap {
  uint32_t descriptors;
  /// By Direction.
  std::array<uint32_t, 2> channelControl;
  std::array<uint32_t, 2> channelStatus;
  uint32_t lockValues;
  uint32_t lockRequests;
  uint32_t switchMasters;
  uint32_t switchSlaves;
  uint32_t switchSlots;
};

inline constexpr RegisterMap kShimRegisters = {
    0x1D000, {0x1D200, 0x1D210}, {0x1D220, 0x1D228}, 0x14000, 0x40000, 0x3F000, 0x3F100, 0x3F200};
inline constexpr RegisterMap kMemoryTileRegisters = {
    0xA0000, {0xA0600, 0xA0630}, {0xA0660, 0xA0680}, 0xC0000, 0xD0000, 0xB0000, 0xB0100, 0xB0200};
inline constexpr RegisterMap kCoreTileRegisters = {
    0x1D000, {0x1DE00, 0x1DE10}, {0x1DF00, 0x1DF10}, 0x1F000, 0x40000, 0x3F000, 0x3F100, 0x3F200};

constexpr const RegisterMap &registers(TileKind kind) {
  return kind == TileKind::Shim     ? kShimRegisters
         : kind == TileKind::Memory ? kMemoryTileRegisters
                                    : kCoreTileRegisters;
}

inline constexpr uint32_t kDescriptorStride = 0x20;
inline constexpr uint32_t kChannelControlStride = 8;
inline constexpr uint32_t kLockValueStride = 0x10;
inline constexpr uint32_t kLockRequestStride = 0x400;
inline constexpr uint32_t kLockRequestAcquire = 0x200;

constexpr uint32_t descriptorOffset(TileKind kind, int descriptor) {
  return registers(kind).descriptors + kDescriptorStride * descriptor;
}
/// The word of a shim descriptor that an address patch names.
constexpr uint32_t shimAddressOffset(int descriptor) {
  return descriptorOffset(TileKind::Shim, descriptor) + kWordBytes;
}
constexpr uint32_t channelControlOffset(TileKind kind, Channel channel) {
  return registers(kind).channelControl[static_cast<int>(channel.direction)] +
         kChannelControlStride * channel.index;
}
constexpr uint32_t channelQueueOffset(TileKind kind, Channel channel) {
  return channelControlOffset(kind, channel) + kWordBytes;
}
constexpr uint32_t channelStatusOffset(TileKind kind, Channel channel) {
  return registers(kind).channelStatus[static_cast<int>(channel.direction)] +
         kWordBytes * channel.index;
}
constexpr uint32_t lockValueOffset(TileKind kind, int lock) {
  return registers(kind).lockValues + kLockValueStride * lock;
}
/// Reading this address makes the request, and gives 1 if it was granted.
constexpr uint32_t lockRequestOffset(TileKind kind, int lock, bool acquire, int value) {
  return registers(kind).lockRequests + kLockRequestStride * lock +
         (acquire ? kLockRequestAcquire : 0) + kWordBytes * (static_cast<uint32_t>(value) & 0x7F);
}

// A channel's control register. A shim channel has no reset: there, bit 1 pauses it.
inline constexpr uint32_t kChannelReset = 1U << 1;
inline constexpr int kControllerIdShift = 8;
/// The controller id is the packet id of the channel's tokens.
inline constexpr uint32_t kControllerIdMask = 0x1FU << kControllerIdShift;
/// The packet id that mlir-aie's designs give to a shim's tokens.
inline constexpr uint32_t kTokenPacketId = 0xF;

// A channel's status register.
inline constexpr uint32_t kStatusStalledOnAcquire = 1U << 2;
inline constexpr uint32_t kStatusStalledOnStream = 1U << 4;
inline constexpr uint32_t kStatusRunning = 1U << 19;
inline constexpr int kStatusQueueSizeShift = 20;
inline constexpr uint32_t kStatusQueueSizeMask = 7U << kStatusQueueSizeShift;
inline constexpr int kStatusDescriptorShift = 24;
/// This bit is clear while fewer than kTaskQueueDepth tasks wait.
inline constexpr uint32_t kStatusQueueFull = uint32_t{kTaskQueueDepth} << kStatusQueueSizeShift;
/// These bits are all clear once a channel has finished every task (aie-rt,
/// driver/src/dma/xaie_dma_aieml.c, _XAieMl_DmaWaitForDone).
inline constexpr uint32_t kStatusBusyMask = 0x78003C;
/// The bits that are all clear while at most `left` tasks are unfinished, where `left` is 0 or a
/// power of two. One task may be running, so fewer than `left` may wait.
constexpr uint32_t statusMaskFor(uint32_t left) {
  return left == 0 ? kStatusBusyMask
                   : kStatusQueueSizeMask & ~((left - 1) << kStatusQueueSizeShift);
}

// Core tiles only.
inline constexpr uint32_t kProgramMemoryOffset = 0x20000;
inline constexpr uint32_t kCoreControlOffset = 0x32000;
inline constexpr uint32_t kCoreStatusOffset = 0x32004;
inline constexpr uint32_t kCoreEnable = 1U << 0;
inline constexpr uint32_t kCoreReset = 1U << 1;
inline constexpr uint32_t kCoreStatusDone = 1U << 20;
inline constexpr uint32_t kProcessorBusOffset = 0x32038;
inline constexpr uint32_t kProcessorBusEnable = 1U << 0;
/// With the processor bus on, a core reaches its tile's register at this address plus the offset.
inline constexpr uint32_t kProcessorBusWindow = 0x80000;

// Shim tiles only.
inline constexpr uint32_t kShimMuxOffset = 0x1F000;
inline constexpr uint32_t kShimDemuxOffset = 0x1F004;

} // namespace deploy::xdna
