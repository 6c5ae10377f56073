// The check must fail what is wrong, and pass the noise of bf16 and bfp16.
#include "runtime/check/Compare.h"

#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>
#include <random>

namespace deploy::runtime {
namespace {

using testing::HasSubstr;

std::string failureOf(const std::vector<float> &actual, const std::vector<float> &expected,
                      const Tolerance &tolerance = {}) {
  return compare("t", Tensor::of({std::ssize(actual)}, actual),
                 Tensor::of({std::ssize(expected)}, expected), tolerance)
      .failure;
}

/// `value(row, column)` for each element.
Tensor matrix(int64_t rows, int64_t columns, auto value) {
  Tensor tensor(ElementType::Float32, {rows, columns});
  for (int64_t index = 0; index < rows * columns; ++index)
    tensor.values<float>()[index] = value(index / columns, index % columns);
  return tensor;
}

TEST(CompareTest, GivesTheThreeMeasures) {
  Comparison result = compare("t", Tensor::of({2}, std::vector{3.0F, 4.5F}),
                              Tensor::of({2}, std::vector{3.0, 4.0}));
  EXPECT_DOUBLE_EQ(result.relativeL2, 0.1);
  EXPECT_DOUBLE_EQ(result.largestError, 0.5);
  EXPECT_NEAR(result.cosine, 27 / (5 * std::hypot(3, 4.5)), 1e-12);
  EXPECT_FALSE(result.passed());
  EXPECT_EQ(failureOf({3, 4.5}, {3, 4}, {.relativeL2 = 0.11}), "");
}

TEST(CompareTest, NothingDegeneratePassesByAccident) {
  Tolerance loose = {.relativeL2 = 100};
  EXPECT_THAT(failureOf({1, NAN}, {1, 2}, loose), HasSubstr("nan"));
  EXPECT_THAT(failureOf({1, INFINITY}, {1, 2}, loose), HasSubstr("inf"));
  EXPECT_THAT(failureOf({1, 2}, {1, NAN}, loose), HasSubstr("nan"));
  EXPECT_THAT(failureOf({NAN}, {NAN}, loose), HasSubstr("proves nothing"));
  EXPECT_THAT(failureOf({0, 0}, {1e-20F, 0}, loose), HasSubstr("all zeros"));
  EXPECT_THAT(failureOf({1}, {1, 1}, loose), HasSubstr("shape"));
  EXPECT_NE(failureOf({1}, {0}, loose), "");
  EXPECT_FALSE(allPassed(compareOutputs(std::array{bundle::TensorInfo{"t"}}, {}, {{"t", {}}})));
}

TEST(CompareTest, SpecialValuesMustMatchAndHideNothing) {
  EXPECT_EQ(failureOf({-INFINITY, NAN, 1}, {-INFINITY, NAN, 1}), "");
  EXPECT_NE(failureOf({INFINITY, 1}, {-INFINITY, 1}), "");
  EXPECT_EQ(failureOf({-0x1.FEp127F, 1}, {-FLT_MAX, 1}), "");
  EXPECT_NE(failureOf({-FLT_MAX, 2}, {-FLT_MAX, 1}), "");
}

TEST(CompareTest, IntegersAreExact) {
  Tensor big = Tensor::of({2}, std::vector{INT64_MAX, int64_t{0}});
  Tensor near = Tensor::of({2}, std::vector{INT64_MAX - 1, int64_t{0}});
  EXPECT_TRUE(compare("t", big, big).passed());
  EXPECT_FALSE(compare("t", big, near).passed());
  EXPECT_TRUE(compare("t", big, near, {.integerMismatch = 0.5}).passed());
}

TEST(CompareTest, TheLargestErrorCanBeLimited) {
  EXPECT_EQ(failureOf({602, 300}, {600, 300}), "");
  EXPECT_EQ(failureOf({602, 300}, {600, 300}, {.largestError = 2}), "");
  EXPECT_THAT(failureOf({602, 300}, {600, 300}, {.largestError = 0.5}), HasSubstr("above 0.5"));
}

TEST(CompareTest, SeverityIsTheWorstErrorOverItsLimit) {
  auto severity = [](float actual, const Tolerance &tolerance) {
    return compare("t", Tensor::of({1}, std::vector{actual}), Tensor::of({1}, std::vector{100.0F}),
                   tolerance)
        .severity;
  };
  EXPECT_EQ(severity(100, {.relativeL2 = 0}), 0);
  EXPECT_DOUBLE_EQ(severity(101, {.relativeL2 = 0.02}), 0.5);
  EXPECT_DOUBLE_EQ(severity(101, {.relativeL2 = 0.02, .largestError = 0.25}), 4);
  EXPECT_EQ(severity(NAN, {}), INFINITY);
}

TEST(CompareTest, CountsBf16Steps) {
  EXPECT_EQ(failureOf({258, -0.0F}, {256, 0}, {.bf16Ulps = 1}), "");
  EXPECT_THAT(failureOf({260, 1}, {256, 1}, {.bf16Ulps = 1}), HasSubstr("1 of 2"));
}

TEST(CompareTest, ADetectorWithWrongScoresFails) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(0, 1);
  for (auto [rows, columns] : {std::pair{5, 5}, {100, 6}, {2000, 84}}) {
    const Tensor expected = matrix(rows, columns, [&](int64_t, int64_t column) {
      return uniform(random) * (column < 4 ? 640 : 1);
    });
    const Tensor rounded = expected.convert(ElementType::BFloat16).convert(ElementType::Float32);
    auto withScores = [&](auto change) {
      return compare("t",
                     matrix(rows, columns,
                            [&](int64_t row, int64_t column) {
                              float value = rounded.values<float>()[row * columns + column];
                              return column == 4 ? change(value) : value;
                            }),
                     expected);
    };
    EXPECT_EQ(withScores([](float score) { return score; }).failure, "");
    Comparison zeroed = withScores([](float) { return 0.0F; });
    EXPECT_GT(zeroed.cosine, 0.9999);
    EXPECT_THAT(zeroed.failure, HasSubstr("index 4 of axis 1"));
    EXPECT_FALSE(withScores([](float score) { return -score; }).passed());
  }
}

TEST(CompareTest, HonestNoisePasses) {
  std::mt19937 random(2);
  std::normal_distribution<float> normal;
  for (int trial = 0; trial < 60; ++trial) {
    // Rows that resemble each other leave some columns near zero throughout, as logits do.
    int64_t rows = std::array{4, 16, 64}[trial % 3], columns = trial % 4 < 2 ? 1000 : 64;
    float scale = trial % 5 == 0 ? 100 : 1, floor = trial % 2 == 0 ? 0 : -INFINITY;
    const Tensor common = matrix(1, columns, [&](int64_t, int64_t) { return normal(random); });
    const Tensor exact = matrix(rows, columns, [&](int64_t, int64_t column) {
      return common.values<float>()[column] + 0.1F * normal(random);
    });
    auto withNoise = [&](float noise) {
      return matrix(rows, columns, [&](int64_t row, int64_t column) {
        float value = exact.values<float>()[row * columns + column] + noise * normal(random);
        return scale * std::max(value, floor);
      });
    };
    EXPECT_EQ(compare("t", withNoise(0.015F), withNoise(0)).failure, "") << "trial " << trial;
  }
}

} // namespace
} // namespace deploy::runtime
