// The shape of the XDNA2 array: its tiles, their DMA channels, and the addresses that name them.
#pragma once

#include <compare>
#include <cstdint>
#include <format>
#include <string>
#include <string_view>

namespace deploy::xdna {

// The array of Strix, Strix Halo and Krackan (amd/xdna-driver, src/driver/doc/amdnpu.rst).
inline constexpr int kColumns = 8;
inline constexpr int kRows = 6;
inline constexpr int kShimRow = 0;
inline constexpr int kMemoryRow = 1;
inline constexpr int kFirstCoreRow = 2;
inline constexpr int kCoreRows = kRows - kFirstCoreRow;

/// The unit of DMA, of registers and of the instruction stream.
inline constexpr uint32_t kWordBytes = 4;

enum class TileKind : uint8_t { Shim, Memory, Core };

constexpr std::string_view toString(TileKind kind) {
  return kind == TileKind::Shim ? "shim" : kind == TileKind::Memory ? "memory tile" : "core tile";
}

struct TileId {
  int column = 0;
  int row = 0;

  constexpr TileKind kind() const {
    return row == kShimRow ? TileKind::Shim : row == kMemoryRow ? TileKind::Memory : TileKind::Core;
  }
  constexpr bool exists() const {
    return column >= 0 && column < kColumns && row >= 0 && row < kRows;
  }
  /// A dense number below kColumns * kRows.
  constexpr int index() const { return column * kRows + row; }
  auto operator<=>(const TileId &) const = default;
};

constexpr TileId shimTile(int column) { return {column, kShimRow}; }
constexpr TileId memoryTile(int column) { return {column, kMemoryRow}; }
/// `coreRow` counts from 0, the core next to the memory tile.
constexpr TileId coreTile(int column, int coreRow) { return {column, kFirstCoreRow + coreRow}; }

/// For example "core tile (3,2)": column, then row.
inline std::string toString(TileId tile) {
  return std::format("{} ({},{})", toString(tile.kind()), tile.column, tile.row);
}

// An array address is a column, a row and an offset within that tile.
inline constexpr int kColumnShift = 25;
inline constexpr int kRowShift = 20;

constexpr uint32_t arrayAddress(TileId tile, uint32_t offset) {
  return static_cast<uint32_t>(tile.column) << kColumnShift |
         static_cast<uint32_t>(tile.row) << kRowShift | offset;
}
constexpr TileId tileOf(uint32_t address) {
  return {static_cast<int>(address >> kColumnShift),
          static_cast<int>(address % (1U << kColumnShift) >> kRowShift)};
}
constexpr uint32_t offsetOf(uint32_t address) { return address % (1U << kRowShift); }

/// S2MM writes a stream into memory and MM2S reads memory into a stream. The values are those of
/// the instruction stream's token wait.
enum class Direction : uint8_t { S2MM = 0, MM2S = 1 };

/// One DMA channel of a tile.
struct Channel {
  Direction direction = Direction::S2MM;
  int index = 0;
  auto operator<=>(const Channel &) const = default;
};

constexpr Channel s2mm(int index) { return {Direction::S2MM, index}; }
constexpr Channel mm2s(int index) { return {Direction::MM2S, index}; }

inline std::string toString(Channel channel) {
  return std::format("{} {}", channel.direction == Direction::S2MM ? "S2MM" : "MM2S",
                     channel.index);
}

} // namespace deploy::xdna
