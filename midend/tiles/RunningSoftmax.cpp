// The part of attention's nest that follows the scores.

#include "midend/tiles/RunningSoftmax.h"

using namespace mlir;

namespace deploy::tile {

using kernel::Storage;

RunningSoftmax::RunningSoftmax(NestWriter &writer, Axes axes, bool isWide, bool splitsWeights)
    : writer(writer), axes(std::move(axes)), isWide(isWide), splitsWeights(splitsWeights),
      column{.granule = kernel::kMatmulRowGranule * kernel::kBlockSide},
      one(writer.constant({1.0F})) {}

Value RunningSoftmax::blocks(Storage storage, const Axis &lanes) {
  return writer.alloc({storage, Encoding::Blocks, {axes.query, lanes}});
}

Value RunningSoftmax::statistic(Storage storage) {
  return blocks(storage, {.granule = kernel::kBlockSide, .repeats = true});
}

Value RunningSoftmax::fill(Value buffer, float number) {
  writer.map({}, buffer, [&](ImplicitLocOpBuilder &body, ValueRange) {
    return NestWriter::constantOf(body, number);
  });
  return buffer;
}

CallOp RunningSoftmax::takeLargest(Value input, Value result) {
  auto same = [](ImplicitLocOpBuilder &, ValueRange operands) { return operands[0]; };
  return writer.map(input, result, same, /*isHigh=*/false, kernel::MapKind::ReduceBlocks);
}

/// Moves the base up to the largest score, and returns the factor by which all earlier weights
/// shrink. The base is whole, so that factor is exact. Any error in it would be one that no sum
/// averages out.
Value RunningSoftmax::raise() {
  auto shrinking = [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    Value change =
        arith::SubFOp::create(body, operands[0], math::RoundEvenOp::create(body, operands[1]));
    return math::Exp2Op::create(body, math::RoundEvenOp::create(body, change),
                                arith::FastMathFlags::afn);
  };
  auto whole = [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return math::RoundEvenOp::create(body, operands[0]);
  };
  Value factor = statistic(Storage::BF16);
  writer.map({base, largest}, factor, shrinking).setAccumulates(true);
  writer.map(largest, base, whole).setAccumulates(true);
  return factor;
}

Value RunningSoftmax::exponentiate(Value scores) {
  auto weight = [&](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return math::Exp2Op::create(body, arith::SubFOp::create(body, operands[0], operands[1]),
                                isWide ? arith::FastMathFlags::none : arith::FastMathFlags::afn);
  };
  return writer.map({scores, base}, isWide ? scores : blocks(Storage::BF16, axes.key), weight)
      .getResult();
}

void RunningSoftmax::rescale(Value buffer, Value factor) {
  auto product = [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return arith::MulFOp::create(body, operands[0], operands[1], arith::FastMathFlags::ninf);
  };
  writer.map({buffer, factor}, buffer, product).setAccumulates(true);
}

void RunningSoftmax::loadOnes() {
  ones = writer.load(one, {}, {Storage::F32, Encoding::Panel, {column, axes.key}});
}

void RunningSoftmax::begin() {
  base = fill(statistic(), kLowestScore);
  largest = fill(statistic(), kLowestScore);
  sums = fill(blocks(Storage::F32, axes.width), 0);
  totals = fill(blocks(Storage::F32, column), 0);
}

RunningSoftmax::Factor RunningSoftmax::weigh(Value scores) {
  takeLargest(scores, largest).setAccumulates(true);
  Value factor = raise();
  rescale(sums, factor);
  rescale(totals, factor);
  Factor weights = writer.pack(exponentiate(scores), /*isTransposed=*/false, splitsWeights);
  writer.multiply(weights, {ones}, totals);
  return weights;
}

Value RunningSoftmax::inverseOfTotal(bool isHigh) {
  auto inverse = [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return arith::DivFOp::create(body, NestWriter::constantOf(body, 1), operands[0]);
  };
  Value total = takeLargest(totals, statistic()).getResult();
  return writer.map(total, total, inverse, isHigh).getResult();
}

} // namespace deploy::tile
