// Expresses ops that have no rule by ops that have: those that ONNX Runtime's optimiser and
// quantisers write, and those on sequences.
//
// The parts are then placed one by one, so that a look-up or a mask can stay on the CPU.
#pragma once

#include "frontend/Inline.h"

namespace deploy::frontend {

/// Nothing for an op without a rewrite. Throws Unsupported if this node cannot have its op's, and
/// InputError if it is malformed.
std::optional<Expansion> rewrite(const Node &node);

bool hasRewrite(const onnx::NodeProto &node);

std::vector<std::string> rewrittenOps();

/// For a node that gives a sequence: the names of its tensors, if they can be known, and the nodes
/// that compute those which are new. The node stays, for any reader that needs the whole sequence.
std::optional<std::pair<std::vector<std::string>, Expansion>> findMembers(const Node &node);

} // namespace deploy::frontend
