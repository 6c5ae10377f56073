// Lays a tile of a constant out as the cores want it.

#include "midend/phases/ConstantTiles.h"

#include "midend/kernel/Panels.h"
#include "midend/nn/Constants.h"
#include "xdna/numbers/Bf16.h"

using namespace llvm;

namespace deploy::tile {
namespace {

using kernel::kBlockSide;
using kernel::Storage;

struct ConstantView {
  const Layout &layout;
  const Indexing &indexing;
  ArrayRef<int64_t> sizes;
  /// The index of the tile's first element.
  int64_t first = 0;
};

/// Far enough below zero that a sum of offsets stays negative.
constexpr int64_t kOutside = INT64_MIN / 4;

/// For each position of an axis, what it adds to the index of the constant's element.
std::vector<int64_t> offsetsAlong(const Axis &axis, const ConstantView &constant,
                                  ArrayRef<int64_t> tile, ArrayRef<int64_t> origin) {
  std::vector<int64_t> offsets = {0};
  for (int64_t dim : axis.dims) {
    std::vector<int64_t> inner;
    for (int64_t outer : offsets)
      for (int64_t index : seq(tile[dim]))
        inner.push_back(outer >= 0 && origin[dim] + index < constant.sizes[dim]
                            ? outer + index * constant.indexing.strides[dim]
                            : kOutside);
    offsets = std::move(inner);
  }
  offsets.resize(axis.padded(tile), axis.repeats ? 0 : kOutside);
  return offsets;
}

/// The indices of a tile's elements, in row-major order of its axes; negative outside the constant.
std::vector<int64_t> indicesOf(const ConstantView &constant, ArrayRef<int64_t> tile,
                               ArrayRef<int64_t> origin) {
  std::vector<int64_t> indices = {constant.first};
  for (const Axis &axis : constant.layout.axes) {
    std::vector<int64_t> offsets = offsetsAlong(axis, constant, tile, origin), inner;
    inner.reserve(indices.size() * offsets.size());
    for (int64_t outer : indices)
      for (int64_t offset : offsets)
        inner.push_back(outer + offset);
    indices = std::move(inner);
  }
  return indices;
}

kernel::PanelPart partOf(Encoding encoding) {
  return encoding == Encoding::Panel      ? kernel::PanelPart::High
         : encoding == Encoding::LowPanel ? kernel::PanelPart::Low
                                          : kernel::PanelPart::Nibbles;
}

void encodePanel(MutableArrayRef<uint8_t> bytes, const ConstantView &constant,
                 const nn::ConstantData &data, ArrayRef<int64_t> tile, ArrayRef<int64_t> origin) {
  // The last panel along k is only as deep as the product will take it to be.
  Shape extent(tile);
  for (int64_t dim : constant.layout.axes[1].dims)
    extent[dim] = std::min(tile[dim], constant.sizes[dim] - origin[dim]);
  kernel::MatrixView matrix{data.bytes().data(),
                            offsetsAlong(constant.layout.axes[0], constant, extent, origin),
                            offsetsAlong(constant.layout.axes[1], constant, extent, origin)};
  for (int64_t &row : matrix.rows)
    row += constant.first;
  for (std::vector<int64_t> *offsets : {&matrix.rows, &matrix.columns})
    for (int64_t &offset : *offsets)
      offset = data.isSplat() && offset > kOutside / 2 ? 0 : offset;
  kernel::packPanel(bytes, matrix, partOf(constant.layout.encoding));
}

uint32_t bitsOf(const nn::ConstantData &data, int64_t index, Storage storage) {
  if (!isFloat(storage))
    return uint32_t(int32_t(data.number(index)));
  float value = xdna::keepFiniteInBf16(data.at<float>(index));
  return storage == Storage::BF16 ? xdna::toBf16(value) : std::bit_cast<uint32_t>(value);
}

void encode(MutableArrayRef<uint8_t> bytes, const ConstantView &constant,
            const nn::ConstantData &data, ArrayRef<int64_t> tile, ArrayRef<int64_t> origin) {
  if (constant.layout.isPanel())
    return encodePanel(bytes, constant, data, tile, origin);

  std::vector<int64_t> indices = indicesOf(constant, tile, origin);
  int64_t width = elementBytes(constant.layout.storage),
          lanes = constant.layout.axes.back().padded(tile);
  int64_t rows = std::ssize(indices) / lanes;
  for (int64_t row : seq(rows)) {
    for (int64_t lane : seq(lanes)) {
      int64_t place = row * lanes + lane, index = indices[place];
      if (constant.layout.encoding == Encoding::Blocks)
        place = (lane / kBlockSide * rows + row) * kBlockSide + lane % kBlockSide;
      uint32_t bits = index < 0 ? 0 : bitsOf(data, index, constant.layout.storage);
      for (int64_t byte : seq(width))
        bytes[place * width + byte] = uint8_t(bits >> 8 * byte);
    }
  }
}

} // namespace

void encodeConstantTile(MutableArrayRef<uint8_t> bytes, const TiledNest &nest, const Action &load,
                        ArrayRef<int64_t> origin) {
  Layout layout = nest.flow.layoutOf(load);
  Axis matrices = layout.matrices();
  if (!matrices.dims.empty())
    layout.axes.pop_back();
  ConstantView constant{layout, load.indexing, nest.flow.sizes};
  ArrayRef<int64_t> tile = nest.tiling.tile;
  for (auto [index, offset] : enumerate(offsetsAlong(matrices, constant, tile, origin))) {
    constant.first = nest.flow.elementAt(load, origin) + offset;
    encode(bytes.drop_front(index * layout.bytes(tile)), constant,
           *nn::ConstantData::of(load.tensor), tile, origin);
  }
}

} // namespace deploy::tile
