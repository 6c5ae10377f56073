// An .npy file is a magic string, a version, a Python dictionary as text, and the elements.
#include "runtime/check/Npy.h"

#include "runtime/Convert.h"
#include "support/Error.h"
#include "support/File.h"
#include "support/Text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

namespace deploy::runtime {
namespace {

using TypeCode = std::pair<std::string_view, ElementType>;

constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {"f2", ElementType::Float16},
    {"f4", ElementType::Float32},
    {"f8", ElementType::Float64},
    {"i1", ElementType::Int8},
    {"i2", ElementType::Int16},
    {"i4", ElementType::Int32},
    {"i8", ElementType::Int64},
    {"u1", ElementType::UInt8},
    {"u2", ElementType::UInt16},
    {"u4", ElementType::UInt32},
    {"u8", ElementType::UInt64},
    {"b1", ElementType::Bool},
    // NumPy saves ml_dtypes.bfloat16 as two raw bytes.
    {"V2", ElementType::BFloat16},
});

constexpr size_t kVersionEnd = kNpyMagic.size() + 2;
/// NumPy's own limit.
constexpr size_t kMaxRank = 64;

InputError badHeader() { return InputError("its .npy header is damaged"); }

/// The rest of the header from the value of `key` on.
std::string_view valueOf(std::string_view header, std::string_view key) {
  size_t start = header.find_first_not_of(": ", header.find(':', header.find(key)));
  if (start == header.npos)
    throw badHeader();
  return header.substr(start);
}

/// From `'<f4'`, the type and whether it is big-endian.
std::pair<ElementType, bool> parseType(std::string_view value) {
  if (value.front() == '[')
    throw InputError("it is a structured array, not a tensor");
  std::string_view text = value.substr(1, value.find(value.front(), 1) - 1);
  std::string_view code = text.substr(std::min(text.find_first_not_of("<>|="), text.size()));
  if (code.starts_with('O'))
    throw InputError("it holds pickled Python objects, which are never loaded; save plain arrays");
  const auto *row = std::ranges::find(kTypeCodes, code, &TypeCode::first);
  if (row == kTypeCodes.end())
    throw InputError("its element type {} is not supported", quote(text));
  return {row->second, text.starts_with('>')};
}

Shape parseShape(std::string_view value) {
  if (value.front() != '(')
    throw badHeader();
  Shape shape;
  for (value.remove_prefix(1); shape.size() <= kMaxRank;) {
    // Python 2 wrote an L after long integers.
    value.remove_prefix(std::min(value.find_first_not_of(", L"), value.size()));
    if (value.starts_with(')'))
      return shape;
    auto [end, error] = std::from_chars(value.begin(), value.end(), shape.emplace_back());
    if (error != std::errc())
      break;
    value = {end, value.end()};
  }
  throw badHeader();
}

void swapBytes(Tensor &tensor) {
  size_t size = bundle::elementBytes(tensor.type());
  std::span<std::byte> bytes = tensor.bytes();
  for (size_t offset = 0; offset < bytes.size(); offset += size)
    std::ranges::reverse(bytes.subspan(offset, size));
}

Tensor fromFortranOrder(const Tensor &tensor) {
  const Shape &shape = tensor.shape();
  std::vector<int64_t> strides = bundle::denseStrides(Shape(shape.rbegin(), shape.rend()));
  std::ranges::reverse(strides);
  Tensor result(tensor.type(), shape);
  convertElements(shape, tensor.bytes().data(), {tensor.type(), strides}, result.bytes().data(),
                  {tensor.type(), bundle::denseStrides(shape)});
  return result;
}

} // namespace

Tensor parseNpy(std::span<const uint8_t> bytes) {
  if (!asText(bytes).starts_with(kNpyMagic))
    throw InputError("it is not in NumPy's .npy format");
  uint32_t headerBytes = 0;
  if (bytes.size() < kVersionEnd + sizeof headerBytes)
    throw badHeader();
  size_t lengthBytes = bytes[kNpyMagic.size()] == 1 ? 2 : 4;
  std::memcpy(&headerBytes, &bytes[kVersionEnd], lengthBytes);
  bytes = bytes.subspan(kVersionEnd + lengthBytes);
  if (headerBytes > bytes.size())
    throw badHeader();

  std::string_view header = asText(bytes.first(headerBytes));
  auto [type, isBigEndian] = parseType(valueOf(header, "descr"));
  Tensor tensor(type, parseShape(valueOf(header, "shape")),
                std::as_bytes(bytes.subspan(headerBytes)));
  if (isBigEndian)
    swapBytes(tensor);
  return valueOf(header, "fortran_order").starts_with("True") ? fromFortranOrder(tensor) : tensor;
}

std::vector<uint8_t> formatNpy(const Tensor &tensor) {
  constexpr size_t kHeaderAlignment = 64;
  if (tensor.type() == ElementType::BFloat16)
    return formatNpy(tensor.convert(ElementType::Float32));
  std::string shape;
  for (int64_t size : tensor.shape())
    shape += std::format("{},", size);
  std::string header =
      std::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}",
                  std::ranges::find(kTypeCodes, tensor.type(), &TypeCode::second)->first, shape);
  while ((kVersionEnd + 2 + header.size() + 1) % kHeaderAlignment != 0)
    header += ' ';
  header += '\n';

  std::vector<uint8_t> bytes(kNpyMagic.begin(), kNpyMagic.end());
  bytes.insert(bytes.end(), {1, 0, uint8_t(header.size()), uint8_t(header.size() >> 8)});
  bytes.insert(bytes.end(), header.begin(), header.end());
  const auto *data = reinterpret_cast<const uint8_t *>(tensor.bytes().data());
  bytes.insert(bytes.end(), data, data + tensor.bytes().size());
  return bytes;
}

} // namespace deploy::runtime
