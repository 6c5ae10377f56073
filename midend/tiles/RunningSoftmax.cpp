// The part of attention's nest that follows the scores.

#include "midend/tiles/RunningSoftmax.h"

#include "midend/kernel/Panels.h"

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

Value RunningSoftmax::statistic() {
  return blocks(Storage::F32, {.granule = kernel::kBlockSide, .repeats = true});
}

Value RunningSoftmax::fill(Value buffer, float number) {
  writer.map({}, buffer, [&](ImplicitLocOpBuilder &body, ValueRange) {
    return NestWriter::constantOf(body, number);
  });
  return buffer;
}

Value RunningSoftmax::exponentiate(Value scores) {
  auto weight = [&](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return math::Exp2Op::create(body, arith::SubFOp::create(body, operands[0], operands[1]),
                                isWide ? arith::FastMathFlags::none : arith::FastMathFlags::afn);
  };
  return writer.map({scores, base}, isWide ? scores : blocks(Storage::BF16, axes.key), weight)
      .getResult();
}

void RunningSoftmax::loadOnes() {
  const Axis everywhere{.granule = column.granule, .repeats = true};
  ones = writer.load(one, {}, {Storage::F32, Encoding::Panel, {everywhere, axes.key}});
}

void RunningSoftmax::begin() {
  base = fill(statistic(), kernel::kNoBase);
  sums = fill(blocks(Storage::F32, axes.width), 0);
  totals = fill(blocks(Storage::F32, column), 0);
}

RunningSoftmax::Factor RunningSoftmax::weigh(Value scores) {
  writer.rebase(scores, {sums, totals}, base);
  Factor weights = writer.pack(exponentiate(scores), /*isTransposed=*/false, splitsWeights);
  writer.multiply(weights, {ones}, totals);
  return weights;
}

Value RunningSoftmax::inverseOfTotal(bool isHigh) {
  auto inverse = [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return arith::DivFOp::create(body, NestWriter::constantOf(body, 1), operands[0]);
  };
  return writer.map(totals, statistic(), inverse, isHigh).getResult();
}

} // namespace deploy::tile
