// Turns attention into the buffers, copies and kernel calls that one of its tiles takes.
//
// Everything stays in blocks. A query's statistic fills that query's row of one block, which a map
// can then repeat along all the keys.

#include "midend/tiles/SelectAttention.h"

#include "midend/kernel/Panels.h"
#include "midend/layers/Join.h"
#include "midend/tiles/NestWriter.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

#include <numbers>

using namespace mlir;

namespace deploy::tile {
namespace {

using kernel::MapKind;
using kernel::Storage;

/// The most negative finite bf16. No score is lower, so a row that is all masked gets equal shares.
constexpr float kLowestScore = -0x1.FEp127F;
/// Scores are kept in this multiple, so that their weights are powers of two.
constexpr float kLog2E = std::numbers::log2e_v<float>;

/// Scores that are a multiple of the product, with perhaps a term that does not depend on it. The
/// queries are then scaled instead: they are fewer.
struct LinearScores {
  static std::optional<LinearScores> of(const Attention &attention);

  float scale = 1;
  Value bias;
};

std::optional<LinearScores> LinearScores::of(const Attention &attention) {
  LinearScores found;
  Value term = attention.scores;
  if (auto sum = term.getDefiningOp<arith::AddFOp>()) {
    std::tie(term, found.bias) = std::pair(sum.getLhs(), sum.getRhs());
    if (opsLeadingTo(found.bias).contains(attention.scoring))
      std::swap(term, found.bias);
    if (opsLeadingTo(found.bias).contains(attention.scoring))
      return std::nullopt;
  }
  APFloat number(1.0F);
  if (matchPattern(term, m_Op<arith::MulFOp>(matchers::m_Any(), m_ConstantFloat(&number))))
    found.scale = number.convertToFloat();
  else if (matchPattern(term, m_Op<arith::DivFOp>(matchers::m_Any(), m_ConstantFloat(&number))))
    found.scale = 1 / number.convertToFloat();
  else
    return term.getDefiningOp() == attention.scoring ? std::optional(found) : std::nullopt;
  return term.getDefiningOp()->getOperand(0).getDefiningOp() == attention.scoring
             ? std::optional(found)
             : std::nullopt;
}

class AttentionBuilder : NestWriter {
public:
  AttentionBuilder(OpBuilder &builder, Attention attention, const IRMapping &tensors,
                   KernelTable &kernels)
      : NestWriter(builder, layerOf(attention.scoring), tensors, kernels),
        parts(std::move(attention)), linear(LinearScores::of(parts)) {}

  NestOp run();

private:
  Value blocks(Storage storage, const Axis &lanes) {
    return AllocOp::create(b, Layout{storage, Encoding::Blocks, {parts.query, lanes}});
  }
  Value statistic(Storage storage = Storage::F32) {
    return blocks(storage, {.granule = kernel::kBlockSide, .repeats = true});
  }
  Value fill(Value buffer, float number);
  CallOp takeLargest(Value input, Value result);
  Value raise(Value base, Value largest);
  Value exponentiate(Value scores, Value base);
  void rescale(Value sums, Value factor);

  Factor loadQueries();
  void multiplyBy(const Factor &lhs, array::LoadOp source, const Axis &rows, const Axis &k,
                  Value sums);
  Value score(const Factor &queries);
  Value normalise(Value sums, Value totals);

  Attention parts;
  std::optional<LinearScores> linear;
};

/// Copies the ops that compute `value` from those that `values` maps.
Value recompute(OpBuilder &body, Value value, IRMapping &values) {
  for (Operation *op : opsLeadingTo(value))
    if (!values.contains(op->getResult(0)))
      body.clone(*op, values);
  return values.lookup(value);
}

Value AttentionBuilder::fill(Value buffer, float number) {
  map({}, buffer, [&](ImplicitLocOpBuilder &body, ValueRange) { return constantOf(body, number); });
  return buffer;
}

CallOp AttentionBuilder::takeLargest(Value input, Value result) {
  auto same = [](ImplicitLocOpBuilder &, ValueRange operands) { return operands[0]; };
  return map(input, result, same, /*isHigh=*/false, MapKind::ReduceBlocks);
}

/// Moves the base up to the largest score, and returns the factor by which all earlier weights
/// shrink. The base is whole, so that factor is exact. Any error in it would be one that no sum
/// averages out.
Value AttentionBuilder::raise(Value base, Value largest) {
  auto shrinking = [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    Value change =
        arith::SubFOp::create(body, operands[0], math::RoundEvenOp::create(body, operands[1]));
    return math::Exp2Op::create(body, math::RoundEvenOp::create(body, change),
                                arith::FastMathFlags::afn);
  };
  Value factor = statistic(Storage::BF16);
  map({base, largest}, factor, shrinking).setAccumulates(true);
  map(largest, base, [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return math::RoundEvenOp::create(body, operands[0]);
  }).setAccumulates(true);
  return factor;
}

Value AttentionBuilder::exponentiate(Value scores, Value base) {
  bool isWide = layer.getFine() || layer.getPrecise();
  auto weigh = [&](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return math::Exp2Op::create(body, arith::SubFOp::create(body, operands[0], operands[1]),
                                isWide ? arith::FastMathFlags::none : arith::FastMathFlags::afn);
  };
  return map({scores, base}, isWide ? scores : blocks(Storage::BF16, parts.key), weigh).getResult();
}

void AttentionBuilder::rescale(Value sums, Value factor) {
  map({sums, factor}, sums, [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return arith::MulFOp::create(body, operands[0], operands[1], arith::FastMathFlags::ninf);
  }).setAccumulates(true);
}

NestWriter::Factor AttentionBuilder::loadQueries() {
  bool isTransposed = is_contained(parts.query.dims, parts.innerDim(parts.queries));
  Value buffer = loadRawFactor(parts.queries, parts.query, parts.depth, isTransposed);
  if (linear) {
    Value scaled =
        AllocOp::create(b, Layout{Storage::F32, Encoding::Blocks, layoutOf(buffer).axes});
    buffer =
        map(buffer, scaled, [&](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
          return arith::MulFOp::create(body, operands[0], constantOf(body, kLog2E * linear->scale),
                                       arith::FastMathFlags::ninf);
        }).getResult();
  }
  return pack(buffer, isTransposed, parts.queries.getSplit());
}

/// Packs each part just before its products, so that the two can share their memory.
void AttentionBuilder::multiplyBy(const Factor &lhs, array::LoadOp source, const Axis &rows,
                                  const Axis &k, Value sums) {
  bool isTransposed = is_contained(rows.dims, parts.innerDim(source));
  Value raw = loadRawFactor(source, rows, k, isTransposed);
  multiply(lhs, {packPart(raw, isTransposed, Encoding::Panel)}, sums);
  if (source.getSplit())
    multiply({lhs.front()}, {packPart(raw, isTransposed, Encoding::LowPanel)}, sums);
}

/// Past the last key, the scores are so low that they add nothing.
Value AttentionBuilder::score(const Factor &queries) {
  Value scores = blocks(Storage::F32, parts.key);
  multiplyBy(queries, parts.keys, parts.key, parts.depth, scores);
  if (!linear || linear->bias) {
    SmallVector<Value> sources = {parts.scoring}, inputs = {scores};
    for (array::LoadOp mask : parts.masks) {
      Storage storage = tensorOf(mask) ? tensorOf(mask).getStorage()
                                       : storageOf(getElementTypeOrSelf(mask.getSource()), true);
      sources.push_back(mask);
      inputs.push_back(loadBlocks(mask, storage, parts.query, parts.key));
    }
    map(inputs, scores, [&](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
      IRMapping values;
      values.map(sources, operands);
      Value value = recompute(body, linear ? linear->bias : parts.scores, values);
      // Even the lowest stays finite in the new unit.
      value = arith::MaximumFOp::create(body, value, constantOf(body, kLowestScore / 2));
      value =
          arith::MulFOp::create(body, value, constantOf(body, kLog2E), arith::FastMathFlags::ninf);
      return linear ? arith::AddFOp::create(body, operands[0], value) : value;
    });
  }
  call(kernel::ClearOp::create(detached, kUnnamed, /*lowest=*/true), {}, scores)
      .setAlong(ArrayRef(parts.key.dims));
  return scores;
}

Value AttentionBuilder::normalise(Value sums, Value totals) {
  Value total = takeLargest(totals, statistic()).getResult();
  Storage storage = tensorOf(layer.getStore()).getStorage();
  Value result = storage == Storage::F32 ? sums : blocks(storage, parts.width);
  auto divide = [&](ImplicitLocOpBuilder &body, ValueRange operands) {
    IRMapping values;
    values.map(parts.weighting.getResult(),
               arith::DivFOp::create(body, operands[0], operands[1]).getResult());
    return recompute(body, layer.getStore().getValue(), values);
  };
  return map({sums, total}, result, divide, needsHighMaps()).getResult();
}

NestOp AttentionBuilder::run() {
  Value one = arith::ConstantOp::create(
      b, DenseElementsAttr::get(RankedTensorType::get({1}, b.getF32Type()), 1.0F));
  NestOp nest = begin(parts.key.dimSet(), parts.depth.dimSet() | parts.width.dimSet());
  // The sum of the weights is their product with a column of ones, and so is rounded as they are.
  Axis column{.granule = parts.width.granule};
  Factor ones = {load(one, {Storage::F32, Encoding::Panel, {column, parts.key}})};
  Factor queries = loadQueries();
  Value base = fill(statistic(), kLowestScore), largest = fill(statistic(), kLowestScore);
  Value sums = fill(blocks(Storage::F32, parts.width), 0);
  Value totals = fill(blocks(Storage::F32, column), 0);

  Value scores = score(queries);
  takeLargest(scores, largest).setAccumulates(true);
  Value factor = raise(base, largest);
  rescale(sums, factor);
  rescale(totals, factor);

  Factor weights =
      pack(exponentiate(scores, base), /*isTransposed=*/false, parts.weighting.getSplit());
  multiply(weights, ones, totals);
  multiplyBy(weights, parts.values, parts.width, parts.key, sums);
  store(normalise(sums, totals));
  return nest;
}

} // namespace

NestOp selectAttention(OpBuilder &builder, const Attention &attention, const IRMapping &tensors,
                       KernelTable &kernels) {
  return AttentionBuilder(builder, attention, tensors, kernels).run();
}

} // namespace deploy::tile
