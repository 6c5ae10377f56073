// nn-fold-constants: evaluates ops whose operands are all constant.

#include "midend/nn/Evaluate.h"
#include "midend/nn/Passes.h"

using namespace mlir;

namespace deploy::nn {

#define GEN_PASS_DEF_FOLDCONSTANTS
#include "midend/nn/Passes.h.inc"

// A result is stored if it is this small, or at most this many times the size of its operands.
constexpr int64_t kAlwaysFoldedElements = 1 << 16;
constexpr int64_t kMaxGrowth = 4;
// Beyond this many steps, and kMaxGrowth for each element of its operands, the NPU is the faster.
constexpr double kAlwaysFoldedSteps = 1 << 26;

static int64_t storedElements(const ConstantData &data) {
  return data.isSplat() ? 1 : data.type().getNumElements();
}

/// The result of an op that only moves, maps or reduces elements is uniform if its one operand is.
static TypedAttr foldUniform(Operation *op, ArrayRef<ConstantData> operands) {
  RankedTensorType type = typeOf(op->getResult(0));
  if (!llvm::all_of(operands, [](const ConstantData &data) { return data.isSplat(); }))
    return {};
  if (isa<ReshapeOp, TransposeOp, SliceOp>(op))
    return DenseElementsAttr::getFromRawBuffer(type, operands.front().bytes());
  if (auto reduce = dyn_cast<ReduceOp>(op); reduce && type.getElementType().isF32()) {
    double terms = countSteps(op) / static_cast<double>(type.getNumElements());
    double value = operands.front().number(0) * (reduce.getKind() == Reduction::Sum ? terms : 1);
    return DenseElementsAttr::get(type, static_cast<float>(value));
  }
  if (!isa<MapOp>(op))
    return {};
  OwningOpRef<Operation *> single = op->clone();
  single.get()->getResult(0).setType(type.clone(Shape(type.getRank(), 1)));
  FailureOr<Bytes> element = evaluate(single.get(), operands);
  return failed(element) ? TypedAttr() : DenseElementsAttr::getFromRawBuffer(type, *element);
}

static TypedAttr fold(Operation *op) {
  SmallVector<ConstantData> operands;
  int64_t operandElements = 0;
  for (Value operand : op->getOperands()) {
    std::optional<ConstantData> data = ConstantData::of(operand);
    if (!data)
      return {};
    operands.push_back(*data);
    operandElements += storedElements(*data);
  }
  if (TypedAttr uniform = foldUniform(op, operands))
    return uniform;
  RankedTensorType type = typeOf(op->getResult(0));
  if (isa<ReshapeOp>(op)) {
    // Its folder shares the operand's data.
    SmallVector<OpFoldResult> shared;
    if (succeeded(op->fold(shared)) && !shared.empty())
      return cast<TypedAttr>(cast<Attribute>(shared.front()));
  }
  if (type.getNumElements() > std::max(kAlwaysFoldedElements, kMaxGrowth * operandElements))
    return {};
  if (countSteps(op) >
      std::max(kAlwaysFoldedSteps, static_cast<double>(kMaxGrowth * operandElements)))
    return {};
  FailureOr<Bytes> bytes = evaluate(op, operands);
  return failed(bytes) ? TypedAttr() : makeElements(type, std::move(*bytes));
}

namespace {
struct FoldConstantsPass : impl::FoldConstantsBase<FoldConstantsPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps())) {
      if (!isa<NnDialect>(op.getDialect()) || isa<DequantizeOp>(op))
        continue;
      if (TypedAttr value = fold(&op)) {
        rewriter.setInsertionPoint(&op);
        rewriter.replaceOpWithNewOp<arith::ConstantOp>(&op, value);
      }
    }
  }
};
} // namespace

} // namespace deploy::nn
