// Finds constant factors after a convolution, as a batch normalisation leaves them.

#include "midend/nn/Scales.h"

#include "midend/nn/Builder.h"
#include "midend/nn/Constants.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace deploy::nn {
namespace {

/// x * factors[channel] + terms[channel].
struct Affine {
  std::vector<double> factors, terms;
};

/// For each channel, if a scalar of the map's body is a constant that differs only by channel.
std::optional<std::vector<double>> numbersOf(MapOp map, Value scalar) {
  int64_t channels = shapeOf(map)[1];
  if (FloatAttr number; matchPattern(scalar, m_Constant(&number)))
    return std::vector(channels, number.getValueAsDouble());
  auto argument = dyn_cast<BlockArgument>(scalar);
  std::optional<ConstantData> data =
      argument ? ConstantData::of(map.getInputs()[argument.getArgNumber()]) : std::nullopt;
  if (!data || data->type().getRank() != rankOf(map) ||
      data->type().getNumElements() != data->type().getDimSize(1))
    return std::nullopt;
  std::vector<double> numbers;
  for (int64_t channel : llvm::seq(channels))
    numbers.push_back(data->number(channel % data->type().getNumElements()));
  return numbers;
}

/// Follows `affine`, which gives the map's input `input`, by the ops that compute `scalar` from it.
LogicalResult extend(Affine &affine, MapOp map, Value input, Value scalar) {
  if (auto argument = dyn_cast<BlockArgument>(scalar))
    return success(map.getInputs()[argument.getArgNumber()] == input);
  Operation *op = scalar.getDefiningOp();
  if (!isa<arith::AddFOp, arith::MulFOp>(op))
    return failure();
  unsigned known = numbersOf(map, op->getOperand(1)) ? 1 : 0;
  std::optional<std::vector<double>> numbers = numbersOf(map, op->getOperand(known));
  if (!numbers || failed(extend(affine, map, input, op->getOperand(1 - known))))
    return failure();
  // Nothing may overflow that would not have.
  constexpr double kModerate = 0x1p30;
  for (auto [factor, term, number] : llvm::zip_equal(affine.factors, affine.terms, *numbers)) {
    std::tie(factor, term) = isa<arith::MulFOp>(op) ? std::pair(factor * number, term * number)
                                                    : std::pair(factor, term + number);
    if (!(std::abs(factor) < kModerate && std::abs(term) < kModerate))
      return failure();
  }
  return success();
}

} // namespace

LogicalResult foldScales(ConvOp conv, PatternRewriter &rewriter) {
  std::optional<ConstantData> weights = ConstantData::of(conv.getWeights());
  // Uniform weights take no memory, and shared ones would need a copy.
  if (!weights || weights->isSplat() || !conv.getWeights().hasOneUse() ||
      !elementTypeOf(conv).isF32())
    return failure();
  int64_t channels = shapeOf(conv)[1];
  Affine affine{std::vector(channels, 1.0), std::vector(channels, 0.0)};
  SmallVector<Operation *> chain = {conv};
  for (Value last = conv; last.hasOneUse();) {
    auto map = dyn_cast<MapOp>(*last.user_begin());
    Affine longer = affine;
    if (!map || map.getType() != conv.getType() ||
        failed(extend(longer, map, last, map.getYielded())))
      break;
    affine = std::move(longer);
    chain.push_back(map);
    last = map;
  }
  if (llvm::all_of(affine.factors, [](double factor) { return factor == 1; }))
    return failure();

  Builder b(rewriter.getFusedLoc(llvm::map_to_vector(chain, std::mem_fn(&Operation::getLoc))),
            rewriter);
  auto constant = [&](ArrayRef<int64_t> shape, ArrayRef<double> numbers) {
    return b.constant(shape, SmallVector<float>(numbers));
  };
  Value scaled = b.multiply(conv.getWeights(), constant({channels, 1, 1, 1}, affine.factors));
  Value sums = b.conv(conv.getInput(), scaled, conv.getStrides(), conv.getDilations(),
                      int64_t(conv.getGroups()));
  bool hasBias = llvm::any_of(affine.terms, [](double term) { return term != 0; });
  rewriter.replaceOp(chain.pop_back_val(),
                     hasBias ? b.add(sums, constant({1, channels, 1, 1}, affine.terms)) : sums);
  for (Operation *op : llvm::reverse(chain))
    rewriter.eraseOp(op);
  return success();
}

} // namespace deploy::nn
