// Which nodes of a model's main graph read which, and the models that some of them make.
#pragma once

#include "frontend/Graph.h"

#include <set>

namespace deploy::frontend {

/// The element type of each value that has a known one.
using Types = std::map<std::string, DataType>;

/// Adds those that the model declares, and those that its analysis found.
void addTypes(Types &types, const Model &model);
void addTypes(Types &types, const Graph &graph);

/// Nodes are their indices.
class Topology {
public:
  explicit Topology(const Model &model);

  size_t size() const { return reads.size(); }
  const onnx::NodeProto &operator[](size_t node) const {
    return model.proto.graph().node(int(node));
  }

  /// By node: the names that it reads, with those that its subgraphs capture, and who gives those.
  std::vector<std::vector<std::string>> reads;
  std::vector<std::vector<size_t>> producers, consumers;
  std::map<std::string, size_t> producerOf;
  /// By node: whether it depends on no input, not even on a shape.
  std::vector<bool> isFixed;

  /// The values that enter a set of nodes from the inputs or from other nodes, and those that leave
  /// it for the outputs or for other nodes. What is fixed need not pass.
  std::set<std::string> inputsOf(const std::set<size_t> &nodes) const;
  std::set<std::string> outputsOf(const std::set<size_t> &nodes) const;

  /// A model of these nodes, and of the fixed ones that they need. It shares the weights. Its
  /// inputs have no shapes. The last of several also gives the outputs that are fixed.
  Model extract(const std::set<size_t> &nodes, const Types &types, bool isLast) const;

private:
  bool isFixedValue(const std::string &name) const;

  const Model &model;
};

/// Whether a value of that name can pass from one model to another.
bool canPass(const std::string &name, const Types &types);

} // namespace deploy::frontend
