// Reads the weights that an nn.dequantize stands for, without expanding them.
#pragma once

#include "midend/nn/Constants.h"
#include "midend/nn/NnOps.h"

namespace deploy::nn {

/// A matrix [rows, depth] whose elements are (code - zero point) * scale.
class Codes {
public:
  /// Nothing unless the value is that of an nn.dequantize of constants.
  static std::optional<Codes> of(mlir::Value tensor);
  /// `operands` hold those of the op.
  Codes(DequantizeOp op, llvm::ArrayRef<ConstantData> operands);

  const int64_t rows, depth, bits;
  /// How many steps along a row share a scale and a zero point.
  const int64_t block;

  /// The zero point where the op has none.
  int middle() const { return 1 << (bits - 1); }
  bool hasZeroPoints() const { return zeroPoints.has_value(); }
  /// Whether rounding the scales to bf16 would change none.
  bool hasNarrowScales() const;

  /// Equal for equal operands.
  uint64_t hash() const;

  /// Copies `bytes` of a row's codes, from the step `first` on. They must lie within its blocks.
  void copyCodes(int64_t row, int64_t first, llvm::MutableArrayRef<uint8_t> bytes) const;
  float scaleAt(int64_t row, int64_t step) const { return scales.at<float>(blockAt(row, step)); }
  int zeroPointAt(int64_t row, int64_t step) const {
    return zeroPoints ? zeroPoints->at<uint8_t>(blockAt(row, step)) : middle();
  }

  /// All elements, in row-major order.
  std::vector<float> expand() const;

private:
  int64_t blockAt(int64_t row, int64_t step) const { return row * blocksInRow + step / block; }
  int64_t byteAt(int64_t row, int64_t step) const {
    return (row * blocksInRow * block + step) * bits / CHAR_BIT;
  }

  int64_t blocksInRow;
  ConstantData codes, scales;
  std::optional<ConstantData> zeroPoints;
};

/// Whether a value is an nn.dequantize, or a transposition or a reshape of one.
bool isCoded(mlir::Value tensor);

} // namespace deploy::nn
