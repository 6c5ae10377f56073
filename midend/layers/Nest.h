// Analysis and reindexing of a layer's loop nest.
#pragma once

#include "midend/array/Dims.h"
#include "midend/layers/View.h"
#include "midend/nn/Recurrence.h"

namespace deploy::array {

/// The view that an array.load or an array.store walks.
View viewOf(mlir::Operation *access);
/// The dimensions that an array.load or an array.store steps over.
DimSet accessDims(mlir::Operation *access);
/// The dimensions that an array.contract or an array.reduce consumes; none for any other op.
DimSet reducedDims(mlir::Operation *op);
/// A layer's loads and then its store.
llvm::SmallVector<mlir::Operation *> accessesOf(LayerOp layer);
/// The same without the loads of constants.
llvm::SmallVector<mlir::Operation *> tensorAccesses(LayerOp layer);
/// The tensor of an array.load or an array.store; null for a load of a constant.
TensorOp tensorOf(mlir::Operation *access);

nn::Recurrence recurrenceOf(RecurOp op);

/// How many points a layer's nest has in some of its dimensions, or in all.
double pointsOf(LayerOp layer, DimSet dims = ~DimSet{0});

/// The dimensions along which each value of a layer's body varies.
llvm::DenseMap<mlir::Value, DimSet> analyseDims(LayerOp layer);

/// Equal for layers that differ only in where their tensors lie and in what their constants hold.
Shape signatureOf(LayerOp layer);

/// Says, for a dimension of a new nest, how far one step goes in an old one.
struct Origin {
  /// Negative if the old nest does not vary along the new dimension.
  int64_t dim = -1;
  int64_t steps = 1;
};

/// Copies the body of `source` to the end of `target`, which has one Origin for each dimension.
/// Loads that `values` maps already are left out, as is the store unless `withStore`.
void cloneInto(LayerOp target, LayerOp source, ArrayRef<Origin> origins, mlir::IRMapping &values,
               bool withStore);

/// Replaces a layer by one without repeated or unused ops, in which no dimension has size 1 and no
/// two could be joined without hiding a window.
LayerOp simplify(LayerOp layer);

/// `value` as it would be after a store to a tensor of `elementType` and a load.
mlir::Value wrapTo(mlir::OpBuilder &builder, mlir::Value value, mlir::Type elementType);

} // namespace deploy::array
