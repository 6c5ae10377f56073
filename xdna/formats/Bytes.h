// Little-endian fields in byte buffers, with every read checked against the buffer's end.
#pragma once

#include "support/Error.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

namespace deploy::xdna {

static_assert(std::endian::native == std::endian::little, "fields are copied, not swapped");

class ByteReader {
public:
  /// `what` names the file or its part in errors, and outlives the reader.
  ByteReader(std::span<const uint8_t> bytes, std::string_view what) : bytes(bytes), what(what) {}

  std::span<const uint8_t> slice(uint64_t offset, uint64_t size) const {
    if (offset > bytes.size() || size > bytes.size() - offset)
      throw InputError("the {} is truncated: it has {} bytes, but needs {} at offset {}", what,
                       bytes.size(), size, offset);
    return bytes.subspan(offset, size);
  }

  template <typename T = uint32_t>
  T get(uint64_t offset) const {
    T value;
    std::memcpy(&value, slice(offset, sizeof value).data(), sizeof value);
    return value;
  }

  std::vector<uint32_t> words(uint64_t offset, uint64_t count) const {
    const auto source = slice(offset, count * sizeof(uint32_t));
    std::vector<uint32_t> result(count);
    std::ranges::copy(source, reinterpret_cast<uint8_t *>(result.data()));
    return result;
  }

private:
  std::span<const uint8_t> bytes;
  std::string_view what;
};

/// A buffer that grows, with zeros, to hold whatever is put in it.
class ByteWriter {
public:
  void putBytes(size_t offset, std::span<const uint8_t> data) {
    bytes.resize(std::max(bytes.size(), offset + data.size()));
    std::ranges::copy(data, bytes.data() + offset);
  }
  void putText(size_t offset, std::string_view text) {
    putBytes(offset, {reinterpret_cast<const uint8_t *>(text.data()), text.size()});
  }
  template <typename T = uint32_t>
  void put(size_t offset, std::type_identity_t<T> value) {
    putBytes(offset, {reinterpret_cast<const uint8_t *>(&value), sizeof value});
  }

  void appendWords(std::span<const uint32_t> words) {
    putBytes(size(), {reinterpret_cast<const uint8_t *>(words.data()), words.size_bytes()});
  }
  void append(std::initializer_list<uint32_t> words) { appendWords(words); }

  /// Appends `count` zeros and returns where they start.
  uint32_t reserve(size_t count) {
    const uint32_t start = size();
    bytes.resize(start + count);
    return start;
  }
  void align(size_t alignment) { reserve((alignment - size() % alignment) % alignment); }
  uint32_t size() const { return static_cast<uint32_t>(bytes.size()); }

  std::vector<uint8_t> bytes;
};

/// The checksum of a PDI's or a CDO's header: the complement of the sum of its other words.
inline uint32_t headerChecksum(std::span<const uint32_t> words) {
  uint32_t sum = 0;
  for (const uint32_t word : words)
    sum += word;
  return ~sum;
}

} // namespace deploy::xdna
