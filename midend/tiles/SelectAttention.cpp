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

using namespace mlir;

namespace deploy::tile {
namespace {

using kernel::MapKind;
using kernel::Storage;

/// The most negative finite bf16. No score is lower, so a row that is all masked gets equal shares.
constexpr float kLowestScore = -0x1.FEp127F;
/// The exponential of this leaves an f32 room for its sums.
constexpr float kLeap = 24;

class AttentionBuilder : NestWriter {
public:
  AttentionBuilder(OpBuilder &builder, Attention attention, const IRMapping &tensors,
                   KernelTable &kernels)
      : NestWriter(builder, layerOf(attention.scoring), tensors, kernels),
        parts(std::move(attention)) {}

  NestOp run();

private:
  using Body = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;

  Value blocks(Storage storage, const Axis &lanes) {
    return AllocOp::create(b, Layout{storage, Encoding::Blocks, {parts.query, lanes}});
  }
  Value statistic(Storage storage = Storage::F32) {
    return blocks(storage, {.granule = kernel::kBlockSide, .repeats = true});
  }
  CallOp map(ValueRange inputs, Value result, Body body, bool isHigh = false,
             MapKind kind = MapKind::Elementwise);
  Value fill(Value buffer, float number);
  Value takeLargest(Value input);
  void raise(Value base, Value largest);
  CallOp exponentiate(Value input, Value base, Value result);
  void rescale(Value sums, Value factor);

  std::optional<float> scale();
  Factor loadQueries();
  void multiplyBy(const Factor &lhs, array::LoadOp source, const Axis &rows, const Axis &k,
                  Value sums);
  Value score(const Factor &queries);
  Value normalise(Value sums, Value totals);

  Attention parts;
};

Value constantOf(ImplicitLocOpBuilder &body, float number) {
  return arith::ConstantOp::create(body, body.getF32FloatAttr(number));
}

/// Copies the ops that compute `value` from those that `values` maps.
Value recompute(OpBuilder &body, Value value, IRMapping &values) {
  for (Operation *op : opsLeadingTo(value))
    if (!values.contains(op->getResult(0)))
      body.clone(*op, values);
  return values.lookup(value);
}

CallOp AttentionBuilder::map(ValueRange inputs, Value result, Body body, bool isHigh,
                             MapKind kind) {
  auto operands =
      map_to_vector(inputs, [](Value input) { return kernel::MapInput{layoutOf(input).storage}; });
  auto kernel = kernel::MapOp::create(
      detached, kUnnamed, operands, layoutOf(result).storage, kind,
      kind == MapKind::Elementwise ? std::nullopt : std::optional(kernel::Combiner::Max), isHigh);
  auto inside = ImplicitLocOpBuilder::atBlockEnd(layer.getLoc(), &kernel.getBody());
  kernel::YieldOp::create(inside, body(inside, kernel.getBody().getArguments()));
  return call(kernel, inputs, result);
}

Value AttentionBuilder::fill(Value buffer, float number) {
  map({}, buffer, [&](ImplicitLocOpBuilder &body, ValueRange) { return constantOf(body, number); });
  return buffer;
}

Value AttentionBuilder::takeLargest(Value input) {
  auto same = [](ImplicitLocOpBuilder &, ValueRange operands) { return operands[0]; };
  return map(input, statistic(), same, /*isHigh=*/false, MapKind::ReduceBlocks).getResult();
}

/// The base follows the largest score only by leaps. Each leap rounds the weight of all earlier
/// keys alike, an error that no sum averages out.
void AttentionBuilder::raise(Value base, Value largest) {
  map({base, largest}, base, [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    Value isFar = arith::CmpFOp::create(body, arith::CmpFPredicate::OLT, constantOf(body, kLeap),
                                        arith::SubFOp::create(body, operands[1], operands[0]));
    return arith::SelectOp::create(body, isFar, operands[1], operands[0]);
  }).setAccumulates(true);
}

CallOp AttentionBuilder::exponentiate(Value input, Value base, Value result) {
  return map({input, base}, result, [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return math::ExpOp::create(body, arith::SubFOp::create(body, operands[0], operands[1]));
  });
}

void AttentionBuilder::rescale(Value sums, Value factor) {
  map({sums, factor}, sums, [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return arith::MulFOp::create(body, operands[0], operands[1], arith::FastMathFlags::ninf);
  }).setAccumulates(true);
}

/// If the scores are only multiplied by a number, the queries are instead: they are fewer.
std::optional<float> AttentionBuilder::scale() {
  APFloat number(0.0F);
  auto scaled =
      m_Op<arith::MulFOp>(matchers::m_Val(parts.scoring.getResult()), m_ConstantFloat(&number));
  return matchPattern(parts.scores, scaled) ? std::optional(number.convertToFloat()) : std::nullopt;
}

NestWriter::Factor AttentionBuilder::loadQueries() {
  bool isTransposed = is_contained(parts.query.dims, parts.innerDim(parts.queries));
  Value buffer = loadRawFactor(parts.queries, parts.query, parts.depth, isTransposed);
  if (std::optional<float> number = scale()) {
    Value scaled =
        AllocOp::create(b, Layout{Storage::F32, Encoding::Blocks, layoutOf(buffer).axes});
    buffer = map(buffer, scaled, [&](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
               return arith::MulFOp::create(body, operands[0], constantOf(body, *number));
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
  if (parts.scores != parts.scoring && !scale()) {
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
      Value value = recompute(body, parts.scores, values);
      return parts.masks.empty()
                 ? value
                 : arith::MaximumFOp::create(body, value, constantOf(body, kLowestScore));
    });
  }
  call(kernel::ClearOp::create(detached, kUnnamed, /*lowest=*/true), {}, scores)
      .setAlong(ArrayRef(parts.key.dims));
  return scores;
}

Value AttentionBuilder::normalise(Value sums, Value totals) {
  Value total = takeLargest(totals);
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
  Value base = fill(statistic(), kLowestScore), baseBefore = fill(statistic(), kLowestScore);
  Value sums = fill(blocks(Storage::F32, parts.width), 0);
  Value totals = fill(blocks(Storage::F32, column), 0);

  Value scores = score(queries);
  raise(base, takeLargest(scores));
  Storage storage = layer.getFine() || layer.getPrecise() ? Storage::F32 : Storage::BF16;
  Value factor = statistic(storage);
  exponentiate(baseBefore, base, factor).setAccumulates(true);
  raise(baseBefore, base);
  rescale(sums, factor);
  rescale(totals, factor);

  Value powers = exponentiate(scores, base, blocks(storage, parts.key)).getResult();
  Factor weights = pack(powers, /*isTransposed=*/false, parts.weighting.getSplit());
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
