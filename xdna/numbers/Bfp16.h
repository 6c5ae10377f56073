// bfp16ebs8, the block format of the matrix unit: eight int8 mantissas that share one exponent.
//
// The converter follows the behaviour that MicroPerceptron/virtio-accel recorded on silicon
// (research/bfp16ebs8). The compiler packs weights with it and the emulated core converts with it.
#pragma once

#include "xdna/numbers/Rounding.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>

namespace deploy::xdna {

inline constexpr int kBfp16GroupValues = 8;
/// A value is mantissa * 2^(exponent - kBfp16Bias).
inline constexpr int kBfp16Bias = 133;
/// The exponent of a group that holds an infinity (mantissa ±64) or a NaN (±96).
inline constexpr int kBfp16SpecialExponent = 255;

/// A group as it lies in memory. An 8x8 block is eight of them, a row each: 72 bytes.
struct Bfp16Group {
  uint8_t exponent = 0;
  std::array<int8_t, kBfp16GroupValues> mantissas{};

  /// The number in a lane of a finite group.
  double value(int lane) const { return std::ldexp(mantissas[lane], exponent - kBfp16Bias); }
  bool operator==(const Bfp16Group &) const = default;
};
static_assert(sizeof(Bfp16Group) == 9);

/// Subnormals become zero. The exponent is the largest among the values, or one more if a mantissa
/// would round to +128; -128 is kept.
inline Bfp16Group toBfp16(std::span<const float, kBfp16GroupValues> values,
                          Rounding mode = Rounding::NearestEven) {
  std::array<int32_t, kBfp16GroupValues> exponents;
  std::array<int32_t, kBfp16GroupValues> significands;
  int32_t shared = 0;
  for (int i = 0; i < kBfp16GroupValues; ++i) {
    const auto bits = std::bit_cast<int32_t>(values[i]);
    const int32_t magnitude = bits & 0x7FFFFFFF;
    const int32_t normal = magnitude > 0x7F800000 ? 0xC00000 : (bits & 0x7FFFFF) | 0x800000;
    exponents[i] = magnitude >> 23;
    significands[i] = exponents[i] == 0 ? 0 : bits < 0 ? -normal : normal;
    shared = std::max(shared, exponents[i]);
  }

  // Of a 24-bit significand the upper 7 bits remain. Past 26 all shifts round alike.
  Bfp16Group group;
  for (;; ++shared) {
    int32_t largest = 0;
    for (int i = 0; i < kBfp16GroupValues; ++i) {
      const int32_t shift = std::min(17 + shared - exponents[i], 26);
      const int32_t mantissa = shiftRight(significands[i], shift, mode);
      largest = std::max(largest, mantissa);
      group.mantissas[i] = static_cast<int8_t>(mantissa);
    }
    if (largest <= INT8_MAX)
      break;
  }
  group.exponent = static_cast<uint8_t>(shared);
  return group;
}

} // namespace deploy::xdna
