// A dense row-major tensor, and the 16-bit floats that the NPU and files keep.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace host {

using Shape = std::vector<std::int64_t>;

inline std::size_t elementCount(const Shape &shape) {
  std::size_t count = 1;
  for (std::int64_t size : shape)
    count *= size;
  return count;
}

/// The upper half of a float.
struct BFloat16 {
  BFloat16() = default;
  /// Rounds to nearest even. A finite value stays finite, so that masks of -FLT_MAX work.
  explicit BFloat16(float value) {
    std::uint32_t word = 0;
    std::memcpy(&word, &value, sizeof word);
    bits = (word + 0x7FFF + (word >> 16 & 1)) >> 16;
    if (std::isnan(value))
      bits = word >> 16 | 0x40;
    else if (std::isfinite(value) && (bits & 0x7FFF) == 0x7F80)
      --bits;
  }
  operator float() const {
    std::uint32_t word = std::uint32_t{bits} << 16;
    float value = 0;
    std::memcpy(&value, &word, sizeof value);
    return value;
  }

  std::uint16_t bits = 0;
};

/// An IEEE half-precision float, for reading only.
struct Float16 {
  operator float() const {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31  ? (fraction != 0 ? NAN : INFINITY)
                 : exponent == 0 ? std::ldexp(float(fraction), -24)
                                 : std::ldexp(float(fraction + 1024), exponent - 25);
    return bits >> 15 != 0 ? -size : size;
  }

  std::uint16_t bits = 0;
};

/// Throws if an integer type cannot hold the value.
template <typename To, typename From>
To convert(From value) {
  auto result = static_cast<To>(value);
  if constexpr (std::is_integral_v<To>)
    if (static_cast<long double>(result) != static_cast<long double>(value))
      throw std::invalid_argument(std::to_string(value) + " does not fit its integer type");
  return result;
}

template <typename T>
struct Tensor {
  Tensor() = default;
  /// Zeros.
  explicit Tensor(const Shape &shape) : shape(shape), values(elementCount(shape)) {}

  /// Whether it has this shape, and as many values as the shape asks for.
  bool has(const Shape &wanted) const {
    return shape == wanted && values.size() == elementCount(shape);
  }

  template <typename Other>
  void assign(const Tensor<Other> &other) {
    shape = other.shape;
    values.resize(other.values.size());
    for (std::size_t index = 0; index < values.size(); ++index)
      values[index] = convert<T>(other.values[index]);
  }

  Shape shape;
  std::vector<T> values;
};

/// Converts `bytes`, which are dense elements of the type `Stored`.
template <typename T, typename Stored>
Tensor<T> fromBytes(const Shape &shape, const char *bytes, std::size_t available) {
  if (elementCount(shape) > available / sizeof(Stored))
    throw std::invalid_argument("a tensor's file is cut short");
  Tensor<T> tensor(shape);
  for (T &value : tensor.values) {
    Stored stored;
    std::memcpy(&stored, bytes, sizeof stored);
    value = convert<T>(stored);
    bytes += sizeof stored;
  }
  return tensor;
}

} // namespace host
