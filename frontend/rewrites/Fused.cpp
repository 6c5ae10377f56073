// Rewrites of the ops into which ONNX Runtime's optimiser joins a product or a look-up with its
// neighbours.

#include "frontend/rewrites/Writer.h"
#include "support/Text.h"

namespace deploy::frontend {

using Name = Writer::Name;

/// `parameters` are the activation's alpha and beta, or the bounds of a Clip.
static Name activate(Writer &w, const Name &value,
                     llvm::ArrayRef<std::optional<float>> parameters) {
  const onnx::AttributeProto *attribute = findAttribute(w.node.proto, "activation");
  std::string op = attribute ? attribute->s() : "";
  if (op.empty())
    return value;
  if (op == "Clip" && parameters.size() == 2 && parameters[0] && parameters[1]) {
    DataType type = w.source(0).elementType();
    return w.add("Min", {w.add("Max", {value, w.number(*parameters[0], type)}),
                         w.number(*parameters[1], type)});
  }
  if (!llvm::is_contained({"Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish",
                           "LeakyRelu", "Elu", "ThresholdedRelu", "HardSigmoid"},
                          op))
    w.refuse("the activation " + quote(op));
  Name result = w.add(op, {value});
  size_t count =
      op == "HardSigmoid" ? 2 : llvm::is_contained({"LeakyRelu", "Elu", "ThresholdedRelu"}, op);
  for (auto [name, parameter] :
       llvm::zip(std::array{"alpha", "beta"}, parameters.take_front(count)))
    if (parameter)
      setReal(w.last(), name, *parameter);
  return result;
}

static void rewriteFusedConv(Writer &w) {
  Name sums = w.add("Conv", {w.input(0), w.input(1), w.inputOrNone(2)});
  w.copyAttributes({"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
  std::vector<std::optional<float>> parameters;
  if (const onnx::AttributeProto *given = findAttribute(w.node.proto, "activation_params"))
    llvm::append_range(parameters, given->floats());
  w.setOutput(0, activate(w, w.plus(sums, 3), parameters));
}

static void rewriteFusedGemm(Writer &w) {
  Name sums = w.add("Gemm", {w.input(0), w.input(1),
                             w.has(2) ? w.input(2) : w.number(0, w.source(0).elementType())});
  w.copyAttributes({"alpha", "beta", "transA", "transB"});
  auto parameter = [&](const char *name) {
    return findAttribute(w.node.proto, name) ? std::optional(w.real(name)) : std::nullopt;
  };
  w.setOutput(0, activate(w, sums, {parameter("activation_alpha"), parameter("activation_beta")}));
}

static void rewriteFusedMatMul(Writer &w) {
  auto operand = [&](int index, const std::string &side) {
    auto order = llvm::to_vector(llvm::seq(std::ssize(w.shape(index))));
    if (order.size() < 2)
      return w.input(index);
    if (w.integer("transBatch" + side))
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (w.integer("trans" + side))
      std::swap(order.back(), order.end()[-2]);
    return w.transpose(w.input(index), order);
  };
  Name lhs = operand(0, "A"), product = w.add("MatMul", {lhs, operand(1, "B")});
  float alpha = w.real("alpha", 1);
  w.setOutput(0, alpha == 1 ? product
                            : w.add("Mul", {product, w.number(alpha, w.source(0).elementType())}));
}

static void rewriteEmbedding(Writer &w) {
  enum Input : uint8_t {
    kIds,
    kSegments,
    kWords,
    kPlaces,
    kKinds,
    kGamma,
    kBeta,
    kMask,
    kPositions
  };
  // The quantised op has a scale and a zero point for each constant, in place of the positions.
  const bool isQuantised = w.node.proto.op_type().starts_with('Q');
  constexpr int kToScale = 6, kToZero = 11;
  auto floatsOf = [&](Input constant, const Name &part) {
    return isQuantised ? w.add("DequantizeLinear",
                               {part, w.input(constant + kToScale), w.input(constant + kToZero)})
                       : part;
  };
  auto lookUp = [&](Input table, Input indices) {
    return floatsOf(table, w.add("Gather", {w.input(table), w.input(indices)}));
  };
  Shape shape = w.shape(kIds, 2);
  Name sum = lookUp(kWords, kIds);
  sum = w.add("Add", {sum, !isQuantised && w.has(kPositions)
                               ? lookUp(kPlaces, kPositions)
                               : floatsOf(kPlaces, w.slice(w.input(kPlaces), 0, 0, shape[1]))});
  if (w.has(kSegments))
    sum = w.add("Add", {sum, lookUp(kKinds, kSegments)});
  Name gamma = floatsOf(kGamma, w.input(kGamma)), beta = floatsOf(kBeta, w.input(kBeta));
  Name result = w.add("LayerNormalization", {sum, gamma, beta});
  setReal(w.last(), "epsilon", w.real("epsilon", 1e-12F));
  w.setOutput(0, result);
  w.setOutput(2, sum);

  // The number of tokens that each row of the mask keeps.
  Name lengths = w.integers({shape[0]}, Shape(shape[0], 0));
  if (w.has(kMask)) {
    Name kept = w.add("Equal", {w.cast(w.input(kMask), onnx::TensorProto::INT32),
                                w.number(1, onnx::TensorProto::INT32)});
    kept = w.cast(kept, onnx::TensorProto::INT32);
    lengths = w.addAlong("ReduceSum", kept, 1);
    setInteger(w.last(), "keepdims", 0);
  }
  w.setOutput(1, w.cast(lengths, onnx::TensorProto::INT32));
}

RewriteTable fusedRewrites() {
  return {{"com.microsoft.FusedConv", rewriteFusedConv},
          {"com.microsoft.FusedGemm", rewriteFusedGemm},
          {"com.microsoft.FusedMatMul", rewriteFusedMatMul},
          {"com.microsoft.TransposeMatMul", rewriteFusedMatMul},
          {"com.microsoft.EmbedLayerNormalization", rewriteEmbedding},
          {"com.microsoft.QEmbedLayerNormalization", rewriteEmbedding}};
}

} // namespace deploy::frontend
