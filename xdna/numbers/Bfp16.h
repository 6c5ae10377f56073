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

/// Several groups as they lie in registers.
template <size_t Groups>
struct Bfp16Planes {
  std::array<int8_t, Groups * kBfp16GroupValues> mantissas;
  std::array<uint8_t, Groups> exponents;
};

/// Subnormals become zero. A group's exponent is the largest among its values, or one more if a
/// mantissa would round to +128; -128 is kept. Each pass runs over all lanes, to become vector
/// code.
template <size_t Values>
Bfp16Planes<Values / kBfp16GroupValues> toBfp16Planes(std::span<const float, Values> values,
                                                      Rounding mode) {
  using Lanes = std::array<int32_t, Values>;
  const auto groupOf = [](Lanes &lanes, size_t group) {
    return std::span(lanes).subspan(group * kBfp16GroupValues).template first<kBfp16GroupValues>();
  };

  Lanes exponents;
  Lanes significands;
  for (size_t i = 0; i < Values; ++i) {
    const auto bits = std::bit_cast<int32_t>(values[i]);
    const int32_t magnitude = bits & 0x7FFFFFFF;
    const int32_t normal = magnitude > 0x7F800000 ? 0xC00000 : (bits & 0x7FFFFF) | 0x800000;
    exponents[i] = magnitude >> 23;
    significands[i] = exponents[i] == 0 ? 0 : bits < 0 ? -normal : normal;
  }

  Bfp16Planes<Values / kBfp16GroupValues> planes;
  Lanes shared;
  const auto share = [&](size_t group, int32_t exponent) {
    planes.exponents[group] = static_cast<uint8_t>(exponent);
    std::ranges::fill(groupOf(shared, group), exponent);
  };
  for (size_t group = 0; group < planes.exponents.size(); ++group)
    share(group, std::ranges::max(groupOf(exponents, group)));

  for (;;) {
    Lanes mantissas;
    int32_t largest = 0;
    for (size_t i = 0; i < Values; ++i) {
      // Of a 24-bit significand the upper 7 bits remain. Past 26 all shifts round alike.
      mantissas[i] = shiftRight(significands[i], std::min(17 + shared[i] - exponents[i], 26), mode);
      planes.mantissas[i] = static_cast<int8_t>(mantissas[i]);
      largest = std::max(largest, mantissas[i]);
    }
    if (largest <= INT8_MAX)
      return planes;
    for (size_t group = 0; group < planes.exponents.size(); ++group)
      if (std::ranges::max(groupOf(mantissas, group)) > INT8_MAX)
        share(group, planes.exponents[group] + 1);
  }
}

inline Bfp16Group toBfp16(std::span<const float, kBfp16GroupValues> values,
                          Rounding mode = Rounding::NearestEven) {
  const Bfp16Planes<1> planes = toBfp16Planes(values, mode);
  return {planes.exponents[0], planes.mantissas};
}

} // namespace deploy::xdna
