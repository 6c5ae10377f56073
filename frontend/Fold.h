// Computes at compile time the nodes that do not depend on the inputs' values.
#pragma once

#include "frontend/Graph.h"

#include <set>

namespace deploy::frontend {

bool isRandom(const onnx::NodeProto &node);

/// Whether the node gives the same outputs on every run, since it reads only constants.
bool isConstant(const Node &node);

class Folder {
public:
  explicit Folder(const Model &model);

  /// Makes constants of the node's outputs, if they are known and it pays to store them.
  bool fold(Node &node);

private:
  bool isWorthStoring(const Node &node) const;
  std::optional<std::vector<Tensor>> evaluate(const Node &node);

  const Model &model;
  int64_t budgetBytes;
  /// The values whose every reader also takes something that depends on the inputs' data.
  std::set<std::string> readOnlyAtRunTime;
  /// A model's layers repeat the same arithmetic on the same shapes.
  std::map<std::string, std::vector<Tensor>> resultsBySignature;
};

} // namespace deploy::frontend
