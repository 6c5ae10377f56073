// Runs models through the importer and the nn evaluator, which stands in for the device.
#pragma once

#include "frontend/Import.h"

namespace deploy::frontend::test {

using Tensors = std::map<std::string, Tensor>;

/// A model from a graph in ONNX's text form.
onnx::ModelProto parseGraph(int opset, const std::string &graph);

Tensor floats(Shape shape, const std::vector<float> &values);

struct Outcome {
  Tensors outputs; ///< Floats of every width are float.
  std::string ir;  ///< The simplified module, before it is decomposed.
};

/// Throws InputError unless the whole model goes to the NPU. It has no outputs if all is folded.
Outcome evaluateInNn(const Model &model, const Tensors &inputs);
Outcome evaluateInNn(const onnx::ModelProto &model, const Tensors &inputs);

/// Floats may differ by `tolerance` times one more than their magnitude.
void expectClose(const Tensor &actual, const Tensor &expected, double tolerance = 1e-4);

} // namespace deploy::frontend::test
