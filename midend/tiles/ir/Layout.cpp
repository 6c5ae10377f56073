// How a nest is cut into tiles, and how a tile lies in a core's memory.

#include "midend/kernel/Panels.h"
#include "midend/tiles/ir/TileOps.h"

using namespace mlir;

namespace deploy::tile {

using kernel::kBlockSide;

Shape Tiling::stepsFor(ArrayRef<int64_t> sizes) const {
  Shape steps;
  for (auto [dim, size] : enumerate(sizes))
    steps.push_back(divideUp(size, tile[dim] * spread(int64_t(dim))));
  return steps;
}

Tiling Tiling::from(TilingAttr attribute) {
  return {Shape(attribute.getTile().asArrayRef()),
          attribute.getOrder() ? Shape(attribute.getOrder().asArrayRef())
                               : llvm::to_vector<6>(seq(attribute.getTile().size())),
          attribute.getRowDim(),
          attribute.getRows(),
          attribute.getColumnDim(),
          attribute.getColumns(),
          attribute.getBuffering(),
          attribute.getResident(),
          attribute.getScriptBytes()};
}

TilingAttr Tiling::toAttribute(MLIRContext *context) const {
  return TilingAttr::get(context, DenseI64ArrayAttr::get(context, tile),
                         llvm::is_sorted(order) ? nullptr : DenseI64ArrayAttr::get(context, order),
                         rows, rowDim, columns, columnDim, buffering, resident, scriptBytes);
}

DimSet Layout::taps() const {
  DimSet set = 0;
  for (const Axis &axis : axes)
    set |= axis.window ? dimBit(axis.window.tap) : 0;
  return set;
}

DimSet Layout::dims() const {
  DimSet set = taps();
  for (const Axis &axis : axes)
    set |= axis.dimSet();
  return set;
}

int64_t Layout::bytes(ArrayRef<int64_t> tile) const {
  if (isPanel()) {
    auto [rows, depth] = grid(tile);
    if (encoding == Encoding::Codes)
      return rows * depth / kernel::kMatmulKGranule * codes.pitchBytes();
    return (encoding == Encoding::Nibbles ? kernel::nibbleBytes(rows, depth)
                                          : kernel::panelBytes(rows, depth)) *
           (axes.size() > 2 ? axes[2].extent(tile) : 1);
  }
  int64_t product = elementBytes(storage);
  for (const Axis &axis : axes)
    product *= axis.padded(tile);
  return product;
}

int64_t Layout::rowStride(int64_t dim, ArrayRef<int64_t> tile) const {
  int64_t stride = elementBytes(storage);
  for (const Axis &axis : reverse(axes)) {
    if (is_contained(axis.dims, dim))
      return stride * axis.window.stride;
    if (axis.window && axis.window.tap == dim)
      return stride * axis.window.dilation;
    stride *= axis.padded(tile);
  }
  return 0;
}

std::array<int64_t, 2> Layout::blockStrides(ArrayRef<int64_t> tile) const {
  if (isPanel())
    return {};
  int64_t row = kBlockSide * elementBytes(storage);
  return {axes[0].repeats ? 0 : row * kBlockSide, axes[1].repeats ? 0 : row * axes[0].padded(tile)};
}

std::array<int64_t, 2> Layout::grid(ArrayRef<int64_t> extent) const {
  return {axes[0].padded(extent) / kBlockSide, axes[1].padded(extent) / kBlockSide};
}

static bool addTerms(Indexing &indexing, AffineExpr expression, int64_t factor) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return indexing.offset += factor * constant.getValue(), true;
  if (auto dim = dyn_cast<AffineDimExpr>(expression))
    return indexing.strides[dim.getPosition()] += factor, true;
  if (isa<AffineSymbolExpr>(expression))
    return indexing.scalarStride += factor, true;
  auto binary = cast<AffineBinaryOpExpr>(expression);
  if (binary.getKind() == AffineExprKind::Add)
    return addTerms(indexing, binary.getLHS(), factor) &&
           addTerms(indexing, binary.getRHS(), factor);
  auto multiple = dyn_cast<AffineConstantExpr>(binary.getRHS());
  return binary.getKind() == AffineExprKind::Mul && multiple &&
         addTerms(indexing, binary.getLHS(), factor * multiple.getValue());
}

std::optional<Indexing> Indexing::of(AffineMap map) {
  Indexing indexing{.strides = Shape(map.getNumDims(), 0)};
  if (map.getNumResults() != 1 || !addTerms(indexing, map.getResult(0), 1))
    return std::nullopt;
  return indexing;
}

AffineMap Indexing::toMap(MLIRContext *context) const {
  AffineExpr sum = getAffineConstantExpr(0, context);
  for (auto [dim, stride] : enumerate(strides))
    sum = sum + getAffineDimExpr(dim, context) * stride;
  sum = sum + getAffineSymbolExpr(0, context) * scalarStride + offset;
  return AffineMap::get(strides.size(), scalarStride != 0, sum);
}

DimSet Indexing::dims() const {
  DimSet set = 0;
  for (auto [dim, stride] : enumerate(strides))
    set |= stride != 0 ? dimBit(int64_t(dim)) : 0;
  return set;
}

} // namespace deploy::tile
