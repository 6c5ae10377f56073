// A dense row-major tensor, in host or device memory.
#pragma once

#include "bundle/ElementType.h"

#include <map>
#include <memory>

namespace deploy::runtime {

using bundle::ElementType;
using bundle::Shape;

/// The element type that the C++ type `T` holds.
template <typename T>
constexpr ElementType elementTypeOf() = delete;
// clang-format off
template <> constexpr ElementType elementTypeOf<float>() { return ElementType::Float32; }
template <> constexpr ElementType elementTypeOf<double>() { return ElementType::Float64; }
template <> constexpr ElementType elementTypeOf<bool>() { return ElementType::Bool; }
template <> constexpr ElementType elementTypeOf<int8_t>() { return ElementType::Int8; }
template <> constexpr ElementType elementTypeOf<int16_t>() { return ElementType::Int16; }
template <> constexpr ElementType elementTypeOf<int32_t>() { return ElementType::Int32; }
template <> constexpr ElementType elementTypeOf<int64_t>() { return ElementType::Int64; }
template <> constexpr ElementType elementTypeOf<uint8_t>() { return ElementType::UInt8; }
template <> constexpr ElementType elementTypeOf<uint16_t>() { return ElementType::UInt16; }
template <> constexpr ElementType elementTypeOf<uint32_t>() { return ElementType::UInt32; }
template <> constexpr ElementType elementTypeOf<uint64_t>() { return ElementType::UInt64; }
// clang-format on

/// Copies of a Tensor share its elements.
class Tensor {
public:
  /// An empty float32 vector.
  Tensor();
  /// Zeros.
  Tensor(ElementType type, Shape shape);
  /// A copy of `bytes`. Throws InputError if their number does not suit the type and shape.
  Tensor(ElementType type, Shape shape, std::span<const std::byte> bytes);
  /// A copy of `values`.
  template <typename T>
  static Tensor of(Shape shape, const std::vector<T> &values) {
    return {elementTypeOf<T>(), std::move(shape), std::as_bytes(std::span(values))};
  }

  ElementType type() const { return elementType; }
  const Shape &shape() const { return sizes; }
  /// The number of elements.
  size_t size() const;

  std::span<const std::byte> bytes() const;
  std::span<std::byte> bytes();

  /// The elements. Throws InputError unless `T` is their type; for f16 and bf16, convert first.
  template <typename T>
  std::span<const T> values() const {
    requireType(elementTypeOf<T>());
    return {reinterpret_cast<const T *>(bytes().data()), size()};
  }
  template <typename T>
  std::span<T> values() {
    requireType(elementTypeOf<T>());
    return {reinterpret_cast<T *>(bytes().data()), size()};
  }

  /// This tensor if it has that type, else a converted copy on the host. Floats round to nearest
  /// even, and a finite one stays finite in bf16. Throws InputError for a value that an integer
  /// type cannot hold exactly.
  Tensor convert(ElementType type) const;
  /// The same elements under another shape of the same size.
  Tensor reshape(Shape shape) const;

  /// Whether the elements lie in a device's buffer; see Device::upload.
  bool isOnDevice() const { return onDevice; }
  /// A copy in host memory.
  Tensor toHost() const;

private:
  friend class Device;

  void requireType(ElementType wanted) const;

  ElementType elementType;
  Shape sizes;
  std::shared_ptr<std::byte[]> elements;
  bool onDevice = false;
};

using TensorMap = std::map<std::string, Tensor, std::less<>>;

} // namespace deploy::runtime
