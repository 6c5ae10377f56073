// How many registers are left in each half cycle of a pipelined loop.
#pragma once

#include "backend/aie2p/LoopGraph.h"

namespace deploy::aie2p {

constexpr int floorMod(int value, int period) { return (value % period + period) % period; }

/// Half cycles, both ends included. Empty if `first` is after `last`.
struct Span {
  int first = 0;
  int last = -1;
};

class KernelPressure {
public:
  KernelPressure(const LoopGraph &graph, const PressureSets &pressure, int interval);

  /// Takes the index of a value in the graph.
  void setSpan(int value, Span span);
  Span spanOf(int value) const { return spans[value]; }

  bool isWithinLimits() const { return overfull == 0; }
  /// Whether the value holds a register at a time when there are too few.
  bool isInExcess(int value) const;
  /// How many entries have been updated so far.
  int64_t work() const { return updates; }

private:
  void add(int value, int sign);

  int period;
  int64_t updates = 0;
  int overfull = 0;      ///< How many entries of `room` are negative.
  std::vector<int> room; ///< By pressure set and half cycle.
  std::vector<Span> spans;
  /// For each value, the sets that it could overfill, and with how many units it counts in them.
  std::vector<llvm::SmallVector<std::pair<int, int>, 4>> weights;
};

} // namespace deploy::aie2p
