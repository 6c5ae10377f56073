// Lays constants out as the cores want them, and collects them in the constants buffer.

#include "midend/schedule/ConstantPool.h"

#include "xdna/numbers/Bf16.h"

#include "llvm/Support/xxhash.h"

using namespace llvm;
using namespace deploy;
using namespace deploy::array;
using kernel::kBlockSide;
using kernel::Storage;

namespace {

/// Two lines of the host's cache, so that no burst starts within one.
constexpr int64_t kAlignmentBytes = 128;

/// Far enough below zero that a sum of offsets stays negative.
constexpr int64_t kOutside = INT64_MIN / 4;

/// For each position of an axis, what it adds to the index of the constant's element.
std::vector<int64_t> offsetsAlong(const Axis &axis, const Slot &slot, ArrayRef<int64_t> tile,
                                  ArrayRef<int64_t> origin) {
  std::vector<int64_t> offsets = {0};
  for (int64_t dim : axis.dims) {
    std::vector<int64_t> inner;
    for (int64_t outer : offsets)
      for (int64_t index : seq(tile[dim]))
        inner.push_back(outer >= 0 && origin[dim] + index < slot.view.shape[dim]
                            ? outer + index * slot.view.strides[dim]
                            : kOutside);
    offsets = std::move(inner);
  }
  offsets.resize(axis.padded(tile), axis.repeats ? 0 : kOutside);
  return offsets;
}

/// The indices of a tile's elements, in row-major order of its axes; negative outside the constant.
std::vector<int64_t> indicesOf(const Slot &slot, ArrayRef<int64_t> tile, ArrayRef<int64_t> origin) {
  std::vector<int64_t> indices = {slot.view.offset};
  for (auto [index, stride] : zip_equal(origin, slot.view.strides))
    indices.front() += index * stride;
  for (const Axis &axis : slot.axes) {
    std::vector<int64_t> offsets = offsetsAlong(axis, slot, tile, origin), inner;
    inner.reserve(indices.size() * offsets.size());
    for (int64_t outer : indices)
      for (int64_t offset : offsets)
        inner.push_back(outer + offset);
    indices = std::move(inner);
  }
  return indices;
}

void appendPanel(std::vector<uint8_t> &bytes, const Slot &slot, const nn::ConstantData &data,
                 ArrayRef<int64_t> tile, ArrayRef<int64_t> origin) {
  // The last panel along k is only as deep as the product will take it to be.
  Shape extent(tile);
  for (int64_t dim : slot.axes[1].dims)
    extent[dim] = std::min(tile[dim], slot.view.shape[dim] - origin[dim]);
  std::vector<int64_t> indices = indicesOf(slot, extent, origin);
  std::vector<float> values(indices.size());
  for (auto [value, index] : zip_equal(values, indices))
    value = index < 0 ? 0 : data.at<float>(index);
  append_range(bytes, kernel::packPanel(values, slot.axes[0].padded(extent) / kBlockSide,
                                        slot.axes[1].padded(extent) / kBlockSide, slot.part));
}

uint32_t bitsOf(const nn::ConstantData &data, int64_t index, Storage storage) {
  if (!isFloat(storage))
    return uint32_t(int32_t(data.number(index)));
  float value = xdna::keepFiniteInBf16(data.at<float>(index));
  return storage == Storage::BF16 ? xdna::toBf16(value) : std::bit_cast<uint32_t>(value);
}

} // namespace

void array::appendConstantTile(std::vector<uint8_t> &bytes, const Slot &slot,
                               ArrayRef<int64_t> tile, ArrayRef<int64_t> origin) {
  nn::ConstantData data = *nn::ConstantData::of(slot.view.source);
  size_t start = bytes.size();
  if (slot.format == Slot::Format::Panel)
    appendPanel(bytes, slot, data, tile, origin);
  bytes.resize(start + slot.bytes(tile));
  if (slot.format == Slot::Format::Panel)
    return;

  std::vector<int64_t> indices = indicesOf(slot, tile, origin);
  int64_t width = elementBytes(slot.storage), lanes = slot.axes.back().padded(tile);
  int64_t rows = std::ssize(indices) / lanes;
  for (int64_t row : seq(rows)) {
    for (int64_t lane : seq(lanes)) {
      int64_t place = row * lanes + lane, index = indices[place];
      if (slot.format == Slot::Format::Blocks)
        place = (lane / kBlockSide * rows + row) * kBlockSide + lane % kBlockSide;
      uint32_t bits = index < 0 ? 0 : bitsOf(data, index, slot.storage);
      for (int64_t byte : seq(width))
        bytes[start + place * width + byte] = uint8_t(bits >> 8 * byte);
    }
  }
}

int64_t ConstantPool::reserve(int64_t bytes) {
  int64_t address = alignUp(std::ssize(contents), kAlignmentBytes);
  contents.resize(address + bytes);
  return address;
}

int64_t ConstantPool::add(ArrayRef<uint8_t> bytes) {
  uint64_t hash = xxh3_64bits(bytes);
  for (auto [_, address] : make_range(addressesByHash.equal_range(hash)))
    if (ArrayRef(contents).drop_front(address).take_front(bytes.size()) == bytes)
      return address;
  int64_t address = reserve(std::ssize(bytes));
  copy(bytes, contents.begin() + address);
  addressesByHash.emplace(hash, address);
  return address;
}
