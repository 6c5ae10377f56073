// The steps of a nest that follow from a layer's loads and its store.

#include "midend/tiles/LayerWriter.h"

#include "midend/kernel/Panels.h"

using namespace mlir;

namespace deploy::tile {

/// What the model asks of a layer, without padding or the split of an operand.
static WorkAttr describe(LayerOp layer, const DenseMap<Value, DimSet> &dims, ArrayAttr nodes) {
  int64_t macs = 0, operations = 0;
  for (Operation &op : *layer.getBody()) {
    if (isa<array::LoadOp, array::StoreOp, arith::ConstantOp>(op))
      continue;
    DimSet varying = reducedDims(&op);
    for (Value operand : op.getOperands())
      varying |= dims.lookup(operand);
    int64_t points = 1;
    for (int64_t dim : toDims(varying))
      points *= layer.getSizes()[dim];
    (isa<ContractOp>(op) ? macs : operations) += points;
  }
  return WorkAttr::get(layer.getContext(), nodes, macs, operations, layer.getPrecise());
}

static Indexing indexingOf(Operation *access) {
  View view = viewOf(access);
  return {view.offset, view.strides};
}

NestOp LayerWriter::beginLayer(DimSet streamed, DimSet whole) {
  return begin(layer.getSizes(), streamed, whole, describe(layer, dims, nodeNames()));
}

Value LayerWriter::loadTile(array::LoadOp source, const Layout &layout) {
  return load(source.getSource(), indexingOf(source), layout);
}

Value LayerWriter::loadBlocks(array::LoadOp source, kernel::Storage storage, const Axis &rows,
                              const Axis &lanes) {
  Layout layout{storage, Encoding::Blocks, {rows, lanes}};
  for (Axis &axis : layout.axes)
    if (!tensorOf(source) && (axis.dimSet() & accessDims(source)) == 0)
      axis = {.granule = kernel::kBlockSide, .repeats = true};
  return loadTile(source, layout);
}

Value LayerWriter::loadRawFactor(array::LoadOp source, const Axis &rows, const Axis &k,
                                 bool isTransposed) {
  Layout layout{tensorOf(source).getStorage(), Encoding::Blocks, {rows, k}};
  Value buffer = loadTile(source, isTransposed ? transposed(layout) : layout);
  clear(buffer, k);
  return buffer;
}

void LayerWriter::storeResult(Value buffer) {
  array::StoreOp result = layer.getStore();
  store(buffer, result.getTensor(), indexingOf(result), result.getShiftAttr());
}

} // namespace deploy::tile
