// Generated inputs are valid for their use.
#include "runtime/check/SampleInputs.h"

#include <gmock/gmock.h>

namespace deploy::runtime {
namespace {

using namespace testing;

TEST(SampleInputsTest, TokenIdsMasksAndPositionsAreValid) {
  std::vector<bundle::TensorInfo> inputs = {{"ids", ElementType::Int64, {1, 200}},
                                            {"Attention_Mask", ElementType::Int64, {2, 4}},
                                            {"position_ids", ElementType::Int64, {2, 3}}};
  const TensorMap samples =
      sampleInputs(inputs, {{"ids", {.indexBound = 3}}}, SampleStyle::Varied, 0);
  EXPECT_THAT(samples.at("ids").values<int64_t>(),
              AllOf(Each(AllOf(Ge(0), Lt(3))), Contains(0), Contains(2)));
  EXPECT_THAT(samples.at("Attention_Mask").values<int64_t>(), ElementsAre(1, 1, 1, 0, 1, 1, 1, 0));
  EXPECT_THAT(samples.at("position_ids").values<int64_t>(), ElementsAre(0, 1, 2, 0, 1, 2));
}

TEST(SampleInputsTest, SuggestedFeaturesHaveTheirOffsetsAndScales) {
  std::vector<bundle::TensorInfo> inputs = {{"x", ElementType::Float32, {2, 1}}};
  InputHints hints = {{"x", {.offsets = {1000, 0}, .scales = {1, 1e-3}, .axis = 0}}};
  EXPECT_TRUE(suggestsRanges(inputs, hints));
  EXPECT_FALSE(suggestsRanges(inputs, {}));
  const TensorMap samples = sampleInputs(inputs, hints, SampleStyle::Suggested, 0);
  EXPECT_THAT(samples.at("x").values<float>(), ElementsAre(FloatNear(1000, 5), FloatNear(0, 5e-3)));
}

TEST(SampleInputsTest, SmallWeightsSuggestRawPixels) {
  std::vector<bundle::TensorInfo> inputs = {{"x", ElementType::Float32, {1, 3, 32, 32}}};
  const TensorMap samples =
      sampleInputs(inputs, {{"x", {.weightsScale = 50}}}, SampleStyle::Suggested, 0);
  EXPECT_THAT(samples.at("x").values<float>(),
              AllOf(Each(AllOf(Ge(0), Le(255))), Contains(Gt(100))));
}

TEST(SampleInputsTest, TheSeedDecides) {
  auto first = [](uint64_t seed) {
    std::vector<bundle::TensorInfo> inputs = {{"x", ElementType::Float32, {}}};
    return sampleInputs(inputs, {}, SampleStyle::Varied, seed).at("x").values<float>()[0];
  };
  EXPECT_EQ(first(1), first(1));
  EXPECT_NE(first(1), first(2));
}

} // namespace
} // namespace deploy::runtime
