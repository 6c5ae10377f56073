// What a planner must know about kernel.matmul and kernel.pack: granules, panels and costs.
//
// A panel is a matrix [rows, k] of bfp16 blocks in the order [rows / 2][k][2]. So any run of its
// row pairs is a panel too, but a range of k is not.
#pragma once

#include "midend/kernel/Kernel.h"

#include <span>
#include <vector>

namespace deploy::kernel {

constexpr int64_t kBlockSide = 8;
constexpr int64_t kBfp16BlockBytes = 72;
constexpr int64_t kAccumulatorBlockBytes = 256;

/// In blocks: m and n of a product, and the rows of a panel, are multiples of this.
constexpr int64_t kMatmulRowGranule = 2;
/// In blocks: k of a product of either type, and of a panel, is a multiple of this. The FIFOs that
/// move bfp16 come back into step with memory every eight blocks.
constexpr int64_t kMatmulKGranule = 4;

/// Sizes are in blocks. The result is a multiple of 64.
constexpr int64_t panelBytes(int64_t rows, int64_t k) { return rows * k * kBfp16BlockBytes; }

/// A nibble counts sixteenths of its mantissa's last bit, from -8 to 7. The first of a byte's two
/// is the low one.
constexpr int kNibbleSteps = 16;
constexpr int64_t nibbleBytes(int64_t rows, int64_t k) {
  return rows * k * kBlockSide * kBlockSide / 2;
}

/// The pipelined loop of kernel.unpack reads this far past the end of its inputs.
constexpr int64_t kUnpackOverrunBytes = 2 * panelBytes(kMatmulRowGranule, kMatmulKGranule);

/// What a row's base is before kernel.rebase has seen any of its scores.
constexpr float kNoBase = std::numeric_limits<float>::infinity();
/// kernel.rebase lets a row's largest score differ from its base by this. A weight of two to that
/// power is far from overflow and underflow, and has as many good bits as any.
constexpr float kMostFromBase = 32;

/// Which part of each value a panel holds. Low is what rounding to bfp16 leaves over, and Nibbles
/// is the same in four bits and without exponents.
enum class PanelPart { High, Low, Nibbles };

/// An element's index is the sum of its row's and its column's. Where that is negative, it is zero.
struct MatrixView {
  const char *floats = nullptr;
  std::vector<int64_t> rows, columns;
};

/// Converts whole pairs of blocks to bfp16, bit for bit as kernel.pack does.
void packPanel(std::span<uint8_t> panel, const MatrixView &matrix, PanelPart part);
/// The same for a row-major matrix of `rows` x `k` blocks.
std::vector<uint8_t> packPanel(std::span<const float> values, int64_t rows, int64_t k,
                               PanelPart part = PanelPart::High);

/// The cycles of one call, with sizes in blocks, if no two operands share a bank.
int64_t estimateMatmulCycles(int64_t m, int64_t n, int64_t k, bool accumulate);
int64_t estimateUnpackCycles(int64_t rows, int64_t k);
/// Where no base moves.
int64_t estimateRebaseCycles(int64_t rows, int64_t keys);
int64_t estimatePackCycles(Storage source, bool transposed, int64_t rows, int64_t k,
                           PackedParts parts = PackedParts::High);

} // namespace deploy::kernel
