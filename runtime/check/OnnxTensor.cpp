// A TensorProto keeps its elements in raw_data, or in a field that depends on their type.
#include "runtime/check/OnnxTensor.h"

#include "support/Error.h"

#include <cstring>

namespace deploy::runtime {
namespace {

/// A narrower element lies in the low bytes of its entry; a 16-bit float as its bits.
template <typename Field>
Tensor fromField(ElementType type, Shape shape, const Field &field) {
  size_t size = bundle::elementBytes(type);
  std::vector<std::byte> bytes(field.size() * size);
  for (int index = 0; index < field.size(); ++index)
    std::memcpy(&bytes[index * size], &field[index], size);
  return {type, std::move(shape), bytes};
}

} // namespace

Tensor tensorFromProto(const onnx::TensorProto &proto) {
  std::optional<ElementType> type = bundle::typeFromOnnx(proto.data_type());
  if (!type)
    throw InputError("the element type {} ({}) is not supported", proto.data_type(),
                     onnx::TensorProto::DataType_Name(proto.data_type()));
  if (proto.data_location() == onnx::TensorProto::EXTERNAL)
    throw InputError("the tensor's data lies in another file");
  Shape shape(proto.dims().begin(), proto.dims().end());
  if (proto.has_raw_data())
    return {*type, shape, std::as_bytes(std::span(proto.raw_data()))};
  switch (*type) {
  case ElementType::Float32:
    return fromField(*type, shape, proto.float_data());
  case ElementType::Float64:
    return fromField(*type, shape, proto.double_data());
  case ElementType::Int64:
    return fromField(*type, shape, proto.int64_data());
  case ElementType::UInt32:
  case ElementType::UInt64:
    return fromField(*type, shape, proto.uint64_data());
  default:
    return fromField(*type, shape, proto.int32_data());
  }
}

} // namespace deploy::runtime
