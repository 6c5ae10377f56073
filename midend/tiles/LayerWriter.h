// The steps of a nest that follow from a layer's loads and its store.
#pragma once

#include "midend/layers/Nest.h"
#include "midend/tiles/NestWriter.h"

namespace deploy::tile {

class LayerWriter : protected NestWriter {
protected:
  LayerWriter(mlir::OpBuilder &builder, LayerOp layer, const mlir::IRMapping &tensors,
              KernelTable &kernels)
      : NestWriter(builder, layer.getLoc(), tensors, kernels), layer(layer),
        dims(analyseDims(layer)) {}

  NestOp beginLayer(DimSet streamed, DimSet whole);

  Value loadTile(array::LoadOp source, const Layout &layout);
  /// In blocks. A constant repeats along an axis in which it does not vary.
  Value loadBlocks(array::LoadOp source, kernel::Storage storage, const Axis &rows,
                   const Axis &lanes);
  /// An operand of a product as it arrives, with what lies past the end of k zeroed.
  Value loadRawFactor(array::LoadOp source, const Axis &rows, const Axis &k, bool isTransposed);

  void storeResult(Value buffer);

  LayerOp layer;
  llvm::DenseMap<Value, DimSet> dims;
};

} // namespace deploy::tile
