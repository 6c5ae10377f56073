// How much arithmetic a node is, wherever it runs.

#include "frontend/Effort.h"

namespace deploy::frontend {

static bool isNamedAfter(const onnx::NodeProto &node,
                         std::initializer_list<llvm::StringRef> kinds) {
  return llvm::any_of(
      kinds, [&](llvm::StringRef kind) { return llvm::StringRef(node.op_type()).contains(kind); });
}

static bool isRecurrent(const onnx::NodeProto &node) {
  return isNamedAfter(node, {"LSTM", "GRU", "RNN"});
}

bool isHeavy(const onnx::NodeProto &node) {
  return isRecurrent(node) ||
         isNamedAfter(node, {"MatMul", "Gemm", "Conv", "Attention", "Einsum", "MoE"}) ||
         llvm::any_of(subgraphsOf(node), [](const onnx::GraphProto *graph) {
           return llvm::any_of(graph->node(),
                               [](const onnx::NodeProto &inner) { return isHeavy(inner); });
         });
}

bool isHeavy(const Node &node) {
  return node.work == Work::Products ||
         (!node.cpuReason.empty() && !node.isLeftToCpu && isHeavy(node.proto));
}

static double elementsOf(llvm::ArrayRef<int64_t> shape) {
  return std::reduce(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
}

/// Each element of the first input or of the result meets a row of the largest other input.
static double guessMultiplyAdds(const Node &node, double results) {
  Shape first = node.inputs.front()->shape().value(), weights;
  for (const GraphValue *input : llvm::drop_begin(node.inputs))
    if (input && input->shape() && elementsOf(*input->shape()) > elementsOf(weights))
      weights = *input->shape();
  if (isRecurrent(node.proto))
    return 2 * elementsOf(llvm::ArrayRef(first).take_front(2)) * elementsOf(weights);
  if (isNamedAfter(node.proto, {"Conv"}) && !weights.empty())
    return results * elementsOf(llvm::ArrayRef(weights).drop_front());
  return results * elementsOf(llvm::ArrayRef(first).take_back());
}

std::optional<double> operationsOf(const Node &node) {
  double counted = node.multiplyAdds + node.elementSteps;
  for (const Node *part : node.body)
    counted += operationsOf(*part).value_or(0);
  // The NPU multiplies to look rows up, but that is no arithmetic of the model's.
  if (node.op().starts_with("Gather"))
    return 0;
  if (node.cpuReason.empty() || counted > 0)
    return node.work == Work::Movement ? 0 : counted;

  const GraphValue *input = node.inputs.empty() ? nullptr : node.inputs.front();
  const auto result = llvm::find_if(node.outputs, [](const GraphValue *output) { return output; });
  if (result == node.outputs.end() || !(*result)->shape() || (input && !input->shape()))
    return std::nullopt;
  double results = elementsOf(*(*result)->shape());
  if (!isHeavy(node) || !input)
    return results;
  return subgraphsOf(node.proto).empty() ? std::optional(guessMultiplyAdds(node, results))
                                         : std::nullopt;
}

} // namespace deploy::frontend
