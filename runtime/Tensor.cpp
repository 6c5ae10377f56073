// Tensors in host memory.
#include "runtime/Tensor.h"

#include "runtime/Convert.h"
#include "support/Error.h"

#include <algorithm>

namespace deploy::runtime {

using bundle::elementBytes;
using bundle::elementCount;
using bundle::formatShape;
using bundle::typeName;

static std::shared_ptr<std::byte[]> allocateZeros(size_t bytes) {
  // Unlike make_shared's, this storage is aligned for every element type.
  return std::make_unique<std::byte[]>(bytes);
}

Tensor::Tensor() : Tensor(ElementType::Float32, {0}) {}

Tensor::Tensor(ElementType type, Shape shape)
    : elementType(type), sizes(std::move(shape)),
      elements(allocateZeros(size() * elementBytes(type))) {}

Tensor::Tensor(ElementType type, Shape shape, std::span<const std::byte> bytes)
    : elementType(type), sizes(std::move(shape)) {
  if (bytes.size() != size() * elementBytes(type))
    throw InputError("a {} tensor of shape {} has {} bytes, not {}", typeName(type),
                     formatShape(sizes), size() * elementBytes(type), bytes.size());
  elements = allocateZeros(bytes.size());
  std::ranges::copy(bytes, elements.get());
}

size_t Tensor::size() const { return elementCount(sizes); }

std::span<const std::byte> Tensor::bytes() const {
  return {elements.get(), size() * elementBytes(elementType)};
}

std::span<std::byte> Tensor::bytes() {
  return {elements.get(), size() * elementBytes(elementType)};
}

Tensor Tensor::convert(ElementType type) const {
  if (type == elementType)
    return *this;
  Tensor result(type, sizes);
  std::vector<int64_t> strides = bundle::denseStrides(sizes);
  convertElements(sizes, elements.get(), {elementType, strides}, result.elements.get(),
                  {type, strides});
  return result;
}

Tensor Tensor::reshape(Shape shape) const {
  if (elementCount(shape) != size())
    throw InputError("the shape {} cannot become {}", formatShape(sizes), formatShape(shape));
  Tensor result = *this;
  result.sizes = std::move(shape);
  return result;
}

Tensor Tensor::toHost() const { return {elementType, sizes, bytes()}; }

void Tensor::requireType(ElementType wanted) const {
  if (wanted != elementType)
    throw InputError("the tensor holds {}, not {}", typeName(elementType), typeName(wanted));
}

} // namespace deploy::runtime
