// Rewrites of the ops that ONNX Runtime's quantisers write, and its optimiser makes of theirs.

#include "frontend/rewrites/Writer.h"

namespace deploy::frontend {

using Name = Writer::Name;
using onnx::TensorProto;

//===----------------------------------------------------------------------===//
// With scales that are known
//===----------------------------------------------------------------------===//

/// The scale and the zero point follow the input.
static Name dequantize(Writer &w, int index) {
  return w.add("DequantizeLinear", {w.input(index), w.input(index + 1), w.inputOrNone(index + 2)});
}

/// Gives the node's result the type of the input `like`.
static void quantizeResult(Writer &w, const Name &value, int scale, int like = 0) {
  Name zeroPoint =
      w.has(scale + 1) ? w.input(scale + 1) : w.number(0, w.source(like).elementType());
  w.setOutput(0, w.add("QuantizeLinear", {value, w.input(scale), zeroPoint}));
}

static void rewriteLeakyRelu(Writer &w) {
  Name result = w.add("LeakyRelu", {dequantize(w, 0)});
  w.copyAttributes({"alpha"});
  quantizeResult(w, result, 3);
}

static void rewriteConcat(Writer &w) {
  std::vector<Name> parts;
  for (int index = 2; index < w.node.proto.input_size(); index += 3)
    parts.push_back(dequantize(w, index));
  quantizeResult(w, w.add("Concat", parts, "axis", w.integer("axis")), 0, 2);
}

static void rewriteWhere(Writer &w) {
  quantizeResult(w, w.add("Where", {w.input(0), dequantize(w, 1), dequantize(w, 4)}), 7, 1);
}

/// Applies a pool of the standard, with the node's attributes.
static Name pool(Writer &w, const char *op, Name image, bool hasChannelsLast) {
  auto order = llvm::to_vector(llvm::seq(std::ssize(w.shape(0, {3, 4, 5}))));
  auto back = order;
  if (hasChannelsLast) {
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    std::rotate(back.begin() + 1, back.begin() + 2, back.end());
  }
  image = w.add(op, {w.transpose(image, order)});
  w.copyAttributes({"auto_pad", "ceil_mode", "count_include_pad", "dilations", "kernel_shape",
                    "pads", "strides"});
  return w.transpose(image, back);
}

/// A mean of integers often lies halfway between two. So that it falls to the even one, as in ONNX
/// Runtime, the integers are averaged before they are scaled.
static void rewriteAveragePool(Writer &w) {
  Name one = w.number(1, TensorProto::FLOAT);
  Name steps = w.add("DequantizeLinear", {w.input(0), one, w.inputOrNone(2)});
  Name means = w.add("Mul", {pool(w, "AveragePool", steps, w.integer("channels_last") != 0),
                             w.add("Div", {w.input(1), w.input(3)})});
  if (w.has(4))
    means = w.add("Add", {means, w.cast(w.input(4), TensorProto::FLOAT)});
  w.setOutput(0, w.add("QuantizeLinear", {means, one, w.number(0, w.source(0).elementType())}));
}

static void rewriteMaxPool(Writer &w) { w.setOutput(0, pool(w, "MaxPool", w.input(0), true)); }

/// It says itself which opset's softmax it is.
static void rewriteSoftmax(Writer &w) {
  constexpr int64_t kFirstAlongOneAxis = 13;
  Shape shape = w.shape(0);
  int64_t rank = std::ssize(shape), axis = w.integer("axis", -1);
  if (axis < -rank || axis >= rank)
    w.invalid(std::format("its axis is {}", axis));
  axis += axis < 0 ? rank : 0;
  Shape rows = {1, 1, 1};
  for (auto [index, size] : llvm::enumerate(shape))
    rows[int64_t(index) < axis                                               ? 0
         : int64_t(index) == axis || w.integer("opset") < kFirstAlongOneAxis ? 1
                                                                             : 2] *= size;
  Name shares =
      w.add("Softmax", {w.transpose(w.reshape(dequantize(w, 0), rows), {0, 2, 1})}, "axis", 2);
  quantizeResult(w, w.reshape(w.transpose(shares, {0, 2, 1}), shape), 3);
}

//===----------------------------------------------------------------------===//
// With scales that are computed
//===----------------------------------------------------------------------===//

Name multiplyQuantized(Writer &w, const QuantizedOperand &lhs, const QuantizedOperand &rhs,
                       DataType type) {
  Name sums = w.add("MatMulInteger", {lhs.data, rhs.data, lhs.zeroPoint, rhs.zeroPoint});
  return w.add("Mul", {w.cast(sums, type), w.add("Mul", {lhs.scale, rhs.scale})});
}

static void rewriteIntegerToFloat(Writer &w) {
  w.setOutput(0, w.plus(multiplyQuantized(w, {w.input(0), w.input(2), w.inputOrNone(4)},
                                          {w.input(1), w.input(3), w.inputOrNone(5)},
                                          w.source(2).elementType()),
                        6));
}

static void rewriteDynamicMatMul(Writer &w) {
  QuantizedOperand lhs = {w.add("DynamicQuantizeLinear", {w.input(0)}), w.addOutput(),
                          w.addOutput()};
  w.setOutput(0, w.plus(multiplyQuantized(w, lhs, {w.input(1), w.input(2), w.inputOrNone(3)},
                                          TensorProto::FLOAT),
                        4));
}

/// The input and the state stay floats, where ONNX Runtime rounds them to bytes in each step.
static void rewriteDynamicLstm(Writer &w) {
  constexpr int kFirstScale = 8;
  std::vector<Name> inputs;
  for (int index : llvm::seq(kFirstScale))
    inputs.push_back(w.inputOrNone(index));
  for (int index : {1, 2}) {
    int scale = kFirstScale + 2 * (index - 1);
    Shape columns = {w.shape(index, 3).front(), 1, -1};
    Name steps = w.add("Sub", {w.cast(w.input(index), TensorProto::FLOAT),
                               w.reshape(w.cast(w.input(scale + 1), TensorProto::FLOAT), columns)});
    inputs[index] =
        w.transpose(w.add("Mul", {steps, w.reshape(w.input(scale), columns)}), {0, 2, 1});
  }
  std::array results = {w.add("LSTM", inputs), w.addOutput(), w.addOutput()};
  w.copyAttributes({"activation_alpha", "activation_beta", "activations", "clip", "direction",
                    "hidden_size", "input_forget"});
  for (auto [index, result] : llvm::enumerate(results))
    w.setOutput(int(index), result);
}

RewriteTable quantizedRewrites() {
  return {{"com.microsoft.QLinearLeakyRelu", rewriteLeakyRelu},
          {"com.microsoft.QLinearConcat", rewriteConcat},
          {"com.microsoft.QLinearWhere", rewriteWhere},
          {"com.microsoft.QLinearAveragePool", rewriteAveragePool},
          {"com.microsoft.QLinearSoftmax", rewriteSoftmax},
          {"com.microsoft.NhwcMaxPool", rewriteMaxPool},
          {"com.microsoft.MatMulIntegerToFloat", rewriteIntegerToFloat},
          {"com.microsoft.DynamicQuantizeMatMul", rewriteDynamicMatMul},
          {"com.microsoft.DynamicQuantizeLSTM", rewriteDynamicLstm}};
}

} // namespace deploy::frontend
