// Reads the weights that an nn.dequantize stands for, without expanding them.

#include "midend/nn/Codes.h"

#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace deploy::nn {

std::optional<Codes> Codes::of(Value tensor) {
  auto op = tensor.getDefiningOp<DequantizeOp>();
  if (!op)
    return std::nullopt;
  SmallVector<ConstantData, 3> operands;
  for (Value operand : op.getOperands()) {
    std::optional<ConstantData> data = ConstantData::of(operand);
    if (!data || data->bytes().empty())
      return std::nullopt;
    operands.push_back(*data);
  }
  return Codes(op, operands);
}

Codes::Codes(DequantizeOp op, ArrayRef<ConstantData> operands)
    : rows(shapeOf(op)[0]), depth(shapeOf(op)[1]), bits(op.getBits()), block(op.getBlock()),
      blocksInRow(shapeOf(op.getCodes())[1]), codes(operands[0]), scales(operands[1]) {
  if (op.getZeroPoints())
    zeroPoints = operands[2];
}

bool Codes::hasNarrowScales() const {
  constexpr uint32_t kLowerHalf = 0xFFFF;
  return llvm::all_of(llvm::seq(rows * blocksInRow), [&](int64_t index) {
    return (scales.at<uint32_t>(index) & kLowerHalf) == 0;
  });
}

uint64_t Codes::hash() const {
  auto hashOf = [](const ConstantData &data) {
    return llvm::xxh3_64bits(StringRef(data.bytes().data(), data.bytes().size()));
  };
  return llvm::hash_combine(hashOf(codes), hashOf(scales), zeroPoints ? hashOf(*zeroPoints) : 0);
}

void Codes::copyCodes(int64_t row, int64_t first, MutableArrayRef<uint8_t> bytes) const {
  if (codes.isSplat())
    std::ranges::fill(bytes, codes.at<uint8_t>(0));
  else
    std::memcpy(bytes.data(), codes.bytes().data() + byteAt(row, first), bytes.size());
}

std::vector<float> Codes::expand() const {
  std::vector<float> values;
  values.reserve(rows * depth);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t step = 0; step < depth; ++step) {
      int code =
          codes.at<uint8_t>(byteAt(row, step)) >> step * bits % CHAR_BIT & (2 * middle() - 1);
      values.push_back(float(code - zeroPointAt(row, step)) * scaleAt(row, step));
    }
  }
  return values;
}

bool isCoded(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return isa_and_present<TransposeOp, ReshapeOp>(op) ? isCoded(op->getOperand(0))
                                                     : isa_and_present<DequantizeOp>(op);
}

} // namespace deploy::nn
