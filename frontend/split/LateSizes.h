// Finds the products that wait for a size or a branch which depends on data, and cuts the model
// before them. Once the first part has run, the second is a model with known shapes like any other.
#pragma once

#include "frontend/split/Topology.h"

namespace deploy::frontend {

struct LateWork {
  /// The nodes of the second part. Empty if the model needs no cut.
  std::set<size_t> nodes;
  /// The values that enter that part and must be constants in it. If `areInputs`, they are the
  /// model's own small inputs instead, which it is enough to make constants of.
  std::set<std::string> deciding;
  bool areInputs = false;
};

/// `graph` is the model's analysis.
LateWork findLateWork(const Topology &topology, const Graph &graph);

} // namespace deploy::frontend
