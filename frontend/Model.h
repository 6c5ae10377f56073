// An ONNX model as loaded: checked, in order, and with its weights held apart.
#pragma once

#include "frontend/Tensor.h"

#include <filesystem>
#include <map>

namespace deploy::frontend {

/// The version of each operator set, by domain. ONNX's own domain is "".
using Opsets = std::map<std::string, int64_t>;

/// The newest version of the file format that ONNX Runtime takes.
constexpr int64_t kIrVersion = 13;

struct Model {
  /// Every node of the main graph has a name and follows those whose results it reads. The graph's
  /// inputs are those that a user feeds. No tensor refers to external data.
  onnx::ModelProto proto;
  /// The main graph's initializers, but for those of strings, which have become Constant nodes.
  std::map<std::string, Tensor> initializers;
  Opsets opsets;
};

/// Reads a model, in ONNX's text form if the file's extension is .onnxtxt. Throws InputError.
Model loadModel(const std::filesystem::path &path);

/// The same for a serialised model, whose external data lies in `folder`.
Model parseModel(std::string_view bytes, const std::filesystem::path &folder);

/// The same for a model whose large weights are apart already.
Model adoptModel(onnx::ModelProto proto, std::map<std::string, Tensor> initializers);

/// The model as a file would hold it. Throws InputError if it is too large for one.
onnx::ModelProto withWeights(const Model &model);

Opsets opsetsOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> &imports);

} // namespace deploy::frontend
