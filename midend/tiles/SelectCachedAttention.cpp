// Turns attention over a cache into the buffers, copies and kernel calls that one of its tiles
// takes.
//
// A key and its value lie side by side, so a head's part of the cache is one run of DRAM whose
// length the host can set. No mask is loaded: each query counts down the keys that it may still
// see.

#include "midend/nn/NnOps.h"
#include "midend/tiles/RunningSoftmax.h"
#include "midend/tiles/SelectAttention.h"

using namespace mlir;

namespace deploy::tile {
namespace {

using kernel::kBlockSide;
using kernel::Storage;

constexpr int64_t kRowGranule = kernel::kMatmulRowGranule * kBlockSide;
constexpr int64_t kDepthGranule = kernel::kMatmulKGranule * kBlockSide;
/// Some work comes once for each tile of keys, so they are as many as leave room for the queries.
constexpr int64_t kMostElementsInTile = 8192;

/// The nest's dimensions. A row of the cache is a key's depth, and then a value's width.
enum Dim : uint8_t { kHead, kGroup, kToken, kChunk, kTile, kKey, kDepth, kWidth, kRow, kRank };

Storage storageOf(Value tensor) { return tensor.getDefiningOp<array::TensorOp>().getStorage(); }

class CachedAttentionBuilder : NestWriter {
public:
  CachedAttentionBuilder(OpBuilder &builder, AttendOp op, const IRMapping &tensors,
                         KernelTable &kernels);

  NestOp run();

private:
  /// For strides along heads, groups, tokens and the dimension `lanes`.
  static Indexing indexingOf(int64_t offset, ArrayRef<int64_t> strides, Dim lanes);
  Value countingFromZero(Dim dim);
  Factor loadQueries();
  Indexing rowMajor(std::initializer_list<Dim> innermostFirst) const;
  Value loadRows();
  Value loadBias();
  Value loadPositions(Value tokenNumbers);
  Value panelOf(Value rows, bool areValues, Encoding part);
  void mask(Value scores, Value keyNumbers, Value lastSeen, Value bias);
  WorkAttr describe();

  AttendOp op;
  Shape sizes;
  Axis query, key{{kKey}, kDepthGranule}, depth{{kDepth}, kDepthGranule};
  Axis width{{kWidth}, kRowGranule};
  RunningSoftmax softmax;
  float cap;
};

CachedAttentionBuilder::CachedAttentionBuilder(OpBuilder &builder, AttendOp op,
                                               const IRMapping &tensors, KernelTable &kernels)
    : NestWriter(builder, op.getLoc(), tensors, kernels), op(op), sizes(kRank),
      query{{op.getSizes()[kToken] >= op.getSizes()[kGroup] ? kToken : kGroup}, kRowGranule},
      softmax(*this, {query, key, width}, op.getPrecise(), op.getPrecise()),
      cap(op.getCap().convertToFloat()) {
  ArrayRef<int64_t> own = op.getSizes();
  llvm::copy(own.take_front(kChunk), sizes.begin());
  std::tie(sizes[kDepth], sizes[kWidth]) = std::pair(own.end()[-2], own.back());
  sizes[kChunk] = op.getChunks().getMost();
  sizes[kRow] = sizes[kDepth] + sizes[kWidth];
  int64_t chunk = op.getChunks().getScale(), twice = 2 * kDepthGranule;
  bool takesTwice = (!op.getPrecise() || op.getBias()) && chunk % twice == 0 &&
                    twice * sizes[kRow] <= kMostElementsInTile;
  sizes[kKey] = takesTwice ? twice : kDepthGranule;
  sizes[kTile] = chunk / sizes[kKey];
}

Indexing CachedAttentionBuilder::indexingOf(int64_t offset, ArrayRef<int64_t> strides, Dim lanes) {
  Indexing indexing{offset, Shape(strides.drop_back())};
  indexing.strides.resize(kRank);
  indexing.strides[lanes] = strides.back();
  return indexing;
}

Value CachedAttentionBuilder::countingFromZero(Dim dim) {
  return constant(map_to_vector(seq(sizes[dim]), [](int64_t index) { return float(index); }));
}

/// They are scaled here, since they are fewer than the scores.
NestWriter::Factor CachedAttentionBuilder::loadQueries() {
  Value buffer =
      load(op.getQueries(), indexingOf(op.getQueryOffset(), op.getQueryStrides(), kDepth),
           {storageOf(op.getQueries()), Encoding::Blocks, {query, depth}});
  clear(buffer, depth);
  Value scaled =
      layoutOf(buffer).storage == Storage::F32 ? buffer : softmax.blocks(Storage::F32, depth);
  float scale = op.getScale().convertToFloat() * (cap > 0 ? 1 / cap : kLog2E);
  map(buffer, scaled, [&](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return arith::MulFOp::create(body, operands[0], constantOf(body, scale),
                                 arith::FastMathFlags::ninf);
  });
  return pack(scaled, /*isTransposed=*/false, op.getSplit());
}

Indexing CachedAttentionBuilder::rowMajor(std::initializer_list<Dim> innermostFirst) const {
  Indexing indexing{0, Shape(kRank, 0)};
  int64_t stride = 1;
  for (Dim dim : innermostFirst)
    indexing.strides[dim] = std::exchange(stride, stride * sizes[dim]);
  return indexing;
}

/// Where a key's panel is deeper than the key, it takes in some of the value, which meets zeros.
Value CachedAttentionBuilder::loadRows() {
  Axis row{{kRow}, std::max(depth.padded(sizes), sizes[kDepth] + width.padded(sizes))};
  return load(op.getCache(), rowMajor({kRow, kKey, kTile, kChunk, kHead}),
              {storageOf(op.getCache()), Encoding::Blocks, {key, row}});
}

Value CachedAttentionBuilder::loadBias() {
  return load(op.getBias(), rowMajor({kKey, kTile, kChunk, kToken, kGroup, kHead}),
              {storageOf(op.getBias()), Encoding::Blocks, {query, key}});
}

/// Gives each query its own position, which is that of the last key that it sees.
Value CachedAttentionBuilder::loadPositions(Value tokenNumbers) {
  // The constants come first, so that one transfer brings them all.
  Axis repeated{.granule = kBlockSide, .repeats = true};
  Value tokens =
      load(tokenNumbers, rowMajor({kToken}), {Storage::F32, Encoding::Blocks, {query, repeated}});
  Value first = load(op.getPosition(), {},
                     {Storage::F32, Encoding::Rows, {Axis{.granule = kernel::kMapLanes}}});
  auto sum = [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return arith::AddFOp::create(body, operands[0], operands[1]);
  };
  return map({tokens, first}, softmax.statistic(), sum).getResult();
}

Value CachedAttentionBuilder::panelOf(Value rows, bool areValues, Encoding part) {
  Value panel = alloc({Storage::F32, part, {areValues ? width : key, areValues ? key : depth}});
  call(kernel::PackOp::create(detached, kUnnamed, layoutOf(rows).storage, areValues,
                              part == Encoding::LowPanel, /*both=*/false),
       rows, panel)
      .setAlong(ArrayRef<int64_t>(areValues ? kDepth : -1));
  return panel;
}

/// `lastSeen` counts from the tile's first key. The bias may be null.
void CachedAttentionBuilder::mask(Value scores, Value keyNumbers, Value lastSeen, Value bias) {
  auto masked = [&](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    Value score = operands[0], distance = arith::SubFOp::create(body, operands[2], operands[1]);
    if (cap > 0)
      score = arith::MulFOp::create(body, math::TanhOp::create(body, score),
                                    constantOf(body, cap * kLog2E));
    if (bias)
      score = arith::AddFOp::create(
          body, score, arith::MulFOp::create(body, operands[3], constantOf(body, kLog2E)));
    auto hideIfNegative = [&](Value number) {
      score = arith::SelectOp::create(
          body, arith::CmpFOp::create(body, arith::CmpFPredicate::OLT, number, constantOf(body, 0)),
          constantOf(body, kLowestScore / 2), score);
    };
    hideIfNegative(distance);
    if (op.getWindow() > 0)
      hideIfNegative(
          arith::SubFOp::create(body, constantOf(body, float(op.getWindow() - 1)), distance));
    return score;
  };
  auto moved = [&](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return arith::SubFOp::create(body, operands[0], constantOf(body, float(sizes[kKey])));
  };
  map(ValueRange({scores, keyNumbers, lastSeen, bias}).drop_back(bias ? 0 : 1), scores, masked);
  map(lastSeen, lastSeen, moved).setAccumulates(true);
}

WorkAttr CachedAttentionBuilder::describe() {
  int64_t scores = ShapedType::getNumElements(ArrayRef(sizes).take_front(kDepth));
  return WorkAttr::get(b.getContext(), nodeNames(), scores * sizes[kRow], scores, op.getPrecise());
}

NestOp CachedAttentionBuilder::run() {
  Value tokenNumbers = countingFromZero(kToken), keyNumbers = countingFromZero(kKey);
  Value count = scalar(op.getChunks(), nn::kFewestChunks);
  NestOp nest =
      begin(sizes, toDimSet({kChunk, kTile, kKey}), toDimSet({kDepth, kWidth, kRow}), describe());
  nest.getCountMutable().assign(count);
  nest.setCounted(kChunk);

  softmax.loadOnes();
  keyNumbers =
      load(keyNumbers, rowMajor({kKey}),
           {Storage::F32, Encoding::Blocks, {{.granule = kBlockSide, .repeats = true}, key}});
  Value lastSeen = loadPositions(tokenNumbers);
  Factor queries = loadQueries();
  softmax.begin();

  Value rows = loadRows(), scores = softmax.blocks(Storage::F32, key);
  multiply(queries, {panelOf(rows, /*areValues=*/false, Encoding::Panel)}, scores);
  if (op.getSplit())
    multiply({queries.front()}, {panelOf(rows, /*areValues=*/false, Encoding::LowPanel)}, scores);
  // Unless the layer is precise, the rows are then free, and the next can arrive during the
  // softmax.
  Value values = panelOf(rows, /*areValues=*/true, Encoding::Panel);
  mask(scores, keyNumbers, lastSeen, op.getBias() ? loadBias() : nullptr);
  Factor weights = softmax.weigh(scores);
  multiply(weights, {values}, softmax.sums);
  if (op.getPrecise())
    multiply({weights.front()}, {panelOf(rows, /*areValues=*/true, Encoding::LowPanel)},
             softmax.sums);

  auto product = [](ImplicitLocOpBuilder &body, ValueRange operands) -> Value {
    return arith::MulFOp::create(body, operands[0], operands[1], arith::FastMathFlags::ninf);
  };
  Value share = softmax.inverseOfTotal(/*isHigh=*/false),
        result = softmax.blocks(storageOf(op.getTensor()), width);
  map({softmax.sums, share}, result, product);
  store(result, op.getTensor(), indexingOf(op.getOffset(), op.getStrides(), kWidth));
  return nest;
}

} // namespace

NestOp selectAttention(OpBuilder &builder, AttendOp op, const IRMapping &tensors,
                       KernelTable &kernels) {
  return CachedAttentionBuilder(builder, op, tensors, kernels).run();
}

} // namespace deploy::tile
