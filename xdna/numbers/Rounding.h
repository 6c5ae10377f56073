// The ten rounding modes of an AIE2P core, as a rule for dropping the low bits of an integer.
#pragma once

#include <cstdint>
#include <type_traits>

namespace deploy::xdna {

/// The values are those of the crrnd register (llvm-aie, aie2p_defines.h). A core starts in Floor.
enum class Rounding : uint8_t {
  Floor = 0,
  Ceil = 1,
  TowardZero = 2,
  AwayFromZero = 3,
  NearestDown = 8,
  NearestUp = 9,
  NearestTowardZero = 10,
  NearestAwayFromZero = 11,
  NearestEven = 12,
  NearestOdd = 13,
};

constexpr bool isRounding(uint32_t value) { return value <= 3 || (value >= 8 && value <= 13); }

/// Divides by 2^shift, where `shift` is less than the width of T. It has no branch, so that a loop
/// over lanes becomes vector code even if the mode is known only at run time.
template <typename T>
  requires std::is_signed_v<T>
constexpr T shiftRight(T value, T shift, Rounding mode) {
  // The mode's bits say when the choice falls upward: bit 0 inverts it, bit 1 makes it depend on
  // the sign and bit 2 on the parity. With bit 3 the choice is made only for a tie.
  const T bits = static_cast<T>(mode);
  const T floor = value >> shift;
  const T up = (bits ^ ((bits >> 1) & T{value < 0}) ^ ((bits >> 2) & floor)) & 1;
  const T dropped = static_cast<T>((std::make_unsigned_t<T>{1} << shift) - 1);
  const T threshold = (bits & 8) ? (dropped >> 1) + 1 - up : dropped & (up - 1);
  return floor + T{(value & dropped) > threshold};
}

} // namespace deploy::xdna
