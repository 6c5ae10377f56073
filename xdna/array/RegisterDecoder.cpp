// Each kind of tile has one table of register ranges, built from its map and its limits.
#include "xdna/array/RegisterDecoder.h"

#include "xdna/array/Switch.h"

#include <vector>

namespace deploy::xdna {
namespace {

/// `count` items, `stride` bytes apart, of which the first `bytes` exist.
struct Range {
  RegisterKind kind;
  uint32_t start;
  int count = 1;
  uint32_t stride = kWordBytes;
  uint32_t bytes = kWordBytes;
  Direction direction = Direction::S2MM;
};

std::vector<Range> rangesOf(TileKind kind) {
  using enum RegisterKind;
  const RegisterMap &map = registers(kind);
  const TileLimits &has = limits(kind);
  // Descriptors and queues come first: they take nearly all writes.
  std::vector<Range> ranges = {{Descriptor, map.descriptors, has.descriptors, kDescriptorStride,
                                has.descriptorWords * kWordBytes}};
  for (const Direction direction : {Direction::S2MM, Direction::MM2S}) {
    const Channel first = {direction, 0};
    ranges.insert(ranges.end(), {{ChannelQueue, channelQueueOffset(kind, first), has.channels,
                                  kChannelControlStride, kWordBytes, direction},
                                 {ChannelControl, channelControlOffset(kind, first), has.channels,
                                  kChannelControlStride, kWordBytes, direction},
                                 {ChannelStatus, channelStatusOffset(kind, first), has.channels,
                                  kWordBytes, kWordBytes, direction}});
  }
  const int slaves = portCount(kind, PortRole::Slave);
  constexpr uint32_t kSlotBytes = kSlotsPerSlave * kWordBytes;
  ranges.insert(ranges.end(),
                {{DataMemory, 0, 1, has.memoryBytes, has.memoryBytes},
                 {LockValue, map.lockValues, has.locks, kLockValueStride},
                 {LockRequest, map.lockRequests, has.locks, kLockRequestStride, kLockRequestStride},
                 {SwitchMaster, map.switchMasters, portCount(kind, PortRole::Master)},
                 {SwitchSlave, map.switchSlaves, slaves},
                 {SwitchSlot, map.switchSlots, slaves, kSlotBytes, kSlotBytes}});
  if (kind == TileKind::Core)
    ranges.insert(ranges.end(), {{ProgramMemory, kProgramMemoryOffset, 1, kProgramMemoryBytes,
                                  kProgramMemoryBytes},
                                 {CoreControl, kCoreControlOffset},
                                 {CoreStatus, kCoreStatusOffset},
                                 {ProcessorBus, kProcessorBusOffset}});
  if (kind == TileKind::Shim)
    ranges.insert(ranges.end(), {{ShimMux, kShimMuxOffset}, {ShimDemux, kShimDemuxOffset}});
  return ranges;
}

std::string portName(TileKind kind, PortRole role, int number) {
  const std::optional<Port> port = portWithNumber(kind, role, number);
  return port ? toString(*port) : "?";
}

std::string describeOffset(TileKind kind, uint32_t offset) {
  const auto [what, index, within, channel] = decodeRegister(kind, offset);
  switch (what) {
  case RegisterKind::DataMemory:
    return std::format("data {:#x}", within);
  case RegisterKind::ProgramMemory:
    return std::format("program {:#x}", within);
  case RegisterKind::Descriptor:
    return within == 0 ? std::format("descriptor {}", index)
                       : std::format("descriptor {} word {}", index, within / kWordBytes);
  case RegisterKind::ChannelControl:
    return toString(channel) + " control";
  case RegisterKind::ChannelQueue:
    return toString(channel) + " queue";
  case RegisterKind::ChannelStatus:
    return toString(channel) + " status";
  case RegisterKind::LockValue:
    return std::format("lock {}", index);
  case RegisterKind::LockRequest:
    return std::format("lock {} request {:#x}", index, within);
  case RegisterKind::SwitchMaster:
    return "master " + portName(kind, PortRole::Master, index);
  case RegisterKind::SwitchSlave:
    return "slave " + portName(kind, PortRole::Slave, index);
  case RegisterKind::SwitchSlot:
    return std::format("slave {} slot {}", portName(kind, PortRole::Slave, index),
                       within / kWordBytes);
  case RegisterKind::CoreControl:
    return "core control";
  case RegisterKind::CoreStatus:
    return "core status";
  case RegisterKind::ProcessorBus:
    return "processor bus";
  case RegisterKind::ShimMux:
    return "mux";
  case RegisterKind::ShimDemux:
    return "demux";
  case RegisterKind::Unknown:
    break;
  }
  return std::format("register {:#x}", offset);
}

} // namespace

DecodedRegister decodeRegister(TileKind kind, uint32_t offset) {
  static const std::array kRanges = {rangesOf(TileKind::Shim), rangesOf(TileKind::Memory),
                                     rangesOf(TileKind::Core)};
  if (offset % kWordBytes != 0)
    return {};
  for (const Range &range : kRanges[static_cast<int>(kind)]) {
    const uint32_t distance = offset - range.start;
    if (distance >= range.count * range.stride || distance % range.stride >= range.bytes)
      continue;
    const auto index = static_cast<int>(distance / range.stride);
    return {range.kind, index, distance % range.stride, {range.direction, index}};
  }
  return {};
}

std::string describeAddress(uint32_t address) {
  const TileId tile = tileOf(address);
  if (!tile.exists())
    return std::format("address {:#x}", address);
  return std::format("{} {}", toString(tile), describeOffset(tile.kind(), offsetOf(address)));
}

} // namespace deploy::xdna
