// Replaces a call by the function's nodes, and an If by the nodes of one branch.
#pragma once

#include "frontend/Graph.h"

namespace deploy::frontend {

/// Nodes that compute the outputs of another from its inputs. Their own values have fresh names.
struct Expansion {
  std::vector<onnx::NodeProto> nodes;
  Opsets opsets;
};

/// A name that no other node's expansion has.
std::string freshName(const Node &parent, const std::string &name);

Expansion expandCall(const Node &call, const onnx::FunctionProto &function);

/// Throws InputError if the branch does not fit the node.
Expansion expandBranch(const Node &ifNode, const onnx::GraphProto &branch);

} // namespace deploy::frontend
