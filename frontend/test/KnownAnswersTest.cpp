// Small graphs with the traits of other compilers' public bug reports, and their right answers.

#include "frontend/test/Harness.h"

#include <gtest/gtest.h>

#include <cfloat>

namespace deploy::frontend::test {
namespace {

Tensor counting(const Shape &shape, float first, float step = 1) {
  std::vector<float> values;
  for (int64_t index : llvm::seq(Tensor{.shape = shape}.size()))
    values.push_back(first + step * static_cast<float>(index));
  return floats(shape, values);
}

void expectAnswer(int opset, const std::string &graph, const Tensor &x, const Tensor &y) {
  SCOPED_TRACE(graph);
  expectClose(evaluateInNn(parseGraph(opset, graph), {{"x", x}}).outputs.at("y"), y, 1e-3);
}

TEST(KnownAnswers, SamePaddingPutsTheOddElementOnTheNamedSide) {
  auto graph = [](const std::string &mode) {
    return R"((float[1,1,4,4] x) => (float y) <float[1,1,3,3] w = {1,1,1,1,1,1,1,1,1}> {
      y = Conv <strides = [2,2], auto_pad = ")" +
           mode + R"("> (x, w) })";
  };
  Tensor x = counting({1, 1, 4, 4}, 0);
  expectAnswer(13, graph("SAME_LOWER"), x, floats({1, 1, 2, 2}, {10, 24, 51, 90}));
  expectAnswer(13, graph("SAME_UPPER"), x, floats({1, 1, 2, 2}, {45, 39, 66, 50}));
}

TEST(KnownAnswers, AnAverageCountsPaddingButNotWhatCeilModeAdds) {
  for (int opset : {18, 19})
    expectAnswer(opset, R"((float[1,1,4,4] x) => (float y) {
        y = AveragePool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1], ceil_mode = 1,
                         count_include_pad = 1> (x) })",
                 counting({1, 1, 4, 4}, 1),
                 floats({1, 1, 3, 3}, {1.556, 3.333, 2, 6.333, 11, 6, 4.5, 7.5, 4}));
}

TEST(KnownAnswers, NoWindowStartsInThePadding) {
  for (int opset : {12, 22})
    expectAnswer(opset, R"((float[1,1,5,5] x) => (float y) {
        y = MaxPool <kernel_shape = [3,3], strides = [3,3], pads = [1,1,1,1], ceil_mode = 1> (x) })",
                 counting({1, 1, 5, 5}, -1, -1), floats({1, 1, 2, 2}, {-1, -3, -11, -13}));
}

TEST(KnownAnswers, SoftmaxFlattensBeforeOpset13) {
  const char *graph = "(float[2,3,4] x) => (float y) { y = Softmax(x) }";
  expectAnswer(11, graph, counting({2, 3, 4}, 0, 0), counting({2, 3, 4}, 1.0F / 12, 0));
  expectAnswer(13, graph, counting({2, 3, 4}, 0, 0), counting({2, 3, 4}, 1.0F / 4, 0));
}

TEST(KnownAnswers, AWhollyMaskedRowGivesEqualShares) {
  for (float mask : {-FLT_MAX, -INFINITY})
    expectAnswer(13, "(float[4] x) => (float y) { y = Softmax(x) }", counting({4}, mask, 0),
                 counting({4}, 0.25, 0));
}

TEST(KnownAnswers, OperandsAfterAnOmittedOneKeepTheirPlaces) {
  expectAnswer(13, "(float[2] x) => (float y) <float high = {6}> { y = Clip(x, , high) }",
               floats({2}, {-9, 9}), floats({2}, {-9, 6}));
  for (const std::string roi : {"", "roi"})
    expectAnswer(13,
                 "(float[1,2] x) => (float y) <float[0] roi = {}, float[2] scales = {1, 2}> { y = "
                 "Resize(x, " +
                     roi + ", scales) }",
                 floats({1, 2}, {1, 2}), floats({1, 4}, {1, 1, 2, 2}));
}

TEST(KnownAnswers, AnInitializerThatIsAnInputIsAConstant) {
  expectAnswer(9, "(float[2] x, float[2] b = {10, 20}) => (float y) { y = Add(x, b) }",
               floats({2}, {1, 2}), floats({2}, {11, 22}));
}

TEST(KnownAnswers, SimilarNamesStayDistinct) {
  expectAnswer(13, R"((float[1] x) => (float y) {
      "a.b" = Neg(x)  a_b = Add(x, x)  "1234" = Mul("a.b", a_b)  "gpu_0/out:0" = Add("1234", a_b)
      y = Sub("gpu_0/out:0", "a.b") })",
               floats({1}, {3}), floats({1}, {-9}));
}

TEST(KnownAnswers, QuantisationRoundsToEvenAndSaturates) {
  expectAnswer(13, R"((float[4] x) => (float y) <float scale = {0.5}, uint8 zero = {128}> {
      q = QuantizeLinear(x, scale, zero)  y = DequantizeLinear(q, scale, zero) })",
               floats({4}, {1.25, 1.75, -1.25, 100}), floats({4}, {1, 2, -1, 63.5}));
}

} // namespace
} // namespace deploy::frontend::test
