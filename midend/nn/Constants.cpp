// Reads and makes constant tensors without copying large ones.

#include "midend/nn/Constants.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace deploy::nn {

// MLIR hashes and copies dense data, and never frees it. Up to this size that costs little, and it
// lets equal constants merge and shows them in the printed IR.
constexpr size_t kMaxDenseBytes = 4096;

ConstantData::ConstantData(RankedTensorType type, ArrayRef<char> bytes)
    : tensorType(type), data(bytes), splat(bytes.size() * 8 == type.getElementTypeBitWidth()) {
  Type scalar = type.getElementType();
  if (scalar.getIntOrFloatBitWidth() == 32)
    element = scalar.isF32() ? Element::F32 : Element::I32;
  else
    element = scalar.isUnsignedInteger() ? Element::U8 : Element::I8;
}

std::optional<ConstantData> ConstantData::of(Value tensor) {
  auto op = tensor.getDefiningOp<arith::ConstantOp>();
  auto elements = op ? dyn_cast<ElementsAttr>(op.getValue()) : nullptr;
  return elements ? of(elements) : std::nullopt;
}

std::optional<ConstantData> ConstantData::of(ElementsAttr elements) {
  auto type = dyn_cast<RankedTensorType>(elements.getType());
  if (!type)
    return std::nullopt;
  if (auto dense = dyn_cast<DenseElementsAttr>(elements))
    return ConstantData(type, dense.getRawData());
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements))
    if (const AsmResourceBlob *blob = resource.getRawHandle().getBlob())
      return ConstantData(type, blob->getData());
  return std::nullopt;
}

double ConstantData::number(int64_t index) const {
  if (element == Element::F32)
    return at<float>(index);
  if (element == Element::I32)
    return at<int32_t>(index);
  return element == Element::U8 ? at<uint8_t>(index) : at<int8_t>(index);
}

TypedAttr makeElements(RankedTensorType type, ArrayRef<char> bytes,
                       std::shared_ptr<const void> owner) {
  size_t width = type.getElementTypeBitWidth() / 8;
  if (bytes.drop_front(width) == bytes.drop_back(width))
    return DenseElementsAttr::getFromRawBuffer(type, bytes.take_front(width));
  if (bytes.size() <= kMaxDenseBytes)
    return DenseElementsAttr::getFromRawBuffer(type, bytes);
  // MLIR finds a free name by counting up, which is quadratic if all resources start alike.
  std::string name =
      "data" + llvm::utohexstr(llvm::xxh3_64bits(StringRef(bytes.data(), kMaxDenseBytes)), true, 8);
  auto keepAlive = [owner = std::move(owner)](void *, size_t, size_t) {};
  return DenseResourceElementsAttr::get(
      type, name, AsmResourceBlob(bytes, width, std::move(keepAlive), /*dataIsMutable=*/false));
}

TypedAttr makeElements(RankedTensorType type, std::vector<char> bytes) {
  auto owner = std::make_shared<std::vector<char>>(std::move(bytes));
  return makeElements(type, *owner, owner);
}

TypedAttr makeScalar(Type elementType, double value) {
  if (elementType.isF32())
    return FloatAttr::get(elementType, value);
  return IntegerAttr::get(widen(elementType), static_cast<int64_t>(value));
}

} // namespace deploy::nn
