// Local simplifications of nn ops: identities, chains of data movement, and the inputs of maps.

#include "midend/nn/Constants.h"
#include "midend/nn/NnOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;

namespace deploy::nn {

static Shape computeElementwiseSum(ArrayRef<int64_t> lhs, ArrayRef<int64_t> rhs) {
  Shape sum;
  for (auto [a, b] : llvm::zip_equal(lhs, rhs))
    sum.push_back(a + b);
  return sum;
}

/// The input of an op that changes nothing when it keeps the type.
template <typename Op>
static OpFoldResult foldIfTypeIsKept(Op op) {
  return op.getInput().getType() == op.getType() ? op.getInput() : OpFoldResult();
}

OpFoldResult ReduceOp::fold(FoldAdaptor) { return foldIfTypeIsKept(*this); }

OpFoldResult PadOp::fold(FoldAdaptor) {
  auto inner = getInput().getDefiningOp<PadOp>();
  if (!inner || inner.getValue() != getValue())
    return foldIfTypeIsKept(*this);
  setLow(computeElementwiseSum(getLow(), inner.getLow()));
  setHigh(computeElementwiseSum(getHigh(), inner.getHigh()));
  getInputMutable().assign(inner.getInput());
  return getResult();
}

/// How many of the first `parts` are the consecutive slices of one whole tensor along `axis`.
static size_t countPartsOfWhole(ValueRange parts, size_t axis) {
  auto first = parts.front().getDefiningOp<SliceOp>();
  if (!first)
    return 0;
  ArrayRef<int64_t> whole = shapeOf(first.getInput());
  Shape offsets(whole.size(), 0), sizes(whole);
  for (auto [index, part] : llvm::enumerate(parts)) {
    auto slice = part.getDefiningOp<SliceOp>();
    sizes[axis] = shapeOf(part)[axis];
    if (!slice || slice.getInput() != first.getInput() || slice.getOffsets() != ArrayRef(offsets) ||
        shapeOf(part) != ArrayRef(sizes) ||
        llvm::any_of(slice.getSteps(), [](int64_t step) { return step != 1; }))
      return 0;
    offsets[axis] += sizes[axis];
    if (offsets[axis] == whole[axis])
      return index + 1;
  }
  return 0;
}

/// A tensor that is split and put together again can be written into its place whole.
OpFoldResult ConcatOp::fold(FoldAdaptor) {
  for (unsigned first : llvm::seq(getNumOperands())) {
    if (size_t count = countPartsOfWhole(getInputs().drop_front(first), getAxis())) {
      Value whole = getInputs()[first].getDefiningOp<SliceOp>().getInput();
      getInputsMutable().slice(first, count).assign(whole);
      return getInputs().size() == 1 ? whole : getResult();
    }
  }
  return getInputs().size() == 1 ? getInputs().front() : OpFoldResult();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (auto dense = dyn_cast_if_present<DenseElementsAttr>(adaptor.getInput()))
    return dense.reshape(getType());
  if (auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(adaptor.getInput()))
    return DenseResourceElementsAttr::get(getType(), resource.getRawHandle());
  auto inner = getInput().getDefiningOp<ReshapeOp>();
  if (!inner)
    return foldIfTypeIsKept(*this);
  if (inner.getInput().getType() == getType())
    return inner.getInput();
  getInputMutable().assign(inner.getInput());
  return getResult();
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (isIdentityPermutation(getPermutation()))
    return getInput();
  auto inner = getInput().getDefiningOp<TransposeOp>();
  if (!inner)
    return {};
  SmallVector<int64_t> combined = applyPermutation(inner.getPermutation(), getPermutation());
  if (isIdentityPermutation(combined))
    return inner.getInput();
  setPermutation(combined);
  getInputMutable().assign(inner.getInput());
  return getResult();
}

/// A transpose that moves only axes of size 1 is a reshape.
LogicalResult TransposeOp::canonicalize(TransposeOp op, PatternRewriter &rewriter) {
  auto moved = llvm::filter_to_vector(
      op.getPermutation(), [&](int64_t axis) { return shapeOf(op.getInput())[axis] != 1; });
  if (!llvm::is_sorted(moved))
    return failure();
  rewriter.replaceOpWithNewOp<ReshapeOp>(op, op.getType(), op.getInput());
  return success();
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  auto inner = getInput().getDefiningOp<SliceOp>();
  if (!inner)
    return foldIfTypeIsKept(*this);
  setOffsets(computeElementwiseSum(inner.getOffsets(),
                                   computeElementwiseMul(getOffsets(), inner.getSteps())));
  setSteps(computeElementwiseMul(getSteps(), inner.getSteps()));
  getInputMutable().assign(inner.getInput());
  return getResult();
}

/// A slice that lies within one operand of a concatenation needs no other. So a chain of scatters
/// into one tensor is put together only once.
LogicalResult SliceOp::canonicalize(SliceOp op, PatternRewriter &rewriter) {
  auto whole = op.getInput().getDefiningOp<ConcatOp>();
  if (!whole)
    return failure();
  size_t axis = whole.getAxis();
  Shape offsets(op.getOffsets());
  for (Value part : whole.getInputs()) {
    int64_t size = shapeOf(part)[axis];
    if (offsets[axis] >= 0 &&
        offsets[axis] + (op.getSizes()[axis] - 1) * op.getSteps()[axis] < size) {
      rewriter.replaceOpWithNewOp<SliceOp>(op, op.getType(), part, offsets, op.getSteps());
      return success();
    }
    offsets[axis] -= size;
  }
  return failure();
}

/// Drops an input of a map that is unused, a repeat of another, or one constant throughout.
static LogicalResult dropNeedlessInput(MapOp op, PatternRewriter &rewriter) {
  for (BlockArgument argument : op.getBody()->getArguments()) {
    unsigned index = argument.getArgNumber();
    Value input = op.getInputs()[index];
    unsigned first = llvm::find(op.getInputs(), input) - op.getInputs().begin();
    std::optional<ConstantData> constant = ConstantData::of(input);
    if (constant && constant->isSplat()) {
      rewriter.setInsertionPointToStart(op.getBody());
      TypedAttr scalar = makeScalar(argument.getType(), constant->number(0));
      rewriter.replaceAllUsesWith(argument,
                                  rewriter.create<arith::ConstantOp>(op.getLoc(), scalar));
    } else if (first != index) {
      rewriter.replaceAllUsesWith(argument, op.getBody()->getArgument(first));
    } else if (!argument.use_empty()) {
      continue;
    }
    rewriter.modifyOpInPlace(op, [&] {
      op.getBody()->eraseArgument(index);
      op.getInputsMutable().erase(index);
    });
    return success();
  }
  return failure();
}

static LogicalResult removeIdentityMap(MapOp op, PatternRewriter &rewriter) {
  auto argument = dyn_cast<BlockArgument>(op.getYielded());
  if (!argument || op.getInputs()[argument.getArgNumber()].getType() != op.getType())
    return failure();
  rewriter.replaceOp(op, op.getInputs()[argument.getArgNumber()]);
  return success();
}

void MapOp::getCanonicalizationPatterns(RewritePatternSet &patterns, MLIRContext *) {
  patterns.add(dropNeedlessInput);
  patterns.add(removeIdentityMap);
}

} // namespace deploy::nn
