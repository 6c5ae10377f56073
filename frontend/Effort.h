// How much arithmetic a node is, wherever it runs.
#pragma once

#include "frontend/Graph.h"

namespace deploy::frontend {

/// Whether an op is a matrix product, a convolution, attention or a recurrence by its name, or
/// holds one in a subgraph. Such an op is *heavy*.
bool isHeavy(const onnx::NodeProto &node);

/// The same, but knowing what the node's rule makes of it.
bool isHeavy(const Node &node);

/// Its multiply-adds and its steps through elements, by its rule or else by a guess. Nothing if
/// the shapes are known only at run time, or it is heavy and has subgraphs.
std::optional<double> operationsOf(const Node &node);

} // namespace deploy::frontend
