// Cuts out the part of a model that computes some of its values, to be run on made-up inputs.
#pragma once

#include "frontend/Model.h"

#include <set>

namespace deploy::frontend {

struct Part {
  static constexpr const char *kDataFile = "table.bin";

  onnx::ModelProto proto;
  /// The contents of that file. The first large table, such as an embedding, is lent by the whole
  /// model, and not copied.
  llvm::ArrayRef<char> data;
};

/// A model with the same inputs, whose outputs are those of `values` that nodes compute. Its random
/// nodes are seeded. Nothing if it has no outputs, is too large for one file, or could hang or
/// crash ONNX Runtime on some input.
std::optional<Part> extractPart(const Model &model, const std::set<std::string> &values);

} // namespace deploy::frontend
