// Cuts a graph into segments for the NPU and the CPU, with as few for the NPU as can be.
#pragma once

#include "frontend/Graph.h"

namespace deploy::frontend {

struct Segment {
  bool isNpu = false;
  /// In order. A node can be in several segments if its result cannot pass between them.
  std::vector<const Node *> nodes;
  std::vector<const GraphValue *> inputs; ///< None is a constant.
  std::vector<const GraphValue *> outputs;
};

/// The segments in the order in which they run. Nodes that no output depends on are in none. A node
/// that the NPU could run, but that is better left to the CPU, is given a `cpuReason`. With
/// `shunsCpu`, speed alone is no such reason.
std::vector<Segment> partition(Graph &graph, bool shunsCpu);

} // namespace deploy::frontend
