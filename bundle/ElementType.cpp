// The table of element types, and arithmetic on shapes.
#include "bundle/ElementType.h"

#include "support/Error.h"

#include <algorithm>
#include <array>

namespace deploy::bundle {
namespace {

struct TypeRow {
  ElementType type;
  std::string_view name;
  size_t bytes;
  bool isFloat;
};

constexpr auto kTypes = std::to_array<TypeRow>({
    {ElementType::Float32, "float32", 4, true},
    {ElementType::BFloat16, "bfloat16", 2, true},
    {ElementType::Float16, "float16", 2, true},
    {ElementType::Float64, "float64", 8, true},
    {ElementType::Int8, "int8", 1, false},
    {ElementType::Int16, "int16", 2, false},
    {ElementType::Int32, "int32", 4, false},
    {ElementType::Int64, "int64", 8, false},
    {ElementType::UInt8, "uint8", 1, false},
    {ElementType::UInt16, "uint16", 2, false},
    {ElementType::UInt32, "uint32", 4, false},
    {ElementType::UInt64, "uint64", 8, false},
    {ElementType::Bool, "bool", 1, false},
});

/// Low enough that a count times an element's size cannot overflow.
constexpr int64_t kMaxElements = int64_t{1} << 48;

const TypeRow &rowOf(ElementType type) {
  const auto *row = std::ranges::find(kTypes, type, &TypeRow::type);
  if (row == kTypes.end())
    throw InputError("{} is not a supported element type", static_cast<int32_t>(type));
  return *row;
}

} // namespace

std::string_view typeName(ElementType type) { return rowOf(type).name; }
size_t elementBytes(ElementType type) { return rowOf(type).bytes; }
bool isFloat(ElementType type) { return rowOf(type).isFloat; }

std::optional<ElementType> parseTypeName(std::string_view name) {
  const auto *row = std::ranges::find(kTypes, name, &TypeRow::name);
  return row == kTypes.end() ? std::nullopt : std::optional(row->type);
}

std::optional<ElementType> typeFromOnnx(int32_t dataType) {
  for (const TypeRow &row : kTypes)
    if (static_cast<int32_t>(row.type) == dataType)
      return row.type;
  return std::nullopt;
}

size_t elementCount(std::span<const int64_t> shape) {
  // Zeros are left out of the product, so that the strides of an empty tensor are bounded too.
  int64_t product = 1;
  bool empty = false;
  for (int64_t size : shape) {
    if (size < 0)
      throw InputError("the shape {} has a negative size", formatShape(shape));
    if (size > kMaxElements / product)
      throw InputError("the shape {} is too large", formatShape(shape));
    empty |= size == 0;
    product *= std::max<int64_t>(size, 1);
  }
  return empty ? 0 : product;
}

std::vector<int64_t> denseStrides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

std::string formatShape(std::span<const int64_t> shape) {
  std::string text;
  for (int64_t size : shape)
    text += (text.empty() ? "" : "x") + (size == kUnknownSize ? "?" : std::to_string(size));
  return text.empty() ? "scalar" : text;
}

} // namespace deploy::bundle
