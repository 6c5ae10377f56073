// The one arrangement of streams, channels, descriptors and locks that every layer uses.
//
//   DRAM -> shim c -> memory tile c -> the four cores of column c       column stream
//   DRAM -> shim 2r -> memory tile 2r -> the eight cores of row r       row stream
//   each core of column c -> memory tile c -> shim c -> DRAM            output
//   memory tile 2i + 1 or a neighbour of it -> the same three          halos
#pragma once

#include "midend/array/ArrayOps.h"
#include "xdna/array/Costs.h"

namespace deploy::array::fabric {

using xdna::Channel;
using xdna::mm2s;
using xdna::s2mm;

/// The column whose shim and memory tile feed a row of cores.
constexpr int feederOfRow(int row) { return 2 * row; }

/// The cores in the first rows of the first columns. Bit 4 * column + row stands for one.
constexpr uint64_t coreSet(int64_t rows, int64_t columns) {
  uint64_t set = 0;
  for (int64_t column = 0; column < columns; ++column)
    set |= ((uint64_t{1} << rows) - 1) << xdna::kCoreRows * column;
  return set;
}

/// What a byte by which the kernels exceed program memory costs, each time that they take turns. It
/// displaces another byte, and about half of the two must be written twice, into every core.
constexpr double overflowMicrosecondsPerByte(const xdna::Costs &costs) {
  return 3.0 * xdna::kColumns * xdna::kCoreRows * costs.blockWordMicroseconds / xdna::kWordBytes;
}

/// The channels that an input stream passes through, and the first of its memory tile's locks.
struct InputPath {
  Channel shim, fill, drain;
  int firstLock;
};
constexpr InputPath kColumnPath = {mm2s(0), s2mm(4), mm2s(0), 8};
constexpr InputPath kRowPath = {mm2s(1), s2mm(5), mm2s(2), 12};
constexpr const InputPath &inputPath(Port port) {
  return port == Port::Row ? kRowPath : kColumnPath;
}

/// The memory tiles that feed no row have two channels to spare, which are joined to each other.
/// They copy halos, for which they need an index that reaches the neighbours' memories.
constexpr bool copiesHalos(int column) { return column % 2 == 1; }
constexpr Channel kHaloSource = kRowPath.drain, kHaloSink = s2mm(kHaloSource.index);

/// A memory tile takes in each core's results on a channel of its own, and sends them on in turn.
constexpr Channel collectChannel(int column, int row) {
  return copiesHalos(column) && s2mm(row) == kHaloSink ? kRowPath.fill : s2mm(row);
}
constexpr Channel kJoinChannel = mm2s(1);
constexpr Channel kShimOutputChannel = s2mm(0);

constexpr Channel coreChannel(Port port) {
  return port == Port::Row ? s2mm(0) : port == Port::Column ? s2mm(1) : mm2s(0);
}
/// Counts the runs that a core's channel has finished.
constexpr int coreLock(Port port) { return static_cast<int>(port); }

/// Two locks of a memory tile, which count the free and the full slots of a buffer.
struct LockPair {
  int free, full;
};

/// A core's results pass through one slot.
constexpr LockPair outputLocks(int row) { return {2 * row, 2 * row + 1}; }

/// An input stream passes through a ring of slots. Neighbouring phases use different rings, so that
/// one can fill while the other drains.
constexpr int kRingSlots = 16;
constexpr int64_t kRingSlotBytes = 4096;
constexpr LockPair ringLocks(Port port, int parity) {
  return {inputPath(port).firstLock + 2 * parity, inputPath(port).firstLock + 2 * parity + 1};
}

/// Counts what a phase's tasks have brought into shards. Neighbouring phases take turns with two.
constexpr int arrivalLock(int parity) { return 16 + parity; }

/// The descriptors that the instruction stream keeps for one channel.
struct DescriptorPool {
  int first, count;
};

constexpr DescriptorPool descriptorPool(xdna::TileKind kind, Channel channel) {
  if (kind == xdna::TileKind::Shim) {
    if (channel == kColumnPath.shim)
      return {0, 6};
    return {channel == kRowPath.shim ? 6 : 11, 5};
  }
  constexpr int kOdd = xdna::kMemoryTileDescriptorsPerHalf;
  if (channel == kJoinChannel)
    return {kOdd + 12, 12};
  if (channel == kColumnPath.drain)
    return {14, 6};
  if (channel == kRowPath.drain)
    return {20, 4};
  if (channel.index % 2 == 1)
    return {kOdd + 4 * (channel.index / 2), 4};
  return {5 * (channel.index / 2), channel == kColumnPath.fill ? 4 : 5};
}

/// The longest chain of any task but the join's: short enough for the smallest pool.
constexpr int kMaxChain = 4;

} // namespace deploy::array::fabric
