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
