// Conversion between element types, and strided layout.
#include "runtime/Tensor.h"
#include "runtime/Convert.h"
#include "support/Error.h"

#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>
#include <numeric>

namespace deploy::runtime {
namespace {

using testing::ElementsAre;

float through(ElementType type, float value) {
  return Tensor::of({}, std::vector{value})
      .convert(type)
      .convert(ElementType::Float32)
      .values<float>()[0];
}

template <typename To, typename From>
To convertOne(From value) {
  return Tensor::of({}, std::vector{value}).convert(elementTypeOf<To>()).template values<To>()[0];
}

TEST(TensorTest, Bf16RoundsToNearestEven) {
  EXPECT_EQ(through(ElementType::BFloat16, 257), 256);
  EXPECT_EQ(through(ElementType::BFloat16, 259), 260);
  EXPECT_EQ(through(ElementType::BFloat16, -257.01F), -258);
  EXPECT_EQ(through(ElementType::Float16, 2049), 2048);
}

TEST(TensorTest, Bf16KeepsFiniteValuesFiniteAndSpecialOnesSpecial) {
  EXPECT_EQ(through(ElementType::BFloat16, -FLT_MAX), -0x1.FEp127F);
  EXPECT_EQ(through(ElementType::BFloat16, -INFINITY), -INFINITY);
  EXPECT_TRUE(std::isnan(through(ElementType::BFloat16, std::bit_cast<float>(0x7F800001))));
}

TEST(TensorTest, IntegersConvertOnlyExactly) {
  EXPECT_EQ(convertOne<int32_t>(int64_t{INT32_MIN}), INT32_MIN);
  EXPECT_EQ(convertOne<int64_t>(3.0), 3);
  EXPECT_THROW(convertOne<int32_t>(int64_t{1} << 31), InputError);
  EXPECT_THROW(convertOne<int32_t>(0x1p31F), InputError);
  EXPECT_THROW(convertOne<uint8_t>(-1), InputError);
  EXPECT_THROW(convertOne<int64_t>(0.5), InputError);
  EXPECT_THROW(convertOne<int64_t>(NAN), InputError);
}

TEST(TensorTest, RefusesWrongSizesAndTypes) {
  EXPECT_THROW(Tensor::of({3}, std::vector{1.0F}), InputError);
  EXPECT_THROW(Tensor(ElementType::Int8, {1LL << 40, 1LL << 40}), InputError);
  EXPECT_THROW(Tensor(ElementType::Int8, {2}).values<float>(), InputError);
  EXPECT_THROW(Tensor(ElementType::Int8, {2}).reshape({3}), InputError);
}

TEST(LayoutTest, MovesChannelsLastAndLeavesPaddingAlone) {
  std::vector<int64_t> source(12);
  std::iota(source.begin(), source.end(), 0);
  std::vector<int8_t> target(16, -1);
  Shape shape = {1, 3, 2, 2};
  convertElements(shape, source.data(), {ElementType::Int64, bundle::denseStrides(shape)},
                  target.data(), {ElementType::Int8, Shape{0, 1, 8, 4}});
  EXPECT_THAT(target, ElementsAre(0, 4, 8, -1, 1, 5, 9, -1, 2, 6, 10, -1, 3, 7, 11, -1));
}

TEST(LayoutTest, AStrideOfZeroBroadcasts) {
  std::vector<float> source = {1, 2}, target(6);
  convertElements(Shape{3, 2}, source.data(), {ElementType::Float32, Shape{0, 1}}, target.data(),
                  {ElementType::Float32, Shape{2, 1}});
  EXPECT_THAT(target, ElementsAre(1, 2, 1, 2, 1, 2));
}

} // namespace
} // namespace deploy::runtime
