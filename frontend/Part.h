// Cuts out the part of a model that computes some of its values, to be run on made-up inputs.
#pragma once

#include "frontend/Model.h"

#include <set>

namespace deploy::frontend {

/// A model with the same inputs, whose outputs are those of `values` that nodes compute. Its random
/// nodes are seeded. Nothing if it has no outputs, is too large for one file, or could hang or
/// crash ONNX Runtime on some input.
std::optional<onnx::ModelProto> extractPart(const Model &model,
                                            const std::set<std::string> &values);

} // namespace deploy::frontend
