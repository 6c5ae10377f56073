// bfloat16: the upper half of an IEEE single, held here as its 16 bits.
#pragma once

#include "xdna/numbers/Rounding.h"

#include <bit>

namespace deploy::xdna {

constexpr float fromBf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

/// A NaN becomes a quiet NaN. What silicon makes of one is not published.
constexpr uint16_t toBf16(float value, Rounding mode = Rounding::NearestEven) {
  const auto bits = std::bit_cast<int32_t>(value);
  const int32_t magnitude = bits & 0x7FFFFFFF;
  const auto roundMagnitude = [&] {
    if (mode == Rounding::NearestEven) // The usual mode is symmetric, and so has a shorter way.
      return static_cast<int32_t>((0x7FFFU + magnitude + ((magnitude >> 16) & 1)) >> 16);
    const int32_t rounded = shiftRight<int32_t>(bits < 0 ? -magnitude : magnitude, 16, mode);
    return rounded < 0 ? -rounded : rounded;
  };
  const int32_t number = ((bits >> 16) & 0x8000) | roundMagnitude();
  return static_cast<uint16_t>(magnitude > 0x7F800000 ? (bits >> 16) | 0x40 : number);
}

/// The nearest value that does not round to an infinity, unless `value` is infinite or NaN already.
constexpr float keepFiniteInBf16(float value) {
  constexpr float kLargest = fromBf16(0x7F7F), kInfinity = fromBf16(0x7F80);
  const float magnitude = value < 0 ? -value : value;
  return magnitude > kLargest && magnitude < kInfinity ? (value < 0 ? -kLargest : kLargest) : value;
}

} // namespace deploy::xdna
