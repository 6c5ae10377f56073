// Which of an ONNX graph's values a bundle keeps in memory, and so can be looked at.
#pragma once

#include "compiler/accuracy/Original.h"

namespace deploy {

/// A node's result that a later layer, the CPU or the user reads.
struct StoredValue {
  std::string name;
  /// The nodes that compute it from the stored values before it, in order. The last one gives it.
  std::vector<size_t> nodes;
  /// Whether it lies between two layers of one step, where the host does not see it.
  bool isInner = false;
};

/// In the order of their nodes. Throws InputError if the manifest is that of another graph.
std::vector<StoredValue> findStoredValues(const Topology &graph, const bundle::Manifest &manifest,
                                          const bundle::Variant &variant);

} // namespace deploy
