// Turns attention into the buffers, copies and kernel calls that one of its tiles takes.

#include "midend/tiles/SelectAttention.h"

#include "midend/kernel/Panels.h"
#include "midend/layers/Join.h"
#include "midend/tiles/LayerWriter.h"
#include "midend/tiles/RunningSoftmax.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace deploy::tile {
namespace {

using kernel::Storage;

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

class AttentionBuilder : LayerWriter {
public:
  AttentionBuilder(OpBuilder &builder, Attention attention, const IRMapping &tensors,
                   KernelTable &kernels)
      : LayerWriter(builder, layerOf(attention.scoring), tensors, kernels),
        parts(std::move(attention)), linear(LinearScores::of(parts)),
        softmax(*this, {parts.query, parts.key, parts.width}, layer.getFine() || layer.getPrecise(),
                parts.weighting.getSplit()) {}

  NestOp run();

private:
  Factor loadQueries();
  void multiplyBy(const Factor &lhs, array::LoadOp source, const Axis &rows, const Axis &k,
                  Value sums);
  Value score(const Factor &queries);
  Value normalise();

  Attention parts;
  std::optional<LinearScores> linear;
  RunningSoftmax softmax;
};

/// Copies the ops that compute `value` from those that `values` maps.
Value recompute(OpBuilder &body, Value value, IRMapping &values) {
  for (Operation *op : opsLeadingTo(value))
    if (!values.contains(op->getResult(0)))
      body.clone(*op, values);
  return values.lookup(value);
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

/// Parts that take a call each are packed just before their products, and so share their memory.
void AttentionBuilder::multiplyBy(const Factor &lhs, array::LoadOp source, const Axis &rows,
                                  const Axis &k, Value sums) {
  bool isTransposed = is_contained(rows.dims, parts.innerDim(source));
  Value raw = loadRawFactor(source, rows, k, isTransposed);
  if (!isTransposed)
    return multiply(lhs, pack(raw, isTransposed, source.getSplit()), sums);
  multiply(lhs, {packPart(raw, isTransposed, Encoding::Panel)}, sums);
  if (source.getSplit())
    multiply({lhs.front()}, {packPart(raw, isTransposed, Encoding::LowPanel)}, sums);
}

/// Past the last key, the scores are so low that they add nothing.
Value AttentionBuilder::score(const Factor &queries) {
  Value scores = softmax.blocks(Storage::F32, parts.key);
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

Value AttentionBuilder::normalise() {
  Value sums = softmax.sums, share = softmax.inverseOfTotal(needsHighMaps(layer));
  Storage storage = tensorOf(layer.getStore()).getStorage();
  Value result = storage == Storage::F32 ? sums : softmax.blocks(storage, parts.width);
  auto divide = [&](ImplicitLocOpBuilder &body, ValueRange operands) {
    IRMapping values;
    values.map(parts.weighting.getResult(),
               arith::MulFOp::create(body, operands[0], operands[1], arith::FastMathFlags::ninf)
                   .getResult());
    return recompute(body, layer.getStore().getValue(), values);
  };
  return map({sums, share}, result, divide, needsHighMaps(layer)).getResult();
}

NestOp AttentionBuilder::run() {
  NestOp nest = beginLayer(parts.key.dimSet(), parts.depth.dimSet() | parts.width.dimSet());
  softmax.loadOnes();
  Factor queries = loadQueries();
  softmax.begin();
  multiplyBy(softmax.weigh(score(queries)), parts.values, parts.width, parts.key, softmax.sums);
  storeResult(normalise());
  return nest;
}

} // namespace

NestOp selectAttention(OpBuilder &builder, const Attention &attention, const IRMapping &tensors,
                       KernelTable &kernels) {
  return AttentionBuilder(builder, attention, tensors, kernels).run();
}

} // namespace deploy::tile
