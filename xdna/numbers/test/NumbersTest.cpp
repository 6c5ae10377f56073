// The number formats against a plain floating-point statement of their rules.
#include "xdna/numbers/Bf16.h"
#include "xdna/numbers/Bfp16.h"

#include <gtest/gtest.h>

#include <limits>
#include <random>

namespace deploy::xdna {
namespace {

using enum Rounding;
constexpr std::array kModes = {Floor,       Ceil,      TowardZero,        AwayFromZero,
                               NearestDown, NearestUp, NearestTowardZero, NearestAwayFromZero,
                               NearestEven, NearestOdd};

double roundBy(Rounding mode, double x) {
  const double down = std::floor(x);
  const double up = std::ceil(x);
  if (mode >= NearestDown && x - down != 0.5)
    return std::round(x);
  switch (mode) {
  case Floor:
  case NearestDown:
    return down;
  case Ceil:
  case NearestUp:
    return up;
  case TowardZero:
  case NearestTowardZero:
    return x < 0 ? up : down;
  case AwayFromZero:
  case NearestAwayFromZero:
    return x < 0 ? down : up;
  case NearestEven:
  case NearestOdd:
    break;
  }
  return (std::fmod(down, 2) == 0) == (mode == NearestEven) ? down : up;
}

TEST(Rounding, EveryModeOnSmallIntegers) {
  for (Rounding mode : kModes)
    for (int shift = 0; shift < 5; ++shift)
      for (int value = -70; value <= 70; ++value)
        ASSERT_EQ(shiftRight(value, shift, mode), roundBy(mode, std::ldexp(value, -shift)))
            << value << " >> " << shift << " in mode " << int(mode);
}

TEST(Rounding, DoesNotOverflow) {
  EXPECT_EQ(shiftRight<int32_t>(INT32_MAX, 31, NearestEven), 1);
  EXPECT_EQ(shiftRight<int64_t>(INT64_MIN, 63, AwayFromZero), -1);
}

TEST(Bf16, EveryModeAroundOne) {
  for (Rounding mode : kModes)
    for (int step = 512; step < 1024; ++step)
      for (int sign : {-1, 1})
        ASSERT_EQ(fromBf16(toBf16(sign * step / 512.0F, mode)),
                  roundBy(mode, sign * step / 4.0) / 128);
}

TEST(Bf16, KeepsSpecialValues) {
  EXPECT_EQ(toBf16(-0.0F), 0x8000);
  EXPECT_EQ(toBf16(std::numeric_limits<float>::max()), 0x7F80);
  EXPECT_EQ(toBf16(-INFINITY, AwayFromZero), 0xFF80);
  EXPECT_TRUE(std::isnan(fromBf16(toBf16(std::bit_cast<float>(0x7F800001)))));
}

TEST(Bfp16, RandomGroupsInEveryMode) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::array<float, 8> values;
    for (float &value : values)
      value = std::ldexp(int(random() % 1023) - 511, -int(random() % (1 + trial % 40)));
    for (Rounding mode : kModes) {
      const Bfp16Group group = toBfp16(values, mode);
      const auto scaled = [&](float value, int exponent) {
        return roundBy(mode, std::ldexp(double{value}, kBfp16Bias - exponent));
      };
      int exponent = 0;
      for (float value : values)
        exponent = std::max(exponent, value == 0 ? 0 : std::ilogb(value) + 127);
      exponent += scaled(std::ranges::max(values), exponent) > 127;
      ASSERT_EQ(group.exponent, exponent);
      for (int i = 0; i < 8; ++i)
        ASSERT_EQ(group.mantissas[i], scaled(values[i], exponent));
    }
  }
}

TEST(Bfp16, OnlyAPositiveOverflowRaisesTheExponent) {
  EXPECT_EQ(toBfp16(std::array<float, 8>{255, 3}), (Bfp16Group{135, {64, 1}}));
  EXPECT_EQ(toBfp16(std::array<float, 8>{-255, 3}), (Bfp16Group{134, {-128, 2}}));
}

TEST(Bfp16, SpecialValues) {
  EXPECT_EQ(toBfp16(std::array<float, 8>{1e-40F, -1e-40F}, AwayFromZero), Bfp16Group{});
  EXPECT_EQ(toBfp16(std::array<float, 8>{NAN, -INFINITY, 5}), (Bfp16Group{255, {96, -64}}));
}

} // namespace
} // namespace deploy::xdna
