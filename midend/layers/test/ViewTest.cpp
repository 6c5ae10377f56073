// Views, against the offsets that they visit.

#include "midend/layers/View.h"

#include <gmock/gmock.h>

#include <random>

using namespace deploy::array;
using testing::ElementsAre;

namespace {

std::vector<int64_t> offsetsOf(const View &view) {
  std::vector<int64_t> offsets;
  view.forEachOffset([&](int64_t offset) { offsets.push_back(offset); });
  return offsets;
}

/// A shape of rank 4 with 24 elements.
Shape randomShape(std::mt19937 &random) {
  Shape shape(4, 1);
  for (int64_t factor : {2, 2, 2, 3})
    shape[random() % shape.size()] *= factor;
  return shape;
}

/// Whether any strides at all give these offsets this shape.
bool canBeViewed(const std::vector<int64_t> &offsets, const Shape &shape) {
  View view = View::rowMajor(shape);
  view.offset = offsets.front();
  for (int64_t &stride : view.strides)
    stride = offsets[stride] - offsets.front();
  return offsetsOf(view) == offsets;
}

TEST(View, PacksInTheGivenOrder) {
  View view = View::dense({2, 3, 4}, {0, 2, 1});
  EXPECT_THAT(view.strides, ElementsAre(12, 1, 3));
  EXPECT_THAT(view.order(), ElementsAre(0, 2, 1));
  EXPECT_EQ(view.innermost(), 1);
  EXPECT_FALSE(view.isRowMajor());
}

TEST(View, StartsRunsAtThePitch) {
  View view = View::dense({2, 3}, {0, 1}, /*pitch=*/4);
  EXPECT_THAT(offsetsOf(view), ElementsAre(0, 1, 2, 4, 5, 6));
  EXPECT_EQ(view.end(), 7);
}

TEST(View, IgnoresDimensionsOfSizeOne) {
  View view = View::rowMajor({3, 1}).transposed({1, 0});
  EXPECT_TRUE(view.isRowMajor());
  EXPECT_EQ(view.innermost(), 1);
  EXPECT_EQ(View::rowMajor({1, 1}).innermost(), std::nullopt);
}

TEST(View, SlicesWithSteps) {
  View view = View::rowMajor({4, 10}).sliced({1, 2}, {2, 3}, {2, 3});
  EXPECT_THAT(offsetsOf(view), ElementsAre(12, 15, 18, 32, 35, 38));
}

TEST(View, ReshapesWheneverStridesCan) {
  std::mt19937 random(1);
  int viewed = 0, refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    Shape order = {0, 1, 2, 3}, shape = randomShape(random);
    std::ranges::shuffle(order, random);
    View view = View::dense(randomShape(random), order, /*pitch=*/1 << random() % 3);
    std::optional<View> reshaped = view.reshaped(shape);
    ASSERT_EQ(reshaped.has_value(), canBeViewed(offsetsOf(view), shape)) << "trial " << trial;
    ++(reshaped ? viewed : refused);
    if (reshaped)
      ASSERT_EQ(offsetsOf(*reshaped), offsetsOf(view)) << "trial " << trial;
  }
  EXPECT_GT(viewed, 100);
  EXPECT_GT(refused, 100);
}

} // namespace
