// DMA buffer descriptors and queue words, and their encodings on the three kinds of tile.
#pragma once

#include "xdna/array/Limits.h"

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace deploy::xdna {

struct Dimension {
  /// Steps before the next dimension advances. 0 means never, which makes this the outermost.
  uint32_t size = 0;
  uint32_t stepWords = 1;
  /// Zeros around the `size` real steps, in steps. Only a memory tile's MM2S channels pad.
  uint32_t padBefore = 0;
  uint32_t padAfter = 0;
  bool operator==(const Dimension &) const = default;
};

/// Each use of a descriptor starts `current * stepWords` past its address. The DMA then advances
/// `current`, modulo `size`, in the descriptor's register.
struct Iteration {
  uint32_t size = 1;
  uint32_t stepWords = 1;
  uint32_t current = 0;
  bool operator==(const Iteration &) const = default;
};

/// As an acquire, a value of -n waits until the lock holds at least n and subtracts n, and a value
/// of n >= 0 waits until it holds exactly n. As a release, the value is added.
struct LockAction {
  /// As the tile's DMA names it: see TileLimits::ownLockId.
  int id = 0;
  int value = 0;
  bool operator==(const LockAction &) const = default;
};

struct PacketHeader {
  uint32_t id = 0;
  uint32_t type = 0;
  bool operator==(const PacketHeader &) const = default;
};

struct Descriptor {
  /// In bytes, as the tile's DMA sees memory: see TileLimits::ownMemoryAddress.
  uint64_t address = 0;
  /// Words on the stream, padding included.
  uint32_t lengthWords = 0;
  /// Innermost first. The default is one contiguous run.
  std::array<Dimension, 4> dimensions = {};
  Iteration iteration = {};
  std::optional<LockAction> acquire;
  std::optional<LockAction> release;
  /// The descriptor that follows this one in its task.
  std::optional<int> next;
  std::optional<PacketHeader> packet;
  bool compress = false;
  bool valid = true;
  bool operator==(const Descriptor &) const = default;
};

/// Says which field does not fit a tile of this kind, or nothing if all do.
std::optional<std::string> whyNotEncodable(TileKind kind, const Descriptor &descriptor);

/// The descriptor's registers. Throws InputError if a field does not fit. A shim descriptor gets
/// the burst length and AXI attributes that mlir-aie gives it.
std::vector<uint32_t> encode(TileKind kind, const Descriptor &descriptor);

/// `words` holds at least TileLimits::descriptorWords words.
Descriptor decodeDescriptor(TileKind kind, std::span<const uint32_t> words);

/// Changes Iteration::current in a descriptor's registers, as the DMA does after each use.
void setCurrentIteration(TileKind kind, std::span<uint32_t> words, uint32_t current);

std::string toString(const Descriptor &descriptor);

/// What is pushed on a channel's queue: a chain of descriptors, to be run some number of times.
struct Task {
  int firstDescriptor = 0;
  /// From 1 to kMaxTaskRuns.
  uint32_t runs = 1;
  /// Send a token to the command processor after the last run.
  bool issueToken = false;
  bool operator==(const Task &) const = default;
};

/// The queue word. Throws InputError if a field does not fit.
uint32_t encode(TileKind kind, const Task &task);
Task decodeTask(TileKind kind, uint32_t word);

} // namespace deploy::xdna
