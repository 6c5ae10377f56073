// What each kind of tile holds, and how far its DMA descriptors reach.
//
// Counts and field widths are from Xilinx/aie-rt, branch release/main_aig,
// driver/src/global/xaie2pgbl_params.h and xaie2pgbl_reginit.c.
#pragma once

#include "xdna/array/Geometry.h"

#include <array>

namespace deploy::xdna {

inline constexpr uint32_t kProgramMemoryBytes = 16 * 1024;
/// A write to program memory lands if the core runs this far away, or waits for a lock. Closer to
/// it may be lost in silence (Xilinx/mlir-aie, test/npu-xrt/pm_write_while_running/).
inline constexpr uint32_t kSafeProgramDistanceBytes = 8320;
inline constexpr uint32_t kCoreBankBytes = 16 * 1024;
inline constexpr int kMaxLockValue = 63;
/// Tasks that may wait on a channel, besides the one that runs.
inline constexpr int kTaskQueueDepth = 4;
/// How often one task may run its chain. The queue word stores this minus one in 8 bits.
inline constexpr uint32_t kMaxTaskRuns = 256;
inline constexpr uint32_t kMaxIterationSize = 64;
/// The least that a stream's path through one switch holds: a slave's FIFO of 4 and a master's of 2
/// (AMD's AM020 on XDNA1, as quoted in FIM43-Redeye/xdna-emu, crates/xdna-archspec/src/types.rs).
inline constexpr uint32_t kSwitchBufferWords = 6;
/// The firmware translates the addresses of only this many buffers (Xilinx/mlir-aie,
/// lib/Targets/AIETargetNPU.cpp).
inline constexpr int kMaxBuffers = 5;
/// The driver's heap holds the PDI and the streams of every open design, each at this alignment
/// (amd/xdna-driver, drivers/accel/amdxdna/aie2_pci.h and npu4_regs.c).
inline constexpr uint64_t kHeapBytes = 64 << 20, kHeapAlignmentBytes = 32 << 10;

struct TileLimits {
  uint32_t memoryBytes;
  int locks;
  int descriptors;
  int descriptorWords;
  /// DMA channels in each direction.
  int channels;
  /// Dimensions of a descriptor. The outermost has a step but no size: the length ends it.
  int dimensions;
  uint32_t maxLengthWords;
  uint32_t maxDimensionSize;
  /// Of a dimension or of the iteration. The least step is 1: none can be 0.
  uint32_t maxStepWords;
  /// Zero padding on either side of each of the three inner dimensions, in that dimension's units.
  std::array<uint32_t, 3> maxPadding;
  /// The address at which the tile's DMA sees the tile's own memory.
  uint32_t ownMemoryAddress;
  /// The id by which the tile's DMA names the tile's own lock 0.
  int ownLockId;
};

inline constexpr TileLimits kShimLimits = {.memoryBytes = 0,
                                           .locks = 16,
                                           .descriptors = 16,
                                           .descriptorWords = 8,
                                           .channels = 2,
                                           .dimensions = 3,
                                           .maxLengthWords = 0xFFFFFFFF,
                                           .maxDimensionSize = 1023,
                                           .maxStepWords = 1 << 20,
                                           .maxPadding = {0, 0, 0},
                                           .ownMemoryAddress = 0,
                                           .ownLockId = 0};

inline constexpr TileLimits kMemoryTileLimits = {.memoryBytes = 512 * 1024,
                                                 .locks = 64,
                                                 .descriptors = 48,
                                                 .descriptorWords = 8,
                                                 .channels = 6,
                                                 .dimensions = 4,
                                                 .maxLengthWords = (1 << 17) - 1,
                                                 .maxDimensionSize = 1023,
                                                 .maxStepWords = 1 << 17,
                                                 .maxPadding = {63, 31, 15},
                                                 .ownMemoryAddress = 0x80000,
                                                 .ownLockId = 64};

inline constexpr TileLimits kCoreTileLimits = {.memoryBytes = 64 * 1024,
                                               .locks = 16,
                                               .descriptors = 16,
                                               .descriptorWords = 6,
                                               .channels = 2,
                                               .dimensions = 3,
                                               .maxLengthWords = (1 << 14) - 1,
                                               .maxDimensionSize = 255,
                                               .maxStepWords = 1 << 13,
                                               .maxPadding = {0, 0, 0},
                                               .ownMemoryAddress = 0,
                                               .ownLockId = 0};

constexpr const TileLimits &limits(TileKind kind) {
  return kind == TileKind::Shim     ? kShimLimits
         : kind == TileKind::Memory ? kMemoryTileLimits
                                    : kCoreTileLimits;
}

/// A memory tile's even channels use descriptors 0-23, and its odd channels 24-47.
inline constexpr int kMemoryTileDescriptorsPerHalf = 24;
/// Only a memory tile's channels below this reach the memory and locks of its two neighbours.
inline constexpr int kMemoryTileNeighbourChannels = 4;

constexpr bool canUseDescriptor(TileKind kind, Channel channel, int descriptor) {
  if (descriptor < 0 || descriptor >= limits(kind).descriptors)
    return false;
  return kind != TileKind::Memory ||
         descriptor / kMemoryTileDescriptorsPerHalf == channel.index % 2;
}

} // namespace deploy::xdna
