// A program memory's contents, translated as far as any core has run it.
//
// The pipeline has no interlocks, so what happens in a cycle depends only on the last few bundles.
// A *block* is a straight run of bundles entered with known bundles in flight. Which register is
// read or written in each of its cycles, every bypass and every static hazard are worked out once,
// and what remains is a flat list of micro-operations.
#pragma once

#include "emulator/core/Action.h"

#include <map>
#include <unordered_map>

namespace deploy::emulator {

struct LoweredBundle {
  uint32_t address = 0;
  uint32_t bytes = 0;
  xdna::isa::Bundle bundle;
  std::vector<Action> actions;
  uint32_t latchBytes = 0;
  /// For how many cycles it matters to those after it.
  int cycles = 0;
  /// The frame that it takes if that is free.
  uint32_t preferredFrame = 0;
  bool branches = false;
  bool halts = false;
};

struct InFlight {
  const LoweredBundle *bundle = nullptr;
  int cycle = 0; ///< The last of its cycles that has run.
  uint32_t frame = 0;

  uint32_t frameOffset() const { return Machine::kFrames + frame * Machine::kFrameBytes; }
  auto operator<=>(const InFlight &) const = default;
};

/// The oldest bundle first.
using Pipeline = std::vector<InFlight>;

/// Stands for the program address of a core that has passed `done` and is emptying its pipeline.
inline constexpr uint32_t kHalted = kAddressMask + 1;
inline constexpr uint32_t kNoLoopEnd = kAddressMask + 2;

struct Block {
  /// Its bundles fill [first, end). The last one starts at `last`.
  uint32_t first = 0;
  uint32_t last = 0;
  uint32_t end = 0;
  /// Where the core goes if it neither branches nor loops.
  uint32_t next = 0;
  /// The value of le for which it was built, if that lies within it.
  uint32_t loopEnd = kNoLoopEnd;
  uint32_t bundles = 0;
  /// The address of the branch whose delay slots end with the block, or go on past it.
  std::optional<uint32_t> branch;
  bool resolvesBranch = false;
  /// The last bundle that writes ls, le or lc, the bytes fetched from its start on, and whether any
  /// bundle writes lc.
  std::optional<uint32_t> loopSetup;
  uint32_t bytesFromLoopSetup = 0;
  bool setsLoopCount = false;
  /// A bit for each 64 bytes of the registers that it reads or writes.
  uint64_t footprint = 0;

  std::vector<MicroOp> ops;
  /// Each of `ops` after one that spreads undefined bits. Built when first needed.
  std::vector<MicroOp> trackingOps;
  Pipeline after;
  /// The latches that it leaves for later blocks to read.
  std::vector<Extent> liveLatches;
  std::vector<Block *> successors;

  bool serves(uint32_t address, uint32_t le) const {
    return first == address && loopEnd == (le >= first && le < end ? le : kNoLoopEnd);
  }
};

class Program {
public:
  Program(std::span<const uint8_t> bytes, PortCheck ports)
      : code(bytes.begin(), bytes.end()), ports(ports) {}

  std::span<const uint8_t> bytes() const { return code; }
  PortCheck portCheck() const { return ports; }

  /// An empty block that stands for the state after reset.
  Block &start() { return reset; }
  /// The block that runs from `address` after `previous`, while le has the given value.
  Block &next(Block &previous, uint32_t address, uint32_t le);

  const LoweredBundle &bundleAt(uint32_t address);
  /// The address `count` bundles after the one at `address`.
  uint32_t skipBundles(uint32_t address, int count) const;

  /// The words that every core keeps at Machine::kConstants. The list only grows.
  std::span<const uint32_t> constants() const { return constantWords; }
  Extent addConstant(uint32_t value);

  const std::set<std::string> &forms() const { return formNames; }

private:
  std::vector<uint8_t> code;
  PortCheck ports;
  std::unordered_map<uint32_t, LoweredBundle> bundles;
  std::multimap<std::pair<uint32_t, Pipeline>, Block> blocks;
  Block reset;
  std::vector<uint32_t> constantWords;
  std::unordered_map<uint32_t, uint32_t> constantIndex;
  std::set<std::string> formNames;
};

} // namespace deploy::emulator
