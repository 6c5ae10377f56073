// One row loop for each pair of types, simple enough for the C++ compiler to vectorise.
#include "runtime/Convert.h"

#include "support/Error.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace deploy::runtime {
namespace {

using bundle::ElementType;

enum class BFloat16 : uint16_t {};
/// Any byte but 0 is true, which `bool` does not promise.
enum class Bool : uint8_t {};

BFloat16 roundToBFloat16(float value) {
  constexpr uint32_t kInfinity = 0x7F800000, kLargest = 0x7F7F0000, kQuietBit = 0x00400000;
  auto bits = std::bit_cast<uint32_t>(value);
  uint32_t magnitude = bits & 0x7FFFFFFF;
  // A mask of float32's lowest value must not become -infinity: a softmax of it would be NaN.
  uint32_t rounded = std::min(magnitude + 0x7FFF + (magnitude >> 16 & 1), kLargest);
  uint32_t special = magnitude == kInfinity ? kInfinity : magnitude | kQuietBit;
  return BFloat16(((bits & 0x80000000) | (magnitude < kInfinity ? rounded : special)) >> 16);
}

/// The value in a type that C++ does arithmetic on.
template <typename T>
auto widen(T value) {
  if constexpr (std::is_same_v<T, BFloat16>)
    return std::bit_cast<float>(static_cast<uint32_t>(value) << 16);
  else if constexpr (std::is_same_v<T, _Float16>)
    return static_cast<float>(value);
  else if constexpr (std::is_same_v<T, Bool>)
    return static_cast<uint8_t>(value != Bool{});
  else
    return value;
}

template <typename To, typename Number>
bool canHold(Number value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (!std::is_integral_v<To>)
    return true;
  else if constexpr (std::is_integral_v<Number>)
    return std::in_range<To>(value);
  else
    return value >= Number(Limits::min()) && value < std::ldexp(Number(1), Limits::digits) &&
           std::trunc(value) == value;
}

template <typename To, typename Number>
To narrow(Number value) {
  if constexpr (std::is_same_v<To, BFloat16>)
    return roundToBFloat16(static_cast<float>(value));
  else if constexpr (std::is_same_v<To, Bool>)
    return Bool(value != 0);
  else
    return static_cast<To>(value);
}

struct Axis {
  int64_t size;
  int64_t sourceStride;
  int64_t targetStride;
};

/// Returns the first value that the target type cannot hold, if there is one.
using RowConverter = std::optional<double> (*)(const void *source, void *target, Axis row);

template <typename From, typename To>
std::optional<double> convertRow(const void *sourceBytes, void *targetBytes, Axis row) {
  const auto *source = static_cast<const From *>(sourceBytes);
  auto *target = static_cast<To *>(targetBytes);
  auto convert = [](From value) {
    if constexpr (std::is_same_v<From, To>)
      return value;
    else
      return narrow<To>(widen(value));
  };
  for (int64_t index = 0; index < row.size; ++index)
    if (auto value = widen(source[index * row.sourceStride]); !canHold<To>(value))
      return static_cast<double>(value);
  if (row.sourceStride == 1 && row.targetStride == 1) {
    std::transform(source, source + row.size, target, convert);
    return std::nullopt;
  }
  for (int64_t index = 0; index < row.size; ++index)
    target[index * row.targetStride] = convert(source[index * row.sourceStride]);
  return std::nullopt;
}

/// Calls `function` with a value of the C++ type that stands for `type`.
template <typename Function>
RowConverter withType(ElementType type, Function function) {
  // clang-format off
  switch (type) {
  case ElementType::Float32: return function(float{});
  case ElementType::Float64: return function(double{});
  case ElementType::Float16: return function(_Float16{});
  case ElementType::BFloat16: return function(BFloat16{});
  case ElementType::Bool: return function(Bool{});
  case ElementType::Int8: return function(int8_t{});
  case ElementType::Int16: return function(int16_t{});
  case ElementType::Int32: return function(int32_t{});
  case ElementType::Int64: return function(int64_t{});
  case ElementType::UInt8: return function(uint8_t{});
  case ElementType::UInt16: return function(uint16_t{});
  case ElementType::UInt32: return function(uint32_t{});
  case ElementType::UInt64: return function(uint64_t{});
  }
  // clang-format on
  throw InputError("{} is not a supported element type", static_cast<int>(type));
}

RowConverter rowConverter(ElementType from, ElementType to) {
  return withType(from, [&]<typename From>(From) {
    return withType(to, []<typename To>(To) { return &convertRow<From, To>; });
  });
}

/// The loops to run, outermost first: as few as can be, and with a long one innermost.
std::vector<Axis> planLoops(std::span<const int64_t> shape, Layout from, Layout to) {
  constexpr int64_t kShortRow = 8;
  std::vector<Axis> axes = {{1, 1, 1}};
  for (size_t index = 0; index < shape.size(); ++index) {
    Axis axis = {shape[index], from.strides[index], to.strides[index]};
    if (axis.size == 1)
      continue;
    Axis &outer = axes.back();
    if (outer.size == 1 || (outer.sourceStride == axis.size * axis.sourceStride &&
                            outer.targetStride == axis.size * axis.targetStride))
      outer = {outer.size * axis.size, axis.sourceStride, axis.targetStride};
    else
      axes.push_back(axis);
  }
  if (axes.size() > 1 && axes.back().size < std::min(kShortRow, axes.end()[-2].size))
    std::swap(axes.back(), axes.end()[-2]);
  return axes;
}

} // namespace

void convertElements(std::span<const int64_t> shape, const void *source, Layout from, void *target,
                     Layout to) {
  if (bundle::elementCount(shape) == 0)
    return;
  RowConverter convert = rowConverter(from.type, to.type);
  size_t sourceBytes = bundle::elementBytes(from.type), targetBytes = bundle::elementBytes(to.type);
  auto walk = [&](auto &self, std::span<const Axis> axes, const std::byte *in,
                  std::byte *out) -> void {
    const Axis &axis = axes.front();
    if (axes.size() == 1) {
      if (std::optional<double> misfit = convert(in, out, axis))
        throw InputError("{} cannot hold the value {}", bundle::typeName(to.type), *misfit);
      return;
    }
    for (int64_t index = 0; index < axis.size; ++index)
      self(self, axes.subspan(1), in + index * axis.sourceStride * sourceBytes,
           out + index * axis.targetStride * targetBytes);
  };
  walk(walk, planLoops(shape, from, to), static_cast<const std::byte *>(source),
       static_cast<std::byte *>(target));
}

} // namespace deploy::runtime
