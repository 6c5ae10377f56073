// Fixes the shapes of a model's inputs, and the values of those that decide other shapes.
#pragma once

#include "frontend/Model.h"
#include "frontend/Options.h"

#include <set>

namespace deploy::frontend {

/// One set of shapes that the model is compiled for.
struct InputShapes {
  std::map<std::string, int64_t> dims;
  std::map<std::string, Shape> byInput;
};

/// One entry for each combination of `options.dims`. Throws InputError, which names the flag to
/// add or to change.
std::vector<InputShapes> resolveInputShapes(const Model &model, const ImportOptions &options);

/// Whether an input holds floats [batch, heads, length, size], of which the length is open.
bool mayBeCache(const onnx::ValueInfoProto &input);

/// Whether a graph takes tokens and a key-value cache that grows with them.
bool isGrowingDecoder(const onnx::GraphProto &graph);

/// The names that `dims` may have.
std::set<std::string> symbolsOf(const Model &model);

/// "batch=1, length=32"
std::string describeDims(const InputShapes &shapes);

/// The samples of those inputs whose values, and not only whose shapes, reach an operand that must
/// be constant, or choose a branch.
std::map<std::string, Tensor> findFrozen(const Model &model, const ImportOptions &options);

} // namespace deploy::frontend
