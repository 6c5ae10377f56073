// The rule for a product whose weights are codes of a few bits, with a scale for each block.

#include "frontend/Limits.h"
#include "frontend/rules/Rule.h"
#include "midend/nn/Constants.h"

using namespace deploy::nn;
using mlir::Value;

namespace deploy::frontend {
namespace {

enum Operand : uint8_t { kInput, kCodes, kScales, kZeroPoints, kGroups, kBias };

struct Sizes {
  int64_t rows, depth, bits, block;

  int64_t blocks() const { return llvm::divideCeilSigned(depth, block); }
};

} // namespace

static Sizes readSizes(Lowering &n) {
  constexpr int64_t kLeastBlock = 16;
  Sizes sizes{n.integer("N", 0), n.integer("K", 0), n.integer("bits", 4),
              n.integer("block_size", 0)};
  if (std::min({sizes.rows, sizes.depth, sizes.block}) < 1 ||
      std::max({sizes.rows, sizes.depth, sizes.block}) > kMaxTensorElements)
    n.invalid("N, K or block_size is missing or out of range");
  if (sizes.bits != 4 && sizes.bits != 8)
    n.refuse(std::format("{} bits", sizes.bits));
  if (sizes.block % kLeastBlock != 0)
    n.refuse(std::format("blocks of {}", sizes.block));
  if (sizes.rows == 1 || n.has(kGroups))
    n.refuse(sizes.rows == 1 ? "one column" : "g_idx");
  return sizes;
}

static Value readAs(Lowering &n, int index, llvm::ArrayRef<int64_t> shape) {
  Value operand = n.input(index);
  if (product(shapeOf(operand)) != product(shape))
    n.invalid(std::format("its input {} has the shape {}, where {} is needed", index,
                          toString(shapeOf(operand)), toString(shape)));
  return n.reshape(operand, shape);
}

/// A byte for each block. In the file they are as narrow as the codes, and each row begins a byte.
static Value readZeroPoints(Lowering &n, const Sizes &sizes) {
  const Tensor &packed = n.constantInput(kZeroPoints);
  int64_t rowBytes = llvm::divideCeilSigned(sizes.blocks() * sizes.bits, CHAR_BIT);
  if (std::ssize(packed.bytes) != sizes.rows * rowBytes || packed.type != onnx::TensorProto::UINT8)
    n.invalid("its zero points do not suit its blocks");
  std::vector<char> bytes;
  for (int64_t row : llvm::seq(sizes.rows))
    for (int64_t bit = 0; bit < sizes.blocks() * sizes.bits; bit += sizes.bits)
      bytes.push_back(
          char(uint8_t(packed.bytes[row * rowBytes + bit / CHAR_BIT]) >> bit % CHAR_BIT &
               ((1 << sizes.bits) - 1)));
  if (llvm::all_equal(bytes) && uint8_t(bytes.front()) == 1 << (sizes.bits - 1))
    return {};
  auto type = mlir::RankedTensorType::get({sizes.rows, sizes.blocks()}, n.getIntegerType(8, false));
  return n.create<mlir::arith::ConstantOp>(makeElements(type, std::move(bytes)));
}

/// Zero points that are floats leave the product: each meets the sum of its block of the input.
static Value correction(Lowering &n, const Sizes &sizes, Value input, Value scales) {
  Value offsets =
      n.map({readAs(n, kZeroPoints, shapeOf(scales)), scales}, [&](Scalar zero, Scalar scale) {
        return (double(1 << (sizes.bits - 1)) - zero) * scale;
      });
  int64_t rows = shapeOf(input)[0];
  Value padded = n.pad(input, {0, 0}, {0, sizes.blocks() * sizes.block - sizes.depth});
  Value sums = n.reduce(Reduction::Sum, n.reshape(padded, {rows, sizes.blocks(), sizes.block}), 2);
  return n.matmul(n.reshape(sums, {rows, sizes.blocks()}), n.transposeMatrices(offsets));
}

static Results lowerMatMulNBits(Lowering &n) {
  Sizes sizes = readSizes(n);
  Value input = n.input(kInput);
  n.requireRank(input, 1);
  nn::Shape shape(shapeOf(input));
  if (std::exchange(shape.back(), sizes.rows) != sizes.depth)
    n.invalid(std::format("K is {}, but its input has the shape {}", sizes.depth,
                          toString(shapeOf(input))));
  input = n.reshape(input, {product(shapeOf(input)) / sizes.depth, sizes.depth});

  n.floatInput(kScales);
  Value scales = readAs(n, kScales, {sizes.rows, sizes.blocks()});
  Value codes =
      readAs(n, kCodes, {sizes.rows, sizes.blocks(), sizes.block / CHAR_BIT * sizes.bits});
  bool hasFloatZeroPoints = n.has(kZeroPoints) && isFloat(n.source(kZeroPoints).elementType());
  Value zeroPoints = n.has(kZeroPoints) && !hasFloatZeroPoints ? readZeroPoints(n, sizes) : Value();
  Value weights =
      n.create<DequantizeOp>(mlir::RankedTensorType::get({sizes.rows, sizes.depth}, n.getF32Type()),
                             codes, scales, zeroPoints, sizes.bits, sizes.block);

  Value result = n.matmul(input, n.transposeMatrices(weights));
  if (hasFloatZeroPoints)
    result = n.add(result, correction(n, sizes, input, scales));
  if (n.has(kBias)) {
    n.floatInput(kBias);
    result = n.add(result, readAs(n, kBias, sizes.rows));
  }
  return {n.reshape(result, shape)};
}

std::vector<Rule> codeRules() {
  return {{"com.microsoft.MatMulNBits",
           kFloat,
           lowerMatMulNBits,
           {kCodes, kScales, kZeroPoints},
           "4 or 8 bits, blocks of a multiple of 16, at least two columns, and no `g_idx`"}};
}

} // namespace deploy::frontend
