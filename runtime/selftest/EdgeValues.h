// Operands that show how arithmetic rounds, and what it makes of NaN and of subnormal numbers.
#pragma once

#include "runtime/selftest/Probe.h"

namespace deploy::selftest {

enum class Lanes : uint8_t { Integer, Bf16, Float32, Exponent };

enum class Values : uint8_t {
  /// For floats: ties, neighbours of powers of two, zeros of both signs, and sums that cancel.
  Ordinary,
  /// Also NaN, infinities, subnormal numbers and the largest finite ones.
  Special,
};

/// The same arguments give the same bytes on every host.
Bytes edgeValues(Lanes lanes, Values values, uint32_t seed, size_t bytes);

} // namespace deploy::selftest
