// The dependences within and between the iterations of a loop.
#pragma once

#include "backend/aie2p/Machine.h"

namespace deploy::aie2p {

/// `to` issues at least `latency` cycles after `from` of `iterations` iterations before.
struct LoopEdge {
  int from;
  int to;
  int latency;
  int iterations;
};

/// Units that one instruction writes and that the same instructions read.
struct LoopValue {
  struct Use {
    int instr;
    int step; ///< See readStep.

    bool operator==(const Use &) const = default;
  };

  int definition = 0;
  isa::Access timing;
  File file = File::State;
  llvm::SmallVector<Use, 2> uses; ///< In the same iteration.
  llvm::SmallVector<int, 4> units;
};

struct LoopGraph {
  LoopGraph(llvm::ArrayRef<Instr> instrs, const HardwareLoop &loop);

  /// The instructions, and last a node that stands for the end of an iteration.
  int nodeCount;
  std::vector<LoopEdge> edges;
  /// Without those in units that are held throughout.
  std::vector<LoopValue> values;
  /// The units that are live through the loop, carried around it, or live after it.
  std::vector<int> heldUnits;
};

/// The longest paths between all nodes, for one initiation interval.
class PathMatrix {
public:
  static constexpr int kNoPath = -(1 << 28);

  PathMatrix(const LoopGraph &graph, int interval);

  /// False if a recurrence takes longer than the interval allows.
  bool isFeasible() const { return feasible; }
  int operator()(int from, int to) const { return lengths[size_t(from) * size + to]; }

private:
  size_t size;
  std::vector<int> lengths;
  bool feasible = true;
};

} // namespace deploy::aie2p
