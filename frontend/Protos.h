// Small queries and edits of ONNX's protocol buffers.
#pragma once

#include "frontend/Tensor.h"

#include <set>

namespace deploy::frontend {

/// ONNX's own domain has two spellings. This gives "" for both.
inline std::string canonicalDomain(const std::string &domain) {
  return domain == "ai.onnx" ? "" : domain;
}

const onnx::AttributeProto *findAttribute(const onnx::NodeProto &node, std::string_view name);

/// The graphs in a node's attributes, such as the branches of an If.
std::vector<const onnx::GraphProto *> subgraphsOf(const onnx::NodeProto &node);
std::vector<onnx::GraphProto *> subgraphsOf(onnx::NodeProto &node);

/// The names that a node's subgraphs read from the graph around the node, each once.
std::vector<std::string> capturedNames(const onnx::NodeProto &node);

using Renamer = llvm::function_ref<std::string(const std::string &)>;

/// Renames what a node reads and writes, and every value in its subgraphs.
void renameValues(onnx::NodeProto &node, Renamer rename);

onnx::NodeProto makeNode(const std::string &op, const std::vector<std::string> &inputs,
                         const std::string &output);
int64_t integerOf(const onnx::NodeProto &node, std::string_view attribute, int64_t fallback = 0);
float realOf(const onnx::NodeProto &node, std::string_view attribute, float fallback = 0);
void setInteger(onnx::NodeProto &node, const std::string &attribute, int64_t value);
void setReal(onnx::NodeProto &node, const std::string &attribute, float value);
/// Empty if it is left out.
std::string inputOf(const onnx::NodeProto &node, int index);
/// `node "conv1" (Conv)`
std::string describe(const onnx::NodeProto &node);

/// Drops the nodes that no output of the graph depends on, and returns the names that are still
/// read.
std::set<std::string> prune(onnx::GraphProto &graph);

onnx::NodeProto makeConstantNode(onnx::TensorProto value);

/// An initializer whose bytes lie in a file.
onnx::TensorProto makeExternal(const Tensor &tensor, const std::string &name,
                               const std::string &file, size_t offset);

onnx::TypeProto makeTensorType(DataType type, llvm::ArrayRef<int64_t> shape);

/// Nothing unless the type is a tensor's and every size is known.
std::optional<Shape> staticShapeOf(const onnx::TypeProto &type);

} // namespace deploy::frontend
