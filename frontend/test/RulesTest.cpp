// Compares the op rules and the recognisers with ONNX Runtime, on seeded random attributes.

#include "frontend/Protos.h"
#include "frontend/test/Harness.h"
#include "runtime/OnnxSession.h"
#include "support/Error.h"
#include "support/File.h"
#include "support/onnx/ExactProducts.h"

#include "llvm/ADT/StringExtras.h"

#include <gmock/gmock.h>

#include <random>

namespace deploy::frontend::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr int kCases = 60;

class Rules : public testing::Test {
protected:
  int between(int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); }

  std::string oneOf(std::initializer_list<const char *> choices) {
    return std::data(choices)[random() % choices.size()];
  }

  /// `count` numbers with commas between.
  std::string list(int count, int low, int high) {
    std::string text = std::to_string(between(low, high));
    while (--count > 0)
      text += "," + std::to_string(between(low, high));
    return text;
  }

  /// Multiples of 1/8, or any bytes, so that sums of products are exact.
  Tensor randomTensor(const onnx::TypeProto &type) {
    Tensor tensor{type.tensor_type().elem_type(), staticShapeOf(type).value()};
    std::vector<float> values;
    std::string bytes;
    for (int64_t left = tensor.size(); left > 0; --left) {
      values.push_back(static_cast<float>(between(-16, 16)) / 8);
      bytes.push_back(static_cast<char>(random()));
    }
    return isFloat(tensor.type) ? floats(tensor.shape, values)
                                : Tensor::fromBytes(tensor.type, tensor.shape, bytes);
  }

  /// Compares the output `y`, and returns the IR. Inputs whose names start with w become weights.
  std::string compare(int opset, const std::string &graph) {
    SCOPED_TRACE(graph);
    onnx::ModelProto model = parseGraph(opset, graph);
    model.mutable_graph()->mutable_output(0)->clear_type();
    Tensors inputs;
    runtime::TensorMap feeds;
    for (const onnx::ValueInfoProto &input : model.graph().input()) {
      Tensor tensor = inputs[input.name()] = randomTensor(input.type());
      feeds[input.name()] = {bundle::ElementType(tensor.type), tensor.shape,
                             std::as_bytes(std::span(tensor.bytes))};
      if (input.name().starts_with("w"))
        *model.mutable_graph()->add_initializer() = tensor.toProto(input.name());
    }
    onnx::ModelProto reference = model;
    makeProductsExact(reference);
    runtime::Tensor y =
        runtime::OnnxSession(asBytes(reference.SerializeAsString()), {.optimize = false})
            .run(feeds)
            .at("y");
    Outcome outcome = evaluateInNn(model, inputs);
    expectClose(outcome.outputs.at("y"),
                {static_cast<DataType>(y.type()),
                 y.shape(),
                 {reinterpret_cast<const char *>(y.bytes().data()), y.bytes().size()}});
    return outcome.ir;
  }

  std::mt19937 random{1};
};

TEST_F(Rules, Conv) {
  for (int i = 0; i < kCases; ++i) {
    int rank = between(1, 2);
    int groups = between(1, 3);
    std::string padding =
        i % 3 == 0
            ? std::format("auto_pad = \"{}\"", oneOf({"VALID", "SAME_UPPER", "SAME_LOWER"}))
            : std::format("pads = [{}], dilations = [{}]", list(2 * rank, 0, 3), list(rank, 1, 2));
    compare(13, std::format("(float[2,{},{}] x, float[{},2,{}] w, float[{}] wb) => (float y) "
                            "{{ y = Conv <group = {}, strides = [{}], {}> (x, w, wb) }}",
                            2 * groups, list(rank, 5, 9), 3 * groups, list(rank, 1, 3), 3 * groups,
                            groups, list(rank, 1, 3), padding));
  }
}

TEST_F(Rules, ConvTranspose) {
  for (int i = 0; i < kCases; ++i) {
    int rank = between(1, 2);
    int groups = between(1, 2);
    std::string shaping = i % 2 == 0 ? std::format("strides = [{}], output_padding = [{}]",
                                                   list(rank, 2, 3), list(rank, 0, 1))
                                     : std::format("strides = [{}], dilations = [{}]",
                                                   list(rank, 1, 3), list(rank, 1, 3));
    compare(13, std::format("(float[2,{},{}] x, float[{},3,{}] w, float[{}] wb) => (float y) "
                            "{{ y = ConvTranspose <group = {}, pads = [{}], {}> (x, w, wb) }}",
                            2 * groups, list(rank, 5, 6), 2 * groups, list(rank, 1, 4), 3 * groups,
                            groups, list(2 * rank, 0, 2), shaping));
  }
}

TEST_F(Rules, Pools) {
  for (int i = 0; i < kCases; ++i) {
    int rank = between(1, 2);
    std::string op = oneOf({"MaxPool <", "AveragePool <", "AveragePool <count_include_pad = 1, "});
    std::string pads = list(2 * rank, 0, 1);
    // ONNX Runtime counts the padding of one side in place of another's.
    if (op.find("count") != std::string::npos)
      std::ranges::replace_if(pads, llvm::isDigit, pads.front() == '0' ? '0' : '1');
    compare(19, std::format(
                    "(float[1,2,{}] x) => (float y) {{ y = {} kernel_shape = [{}], strides = [{}], "
                    "dilations = [{}], pads = [{}], ceil_mode = {}> (x) }}",
                    list(rank, 5, 9), op, list(rank, 2, 3), list(rank, 1, 3), list(rank, 1, 2),
                    pads, between(0, 1)));
  }
}

TEST_F(Rules, Resize) {
  for (int i = 0; i < 2 * kCases; ++i)
    compare(18,
            std::format(R"((float[1,2,{}] x) => (float y) <int64[4] sizes = {{1,2,{}}}> {{
        y = Resize <mode = "{}", coordinate_transformation_mode = "{}", nearest_mode = "{}"> (x, , , sizes) }})",
                        list(2, 2, 40), list(2, 1, 90), oneOf({"nearest", "linear", "cubic"}),
                        oneOf({"half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"}),
                        oneOf({"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"})));
}

TEST_F(Rules, PadAndSlice) {
  for (int i = 0; i < kCases; ++i) {
    compare(
        19,
        std::format(
            R"((float[6,7] x) => (float y) <int64[4] pads = {{{}}}> {{ y = Pad <mode = "{}"> (x, pads) }})",
            list(4, -1, 3), oneOf({"constant", "edge", "reflect"})));
    compare(
        13,
        std::format(
            "(float[9,9] x) => (float y) <int64[2] starts = {{{},{}}}, int64[2] ends = {{{},{}}}, "
            "int64[2] steps = {{{},{}}}> {{ y = Slice(x, starts, ends, , steps) }}",
            between(0, 3), between(5, 12), between(4, 12), between(-12, -6), between(1, 3),
            between(-3, -1)));
  }
}

TEST_F(Rules, AnOuterProductIsElementwise) {
  EXPECT_THAT(compare(13, "(float[2,1,3,1] x, float[4,1,5] z) => (float y) { y = MatMul(x, z) }"),
              Not(HasSubstr("nn.matmul")));
}

TEST_F(Rules, AnEmptyPartOfAQuantisedTensorIsDropped) {
  compare(13, R"((int8[4] x) => (float y) <float s = {0.5}, int64[2] sizes = {0, 4}> {
      xf = DequantizeLinear(x, s)  none, y = Split(xf, sizes) })");
}

TEST_F(Rules, DequantisedConvolutionsMultiplyIntegers) {
  for (int i = 0; i < kCases; ++i) {
    std::string input = oneOf({"int8", "uint8"});
    std::string weights = oneOf({"int8", "uint8"});
    int groups = between(1, 2);
    std::string ir = compare(13, std::format(R"(({0}[1,{2},5,5] x, {1}[4,3,3,3] w) => (float y)
        <float xs = {{0.03125}}, {0} xz = {{{3}}}, float[4] ws = {{0.5, 0.25, 1, 2}}, {1}[4] wz = {{{4}}}> {{
          xf = DequantizeLinear(x, xs, xz)
          wf = DequantizeLinear <axis = 0> (w, ws, wz)
          y = Conv <group = {5}, pads = [{6}]> (xf, wf) }})",
                                             input, weights, 3 * groups, between(0, 2) * 60,
                                             list(4, 0, i % 2 * 100), groups, list(4, 0, 1)));
    EXPECT_THAT(ir, HasSubstr("i8>) -> tensor<1x4x"));
  }
}

TEST_F(Rules, DequantisedMatrixProductsMultiplyIntegers) {
  for (int i = 0; i < kCases; ++i) {
    std::string ir =
        compare(13, std::format(R"(({0}[5,4] x, {1}[4,4] w) => (float y)
        <float xs = {{0.03125}}, {0} xz = {{{2}}}, float[4] ws = {{0.5, 0.25, 1, 2}}, {1}[4] wz = {{{3}}}> {{
          xf = DequantizeLinear(x, xs, xz)
          wf = DequantizeLinear <axis = {4}> (w, ws, wz)
          y = Gemm <transB = {5}> (xf, wf) }})",
                                oneOf({"int8", "uint8"}), oneOf({"int8", "uint8"}),
                                between(0, 2) * 60, list(4, 0, i % 3 * 50), i % 2, i / 2 % 2));
    // Scales along the summed axis cannot leave the sum.
    EXPECT_EQ(ir.find("4x4xf32") == std::string::npos, i % 2 != i / 2 % 2);
  }
}

TEST_F(Rules, PoolingBetweenEqualQuantisersStaysInIntegers) {
  std::string ir = compare(13, R"((uint8[1,2,5,5] x) => (uint8 y) <float s = {0.1}, uint8 z = {7}> {
      xf = DequantizeLinear(x, s, z)
      pooled = MaxPool <kernel_shape = [2,2], pads = [1,1,1,1]> (xf)
      flat = Flatten(pooled)
      y = QuantizeLinear(flat, s, z) })");
  EXPECT_THAT(ir, Not(HasSubstr("f32")));
}

TEST_F(Rules, OnnxRuntimesOwnOps) {
  const std::string inputs =
      "(float[2,3,8] x, float[2,3,8] r, float[8] w, float[8] wb) => (float y)";
  for (const char *node :
       {"com.microsoft.Gelu(x)", "com.microsoft.BiasGelu(x, w)", "com.microsoft.FastGelu(x, w)",
        "com.microsoft.QuickGelu(x)", "com.microsoft.SkipLayerNormalization(x, r, w, wb)",
        "SimplifiedLayerNormalization(x, w)"})
    compare(13, std::format("{} {{ y = {} }}", inputs, node));
  const std::string quantised =
      "(uint8[4,4] a, uint8[4,4] b, uint8[1,2,3,3] c, int8[4,4] w) => (uint8 y) "
      "<float s = {0.0137}, float t = {0.0731}, uint8 z = {99}, int8 wz = {0}, int32[4] bias = "
      "{-900, 5, 70, 800}>";
  for (const char *node :
       {"QLinearAdd(a, s, z, b, s, z, t, z)", "QLinearMul(a, s, z, b, s, z, t, z)",
        "QLinearSigmoid(a, t, z, s, z)", "QLinearGlobalAveragePool(c, s, z, t, z)",
        "QGemm <transB = 1> (a, s, z, w, s, wz, bias, t, z)"})
    compare(13, std::format("{} {{ y = com.microsoft.{} }}", quantised, node));
}

constexpr const char *kNumbers =
    "<float half = {0.5}, float one = {1}, float two = {2}, float three = {3}, float eps = {0.01}, "
    "float root = {1.4142135}, float cubic = {0.044715}, float slope = {0.7978846}>";

TEST_F(Rules, LayerNormIsRecognisedOnlyOverTrailingAxes) {
  auto graph = [](const char *axes) {
    return std::format(R"((float[3,4,5] x) => (float y) {0} {{
        mean = ReduceMean <axes = [{1}]> (x)  d = Sub(x, mean)  square = Pow(d, two)
        variance = ReduceMean <axes = [{1}]> (square)  v = Add(variance, eps)  s = Sqrt(v)  y = Div(d, s) }})",
                       kNumbers, axes);
  };
  EXPECT_THAT(compare(13, graph("-1")), HasSubstr("nn.layer_norm"));
  EXPECT_THAT(compare(13, graph("1, 2")), HasSubstr("nn.layer_norm"));
  EXPECT_THAT(compare(13, graph("1")), Not(HasSubstr("nn.layer_norm")));
}

TEST_F(Rules, GeluIsRecognisedInAnyOrder) {
  const char *exact = "a = Div(x, root)  e = Erf(a)  gate = Add(e, one)";
  const char *byTanh = "c = Pow(x, three)  m = Mul(cubic, c)  s = Add(x, m)  a = Mul(slope, s)  t "
                       "= Tanh(a)  gate = Add(one, t)";
  for (const char *gate : {exact, byTanh})
    for (const char *product :
         {"p = Mul(x, gate)  y = Mul(p, half)", "p = Mul(x, half)  y = Mul(p, gate)",
          "p = Mul(half, gate)  y = Mul(x, p)"}) {
      std::string ir = compare(
          13, std::format("(float[9] x) => (float y) {} {{ {} {} }}", kNumbers, gate, product));
      EXPECT_EQ(llvm::StringRef(ir).count("nn.map"), 1) << ir;
    }
  compare(
      13,
      std::format(
          "(float[9] x, float[9] z) => (float y) {} {{ {} p = Mul(z, gate)  y = Mul(p, half) }}",
          kNumbers, exact));
}

TEST_F(Rules, AttentionIsRecognisedWhereverItsScaleLies) {
  for (const char *scores :
       {"p = MatMul(q, k)  s = Div(p, three)  z = Add(s, mask)",
        "a = Mul(q, half)  b = Mul(k, half)  s = MatMul(a, b)  z = Add(mask, s)",
        "z = MatMul(q, k)"})
    for (const char *softmax :
         {"shares = Softmax(z)", "top = ReduceMax <axes = [-1]> (z)  d = Sub(z, top)  e = Exp(d)  "
                                 "sum = ReduceSum <axes = [-1]> (e)  shares = Div(e, sum)"})
      EXPECT_THAT(compare(11, std::format("(float[3,4] q, float[4,5] k, float[5,6] v, float[1,5] "
                                          "mask) => (float y) {} {{ {} {} y = MatMul(shares, v) }}",
                                          kNumbers, scores, softmax)),
                  HasSubstr("nn.attention"));
}

} // namespace
} // namespace deploy::frontend::test
