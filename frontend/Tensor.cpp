// A tensor of any fixed-width ONNX type whose value is known at compile time.

#include "frontend/Tensor.h"

#include "bundle/ElementType.h"
#include "frontend/Limits.h"
#include "support/Error.h"
#include "support/Text.h"

#include "llvm/ADT/APFloat.h"

using onnx::TensorProto;

namespace deploy::frontend {

std::string typeName(DataType type) {
  if (!TensorProto::DataType_IsValid(type))
    return std::format("type {}", type);
  return llvm::StringRef(TensorProto::DataType_Name(type)).lower();
}

bool isFloat(DataType type) {
  std::optional<bundle::ElementType> element = bundle::typeFromOnnx(type);
  return element && bundle::isFloat(*element);
}

std::optional<int> bitWidth(DataType type) {
  if (std::optional<bundle::ElementType> element = bundle::typeFromOnnx(type))
    return 8 * bundle::elementBytes(*element);
  switch (type) {
  case TensorProto::FLOAT8E4M3FN:
  case TensorProto::FLOAT8E4M3FNUZ:
  case TensorProto::FLOAT8E5M2:
  case TensorProto::FLOAT8E5M2FNUZ:
  case TensorProto::FLOAT8E8M0:
    return 8;
  case TensorProto::INT4:
  case TensorProto::UINT4:
  case TensorProto::FLOAT4E2M1:
    return 4;
  case TensorProto::INT2:
  case TensorProto::UINT2:
    return 2;
  default:
    return std::nullopt;
  }
}

int64_t checkedElementCount(llvm::ArrayRef<int64_t> shape, std::string_view what) {
  if (shape.size() > kMaxRank)
    throw InputError("{} has {} axes; the limit is {}", what, shape.size(), kMaxRank);
  int64_t count = 1;
  for (int64_t size : shape) {
    if (size < 0)
      throw InputError("{} has the negative size {}", what, size);
    // A size of 0 must not hide the others, whose products serve as strides.
    if (llvm::MulOverflow(count, std::max<int64_t>(size, 1), count) || count > kMaxTensorElements)
      throw InputError("{} has the shape {}; the limit for a tensor is {} elements", what,
                       bundle::formatShape(shape), kMaxTensorElements);
  }
  return llvm::is_contained(shape, 0) ? 0 : count;
}

Tensor Tensor::fromBytes(DataType type, Shape shape, std::string bytes) {
  auto owner = std::make_shared<std::string>(std::move(bytes));
  return {type, std::move(shape), {owner->data(), owner->size()}, owner};
}

/// The low `width` bytes of each value.
template <typename Values>
static std::string pack(const Values &values, size_t width) {
  std::string bytes;
  bytes.reserve(values.size() * width);
  for (const auto &value : values)
    bytes.append(reinterpret_cast<const char *>(&value), width);
  return bytes;
}

Tensor Tensor::fromFloats(Shape shape, llvm::ArrayRef<float> values) {
  return fromBytes(TensorProto::FLOAT, std::move(shape),
                   {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(float)});
}

Tensor Tensor::fromIntegers(Shape shape, llvm::ArrayRef<int64_t> values) {
  return fromBytes(TensorProto::INT64, std::move(shape), pack(values, sizeof(int64_t)));
}

static std::string takeBytes(TensorProto &proto, size_t width) {
  if (!proto.raw_data().empty())
    return std::move(*proto.mutable_raw_data());
  switch (proto.data_type()) {
  case TensorProto::FLOAT:
    return pack(proto.float_data(), width);
  case TensorProto::DOUBLE:
    return pack(proto.double_data(), width);
  case TensorProto::INT64:
    return pack(proto.int64_data(), width);
  case TensorProto::UINT32:
  case TensorProto::UINT64:
    return pack(proto.uint64_data(), width);
  default:
    return pack(proto.int32_data(), width);
  }
}

Tensor Tensor::take(TensorProto &proto) {
  std::string what = "the tensor " + quote(proto.name());
  Shape shape(proto.dims().begin(), proto.dims().end());
  int64_t count = checkedElementCount(shape, what);
  std::optional<int> bits = bitWidth(proto.data_type());
  if (!bits)
    throw InputError("{} has the unsupported type {}", what, typeName(proto.data_type()));
  Tensor tensor = fromBytes(proto.data_type(), shape, takeBytes(proto, std::max(*bits / 8, 1)));
  if (tensor.bytes.size() != tensor.expectedBytes())
    throw InputError("{} holds {} bytes, but its {} elements of {} need {}", what,
                     tensor.bytes.size(), count, typeName(tensor.type), tensor.expectedBytes());
  TensorProto().Swap(&proto);
  return tensor;
}

int64_t Tensor::size() const {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

size_t Tensor::expectedBytes() const { return (size() * bitWidth(type).value_or(0) + 7) / 8; }

bool Tensor::isNumeric() const { return bundle::typeFromOnnx(type).has_value(); }

template <typename T>
static T read(llvm::ArrayRef<char> bytes, int64_t index) {
  T value;
  std::memcpy(&value, &bytes[index * sizeof(T)], sizeof(T));
  return value;
}

static float halfToFloat(uint16_t bits) {
  static const std::vector<float> table = [] {
    std::vector<float> values;
    for (uint32_t i = 0; i <= UINT16_MAX; ++i)
      values.push_back(
          llvm::APFloat(llvm::APFloat::IEEEhalf(), llvm::APInt(16, i)).convertToFloat());
    return values;
  }();
  return table[bits];
}

double Tensor::number(int64_t index) const {
  switch (type) {
  case TensorProto::FLOAT:
    return read<float>(bytes, index);
  case TensorProto::DOUBLE:
    return read<double>(bytes, index);
  case TensorProto::FLOAT16:
    return halfToFloat(read<uint16_t>(bytes, index));
  case TensorProto::BFLOAT16:
    return std::bit_cast<float>(uint32_t{read<uint16_t>(bytes, index)} << 16);
  default:
    return static_cast<double>(integer(index));
  }
}

int64_t Tensor::integer(int64_t index) const {
  switch (type) {
  case TensorProto::INT8:
    return read<int8_t>(bytes, index);
  case TensorProto::INT16:
    return read<int16_t>(bytes, index);
  case TensorProto::UINT16:
    return read<uint16_t>(bytes, index);
  case TensorProto::INT32:
    return read<int32_t>(bytes, index);
  case TensorProto::UINT32:
    return read<uint32_t>(bytes, index);
  case TensorProto::INT64:
  case TensorProto::UINT64:
    return read<int64_t>(bytes, index);
  default:
    return isFloat(type) ? std::llround(number(index)) : read<uint8_t>(bytes, index);
  }
}

std::vector<int64_t> Tensor::integers() const {
  std::vector<int64_t> values;
  for (int64_t index : llvm::seq(size()))
    values.push_back(integer(index));
  return values;
}

Tensor Tensor::toFloat() const {
  if (type == TensorProto::FLOAT)
    return *this;
  std::shared_ptr<std::vector<float>> values = floats ? floats->lock() : nullptr;
  if (!values) {
    values = std::make_shared<std::vector<float>>(size());
    for (auto [index, value] : llvm::enumerate(*values))
      value = static_cast<float>(number(static_cast<int64_t>(index)));
  }
  if (floats)
    *floats = values;
  llvm::ArrayRef data(reinterpret_cast<const char *>(values->data()),
                      values->size() * sizeof(float));
  return {TensorProto::FLOAT, shape, data, values};
}

TensorProto Tensor::toProto(const std::string &name) const {
  TensorProto proto;
  proto.set_name(name);
  proto.set_data_type(type);
  proto.mutable_dims()->Add(shape.begin(), shape.end());
  proto.set_raw_data(bytes.data(), bytes.size());
  return proto;
}

} // namespace deploy::frontend
