// What libonnx knows of an op: its signature, its shape inference and its definition as a function.
#pragma once

#include "frontend/Graph.h"

#include "onnx/defs/schema.h"

namespace deploy::frontend {

/// Null for an op outside the standard. Throws InputError for an opset too old or too new.
const onnx::OpSchema *findSchema(const Node &node);

/// Checks the node and sets the types of its outputs, as far as they follow from its inputs.
/// Returns false if libonnx rejects one of its subgraphs, in which ONNX Runtime allows more. Throws
/// InputError for any other fault.
bool inferTypes(Node &node, const onnx::OpSchema &schema, const Model &model);

/// The function by which the standard defines the node's op, with the op's default attributes.
std::optional<onnx::FunctionProto> standardFunction(const Node &node, const onnx::OpSchema &schema);

} // namespace deploy::frontend
