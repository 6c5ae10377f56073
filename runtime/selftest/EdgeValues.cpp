// Each lane is drawn from a short list of hard cases, or at random from a moderate range.
#include "runtime/selftest/EdgeValues.h"

#include <algorithm>
#include <cstring>
#include <random>

namespace deploy::selftest {
namespace {

/// The extremes of 8, 16 and 32 bits, and their neighbours.
constexpr auto kIntegers =
    std::to_array<uint32_t>({0, 1, 0xFFFFFFFF, 0x7FFFFFFF, 0x80000000, 0x7FFF8000, 0x80007FFF,
                             0x7F807F80, 0x80808080, 127, 128, 0xFFFFFF7F, 255, 256});

/// As f32. A bf16 takes the upper half.
constexpr auto kOrdinaryFloats = std::to_array<uint32_t>({
    0,
    0x80000000, // Zeros.
    0x3F800000,
    0xBF800000, // 1 and -1.
    0x3F808000,
    0x3F818000, // Ties between two bf16, after an even and after an odd one.
    0x3F808001,
    0xBF817FFF, // Just beside ties.
    0x3FFFFFFF,
    0xBFFF0000, // Just below 2: rounding raises the exponent.
    0x3F810000,
    0x3F830000, // Ties between two mantissas of bfp16.
    0x33800000,
    0x34400000, // Ties in an f32 sum with 1.
});

constexpr auto kSpecialFloats = std::to_array<uint32_t>({
    0x7F800000,
    0xFF800000, // Infinities.
    0x7FC00000,
    0xFFA10000, // A quiet NaN, and a signalling one.
    0x00010000,
    0x807F0000, // Subnormal numbers.
    0x00800000,
    0x7F7FFFFF, // The least normal number, and the largest.
});

uint32_t drawWord(Lanes lanes, Values values, std::mt19937 &random) {
  const auto pick = [&](const auto &list) { return list[random() % list.size()]; };
  const uint32_t choice = random() % 8;
  if (lanes == Lanes::Integer)
    return choice < 4 ? pick(kIntegers) : random();
  if (values == Values::Special && choice < 2)
    return pick(kSpecialFloats);
  // Any sign and mantissa, from 1/8 to 32.
  return choice < 5 ? pick(kOrdinaryFloats) : (random() & 0x83FFFFFF) + 0x3E000000;
}

} // namespace

Bytes edgeValues(Lanes lanes, Values values, uint32_t seed, size_t bytes) {
  std::mt19937 random(seed);
  const size_t width = lanes == Lanes::Exponent ? 1 : lanes == Lanes::Bf16 ? 2 : 4;
  Bytes result(bytes);
  for (size_t at = 0; at + width <= bytes; at += width) {
    const uint32_t word = drawWord(lanes, values, random);
    const uint32_t lane = lanes == Lanes::Exponent ? word >> 23
                          : lanes == Lanes::Bf16   ? word >> 16
                                                   : word;
    std::memcpy(&result[at], &lane, width);
  }
  // A zero's exponent would put products out of range, which is no ordinary case.
  if (lanes == Lanes::Exponent && values == Values::Ordinary)
    std::ranges::replace(result, 0, 127);
  return result;
}

} // namespace deploy::selftest
