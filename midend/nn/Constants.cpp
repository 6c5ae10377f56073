// Reads and makes constant tensors without copying large ones.

#include "midend/nn/Constants.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace deploy::nn {

// MLIR hashes and copies dense data, and never frees it. Up to this size that costs little, and it
// lets equal constants merge and shows them in the printed IR.
constexpr size_t kMaxDenseBytes = 4096;

std::optional<ConstantData> ConstantData::of(Value tensor) {
  auto op = tensor.getDefiningOp<arith::ConstantOp>();
  if (!op || !isa<RankedTensorType>(op.getType()))
    return std::nullopt;
  if (auto dense = dyn_cast<DenseElementsAttr>(op.getValue()))
    return ConstantData(typeOf(tensor), dense.getRawData(), dense.isSplat());
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue()))
    if (const AsmResourceBlob *blob = resource.getRawHandle().getBlob())
      return ConstantData(typeOf(tensor), blob->getData(), /*splat=*/false);
  return std::nullopt;
}

double ConstantData::number(int64_t index) const {
  Type element = tensorType.getElementType();
  if (element.isF32())
    return at<float>(index);
  if (element.isInteger(32))
    return at<int32_t>(index);
  return element.isUnsignedInteger() ? at<uint8_t>(index) : at<int8_t>(index);
}

TypedAttr makeElements(RankedTensorType type, ArrayRef<char> bytes,
                       std::shared_ptr<const void> owner) {
  size_t width = type.getElementTypeBitWidth() / 8;
  if (bytes.drop_front(width) == bytes.drop_back(width))
    return DenseElementsAttr::getFromRawBuffer(type, bytes.take_front(width));
  if (bytes.size() <= kMaxDenseBytes)
    return DenseElementsAttr::getFromRawBuffer(type, bytes);
  auto keepAlive = [owner = std::move(owner)](void *, size_t, size_t) {};
  return DenseResourceElementsAttr::get(
      type, "data", AsmResourceBlob(bytes, width, std::move(keepAlive), /*dataIsMutable=*/false));
}

TypedAttr makeScalar(Type elementType, double value) {
  if (elementType.isF32())
    return FloatAttr::get(elementType, value);
  return IntegerAttr::get(widen(elementType), static_cast<int64_t>(value));
}

} // namespace deploy::nn
