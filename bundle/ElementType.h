// The element types and shapes of tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace deploy::bundle {

/// The values are those of ONNX's `TensorProto.DataType`.
enum class ElementType : int32_t {
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
};

/// NumPy's name for the type: "float32", "bfloat16", "bool".
std::string_view typeName(ElementType type);
std::optional<ElementType> parseTypeName(std::string_view name);
/// Nothing for a type that a bundle cannot take or give (strings, complex numbers, 4-bit types).
std::optional<ElementType> typeFromOnnx(int32_t dataType);
size_t elementBytes(ElementType type);
bool isFloat(ElementType type);

using Shape = std::vector<int64_t>;

/// A size that depends on the data, as that of NonZero's result does. Only outputs have one.
constexpr int64_t kUnknownSize = -1;

/// Throws InputError if a size is negative or the count is beyond any memory.
size_t elementCount(std::span<const int64_t> shape);
/// The element strides of a dense row-major tensor.
std::vector<int64_t> denseStrides(std::span<const int64_t> shape);
/// "1x3x224x224", or "scalar". An unknown size is "?".
std::string formatShape(std::span<const int64_t> shape);

} // namespace deploy::bundle
