// Shares a model's nodes out between this compiler and a host's ONNX Runtime, before their sizes
// are known.
//
// The nodes are placed as for a bundle, at made-up sizes. A real shape may be placed otherwise,
// which costs only time: each portion is compiled as a model of its own, with any CPU segments that
// it needs.
#pragma once

#include "frontend/split/Topology.h"

#include "mlir/IR/MLIRContext.h"

namespace deploy::frontend {

struct OffloadOptions {
  /// As in ImportOptions.
  std::vector<std::string> cpu;
  bool npuOnly = false;
  /// Whether the host passes a portion the values that only its subgraphs read.
  bool passesCaptures = true;
};

struct Portion {
  bool isOffloaded = false;
  std::set<size_t> nodes;
};

struct Offload {
  /// In an order in which they can run. No path leaves a portion and comes back to it.
  std::vector<Portion> portions;
  /// By node, why it runs on the CPU. Empty for one that does not, or that only handles shapes.
  std::vector<std::string> reasons;
  Types types;
};

/// Whether only the host can know a node's op, or one in its subgraphs.
bool isForeign(const onnx::NodeProto &node);

Offload planOffload(const Model &model, const OffloadOptions &options, mlir::MLIRContext &context);

} // namespace deploy::frontend
