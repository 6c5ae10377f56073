// Hands nodes to ONNX Runtime: to fold them, to learn their types, or as a segment of a bundle.
#pragma once

#include "frontend/Graph.h"

namespace deploy::frontend {

/// The newest version of ONNX's operator set that ONNX Runtime takes.
constexpr int64_t kNewestRuntimeOpset = 25;

/// The outputs of a node whose inputs are all constant, each in its place; or nothing if ONNX
/// Runtime cannot compute them.
std::optional<std::vector<Tensor>> evaluateOnCpu(const Node &node, const Model &model);

/// Sets the types of the outputs of a node that only ONNX Runtime knows. Throws InputError if it
/// does not know the node either.
void inferTypesOnCpu(Node &node, const Model &model);

/// The large constants of all CPU segments, in one file that holds each once.
class ExternalData {
public:
  static constexpr const char *kFileName = "cpu-weights.bin";

  /// An initializer that refers to the file.
  onnx::TensorProto add(const Tensor &tensor, const std::string &name);
  std::vector<uint8_t> takeContents() { return std::move(contents); }

private:
  std::vector<uint8_t> contents;
  std::multimap<size_t, size_t> offsetsBySize;
};

struct CpuModel {
  std::string serialized;
  bool usesExternalData = false;
};

/// A model that computes `outputs` from `inputs`. Throws InputError if ONNX Runtime refuses it.
CpuModel buildCpuModel(llvm::ArrayRef<const Node *> nodes,
                       llvm::ArrayRef<const GraphValue *> inputs,
                       llvm::ArrayRef<const GraphValue *> outputs, const Model &model,
                       ExternalData &data);

} // namespace deploy::frontend
