// The builders, accessors and verifiers of the array dialect's ops.

#include "midend/array/ArrayOps.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

#define GET_OP_CLASSES
#include "midend/array/ArrayOps.cpp.inc"

kernel::Storage array::storageOf(Type elementType, bool wide) {
  if (elementType.isF32())
    return wide ? kernel::Storage::F32 : kernel::Storage::BF16;
  if (wide || elementType.isInteger(32))
    return kernel::Storage::I32;
  return elementType.isUnsignedInteger() ? kernel::Storage::U8 : kernel::Storage::I8;
}

LogicalResult array::verifyView(Operation *op, int64_t count, int64_t offset,
                                ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides) {
  if (strides.size() != sizes.size())
    return op->emitOpError() << "expected " << sizes.size() << " strides, found " << strides.size();
  int64_t last = offset;
  for (auto [size, stride] : zip(sizes, strides))
    last += (size - 1) * stride;
  if (offset < 0 || any_of(strides, [](int64_t stride) { return stride < 0; }) || last >= count)
    return op->emitOpError() << "expected to walk forwards within " << count
                             << " elements, but goes from " << offset << " to " << last;
  return success();
}

namespace {

int64_t elementsOf(Value source) { return cast<ShapedType>(source.getType()).getNumElements(); }

ArrayRef<int64_t> sizesAround(Operation *op) { return cast<LayerOp>(op->getParentOp()).getSizes(); }

LogicalResult verifyReducedDims(Operation *op, ArrayRef<int64_t> dims) {
  auto rank = static_cast<int64_t>(sizesAround(op).size());
  for (int64_t dim : dims)
    if (dim < 0 || dim >= rank)
      return op->emitOpError() << "expected a dimension below " << rank << ", found " << dim;
  return success();
}

LogicalResult verifyDescriptor(Operation *op, xdna::TileKind kind, DescriptorAttr descriptor) {
  if (descriptor.getBuffer().has_value() != (kind == xdna::TileKind::Shim))
    return op->emitOpError("expected a buffer in a shim's descriptors, and in no others");
  if (std::optional<std::string> why = whyNotEncodable(kind, descriptor.toHardware(kind)))
    return op->emitOpError(*why);
  return success();
}

} // namespace

//===------------------------------------------------------------------------------------------===//
// Layers
//===------------------------------------------------------------------------------------------===//

kernel::Storage TensorOp::getStorage() { return storageOf(getType().getElementType(), getWide()); }

LogicalResult BindOp::verify() {
  return verifyView(*this, elementsOf(getTensor()), getOffset(), getShape(), getStrides());
}

void LayerOp::build(OpBuilder &builder, OperationState &state, ArrayRef<int64_t> sizes,
                    bool precise) {
  auto &properties = state.getOrAddProperties<Properties>();
  properties.sizes = builder.getDenseI64ArrayAttr(sizes);
  if (precise)
    properties.precise = builder.getUnitAttr();
  state.addRegion()->emplaceBlock();
}

StoreOp LayerOp::getStore() { return cast<StoreOp>(getBody()->back()); }

LogicalResult LayerOp::verifyRegions() {
  if (getBody()->empty() || !isa<StoreOp>(getBody()->back()))
    return emitOpError("expected to end with an array.store");
  return success();
}

LogicalResult LoadOp::verify() {
  return verifyView(*this, elementsOf(getSource()), getOffset(), sizesAround(*this), getStrides());
}

LogicalResult ContractOp::verify() {
  bool endsAttention = *cast<LayerOp>((*this)->getParentOp()).getOps<ContractOp>().begin() != *this;
  for (Value factor : {getLhs(), getRhs()})
    if (factor.getDefiningOp<LoadOp>() ? !factor.hasOneUse() : !endsAttention)
      return emitOpError("expected each operand to be a load that has no other use");
  return verifyReducedDims(*this, getOver());
}

LogicalResult ReduceOp::verify() { return verifyReducedDims(*this, getOver()); }

LogicalResult StoreOp::verify() {
  return verifyView(*this, elementsOf(getTensor()), getOffset(), sizesAround(*this), getStrides());
}

//===------------------------------------------------------------------------------------------===//
// Phases
//===------------------------------------------------------------------------------------------===//

FailureOr<BuffersOp> BuffersOp::of(ModuleOp module) {
  auto found = module.getOps<BuffersOp>();
  if (found.empty())
    return module.emitOpError("needs --tile-pack-constants first");
  return *found.begin();
}

void BuffersOp::include(Buffer buffer, int64_t bytes) {
  Shape sizes(getBytes());
  if (std::exchange(sizes[static_cast<int>(buffer)], bytes) < bytes)
    setBytes(sizes);
}

LogicalResult BuffersOp::verify() {
  if (!isa<DenseResourceElementsAttr>(getConstants()) || *llvm::min_element(getBytes()) < 0)
    return emitOpError("expected sizes that are not negative, and the constants in a resource");
  return success();
}

/// How many operands a call of a kernel has, with the result. Nothing for any other op.
static std::optional<size_t> operandCountOf(Operation *op) {
  if (auto map = dyn_cast_if_present<kernel::MapOp>(op))
    return map.getInputs().size() + 1;
  if (auto depthwise = dyn_cast_if_present<kernel::DepthwiseOp>(op))
    return depthwise.getPixelParts() + depthwise.getWeightParts() + 1;
  if (auto coded = dyn_cast_if_present<kernel::CodedMatmulOp>(op))
    return coded.getSplitLhs() ? 4 : 3;
  if (isa_and_present<kernel::RebaseOp>(op))
    return 4;
  if (auto pack = dyn_cast_if_present<kernel::PackOp>(op))
    return pack.getBoth() ? 3 : 2;
  if (isa_and_present<kernel::TransposeOp>(op))
    return 2;
  if (isa_and_present<kernel::MatmulOp, kernel::UnpackOp, kernel::ClearOp>(op))
    return isa<kernel::ClearOp>(op) ? 1 : 3;
  return std::nullopt;
}

LogicalResult ProgramOp::verifySymbolUses(SymbolTableCollection &symbols) {
  for (auto kernel : getKernels().getAsRange<FlatSymbolRefAttr>())
    if (!operandCountOf(symbols.lookupNearestSymbolFrom(*this, kernel)))
      return emitOpError() << "expected " << kernel << " to be a kernel";
  return success();
}

LogicalResult RunOp::verifySymbolUses(SymbolTableCollection &symbols) {
  size_t count = getPlaces().size() / 3;
  Operation *kernel = symbols.lookupNearestSymbolFrom(*this, getKernelAttr());
  auto matmul = dyn_cast_if_present<kernel::MatmulOp>(kernel);
  const bool sumsTwo = matmul && matmul.getElement() == kernel::MatmulType::Bfp16 && count == 5;
  if (operandCountOf(kernel) != count && !sumsTwo)
    return emitOpError() << "expected " << getKernelAttr() << " to be a kernel with " << count
                         << " operands";
  return success();
}

LogicalResult TaskOp::verify() {
  if (getRuns() < 1 || getRuns() > xdna::kMaxTaskRuns)
    return emitOpError() << "expected 1 to " << xdna::kMaxTaskRuns << " runs, found " << getRuns();
  for (auto descriptor : getChain().getAsRange<DescriptorAttr>())
    if (failed(verifyDescriptor(*this, getChannel().tile().kind(), descriptor)))
      return failure();
  return success();
}

LogicalResult DefineOp::verify() {
  return verifyDescriptor(*this, xdna::TileKind::Core, getDescriptor());
}

void RunOp::build(OpBuilder &builder, OperationState &state, StringAttr kernel,
                  const kernel::Call &call) {
  SmallVector<int64_t> places, outer(call.outerSizes.begin(), call.outerSizes.end());
  for (const kernel::CallOperand &operand : call.operands) {
    places.append({operand.address, operand.strides[0], operand.strides[1]});
    append_range(outer, operand.outerStrides);
  }
  bool hasOuter = call.outerSizes != kernel::Call().outerSizes;
  build(builder, state, kernel.getValue(), call.sizes, places, call.accumulate, !call.lhsSigned,
        !call.rhsSigned, call.clearMask, hasOuter ? builder.getDenseI64ArrayAttr(outer) : nullptr);
}

kernel::Call RunOp::getCall() {
  kernel::Call call{.accumulate = getAccumulate(),
                    .lhsSigned = !getLhsUnsigned(),
                    .rhsSigned = !getRhsUnsigned(),
                    .clearMask = getClearMask()};
  copy(getSizes(), call.sizes.begin());
  for (ArrayRef<int64_t> rest = getPlaces(); !rest.empty(); rest = rest.drop_front(3))
    call.operands.push_back({rest[0], {rest[1], rest[2]}});
  if (std::optional<ArrayRef<int64_t>> outer = getOuter()) {
    copy(outer->take_front(2), call.outerSizes.begin());
    for (auto [index, operand] : enumerate(call.operands))
      copy(outer->slice(2 + 2 * index, 2), operand.outerStrides.begin());
  }
  return call;
}

LogicalResult RunOp::verify() {
  if (getSizes().size() != 3 || getPlaces().size() % 3 != 0)
    return emitOpError("expected three sizes, and three numbers for each operand");
  if (getOuter() && getOuter()->size() != 2 + getPlaces().size() / 3 * 2)
    return emitOpError("expected two outer sizes, and two outer strides for each operand");
  return success();
}

//===------------------------------------------------------------------------------------------===//
// Steps of the stream
//===------------------------------------------------------------------------------------------===//

LogicalResult SetDescriptorOp::verify() {
  xdna::TileKind kind = getChannel().tile().kind();
  if (!canUseDescriptor(kind, getChannel().channel(), static_cast<int>(getId())))
    return emitOpError() << "names descriptor " << getId() << ", which its channel cannot use";
  return verifyDescriptor(*this, kind, getDescriptor());
}

LogicalResult AwaitQueueOp::verify() {
  if (getLeft() > xdna::kTaskQueueDepth || (getLeft() != 0 && !llvm::isPowerOf2_64(getLeft())))
    return emitOpError() << "expected 0, 1, 2 or 4 tasks to be left, found " << getLeft();
  return success();
}
