// nn-decompose: expresses softmax, LayerNorm and attention in maps, reductions and products, and
// reshapes what would suit the array badly.

#include "midend/nn/Builder.h"
#include "midend/nn/Constants.h"
#include "midend/nn/Passes.h"
#include "xdna/array/Limits.h"

using namespace mlir;

namespace deploy::nn {

#define GEN_PASS_DEF_DECOMPOSE
#include "midend/nn/Passes.h.inc"

// The most negative finite bf16.
constexpr double kLowestBf16 = -0x1.FEp127;

static Value decompose(Builder &b, SoftmaxOp op) {
  auto axis = static_cast<int64_t>(op.getAxis());
  Value largest = b.reduce(Reduction::Max, op.getInput(), axis);
  // Masks use f32's lowest value, which bf16 rounds to -inf. A row of nothing else must give equal
  // shares, as it does in f32, and -inf - -inf would give NaN.
  Value powers = b.map({op.getInput(), largest}, [](Scalar x, Scalar top) {
    Scalar finite = max(x, kLowestBf16);
    return exp(finite - max(top, kLowestBf16));
  });
  Value total = b.reduce(Reduction::Sum, powers, axis);
  return b.multiply(powers, b.map({total}, [](Scalar x) { return 1 / x; }));
}

static Value decompose(Builder &b, LayerNormOp op) {
  Shape axes = axesBetween(op.getAxisAttr().getInt(), rankOf(op));
  auto count = static_cast<double>(product(shapeOf(op).drop_front(op.getAxis())));
  Value centred = b.subtract(op.getInput(), b.mean(op.getInput(), axes));
  Value squares = b.reduce(Reduction::Sum, b.map({centred}, [](Scalar x) { return x * x; }), axes);
  Value factor = b.map({squares}, [&](Scalar x) {
    return rsqrt(x * (1 / count) + op.getEpsilon().convertToDouble());
  });
  return b.multiply(centred, factor);
}

static Value decompose(Builder &b, AttentionOp op) {
  double scale = op.getScale().convertToDouble();
  Value scores = b.matmul(op.getQuery(), b.transposeMatrices(op.getKey()));
  if (op.getMask())
    scores = b.map({scores, op.getMask()}, [&](Scalar x, Scalar mask) { return x * scale + mask; });
  else
    scores = b.scale(scores, scale);
  return b.matmul(b.create<SoftmaxOp>(scores.getType(), scores, rankOf(scores) - 1), op.getValue());
}

/// Whether the cores can go through only the part of the cache that is in use.
static bool staysWhole(AttendOp op) {
  // A bias arrives between the rows. One task takes two tiles of both, for so many chunks.
  constexpr int64_t kKeysInTile = 32, kLongestBiasedRow = 128, kLongestBiasedChunk = 128;
  ArrayRef<int64_t> cache = shapeOf(op.getCache());
  int64_t depth = shapeOf(op.getQuery()).back(), row = cache.back();
  auto chunk = int64_t(op.getChunk());
  if (op.getBias() && (row > kLongestBiasedRow || chunk > kLongestBiasedChunk ||
                       cache[1] > chunk * xdna::kMaxIterationSize))
    return false;
  return depth % kCacheGranule == 0 && row % kCacheGranule == 0 && row <= kLongestCacheRow &&
         chunk % kKeysInTile == 0 && kFewestChunks * chunk < cache[1];
}

/// This goes through the whole cache, and masks what is not in use.
static Value decompose(Builder &b, AttendOp op) {
  ArrayRef<int64_t> query = shapeOf(op.getQuery()), cache = shapeOf(op.getCache());
  auto countTo = [&](int64_t end, ArrayRef<int64_t> shape) {
    return b.constant(shape,
                      llvm::map_to_vector(llvm::seq(end), [](int64_t i) { return float(i); }));
  };
  Value rows = b.reshape(op.getCache(), {cache[0], 1, cache[1], cache[2]});
  Value scores =
      b.scale(b.matmul(op.getQuery(), b.transposeMatrices(b.slice(rows, 3, 0, query[3]))),
              op.getScale().convertToDouble());
  if (double cap = op.getCap().convertToDouble(); cap > 0)
    scores = b.map({scores}, [&](Scalar x) { return tanh(x * (1 / cap)) * cap; });
  Value mask = b.map({b.reshape(op.getPosition(), {1, 1}), countTo(query[2], {query[2], 1}),
                      countTo(cache[1], {1, cache[1]})},
                     [&](Scalar position, Scalar token, Scalar key) {
                       Scalar distance = position + token - key;
                       Scalar open = select(less(distance, 0), distance.constant(kLowestBf16), 0);
                       return op.getWindow() == 0 ? open
                                                  : select(less(distance, double(op.getWindow())),
                                                           open, kLowestBf16);
                     });
  scores = b.add(scores, op.getBias() ? b.add(op.getBias(), mask) : mask);
  return b.matmul(b.create<SoftmaxOp>(scores.getType(), scores, 3),
                  b.slice(rows, 3, query[3], cache[2] - query[3]));
}

/// Cores share the results of a reduction, and not its terms. So one with few results first leaves
/// its outermost axis of some length, which gives every column a part. An image's channels lie in
/// vectors, so it takes more of them to keep the columns busy.
static std::optional<int64_t> axisToLeave(ReduceOp op) {
  constexpr int64_t kFewResults = 4, kManyTerms = 1 << 14, kLeastParts = 8, kLeastPart = 128;
  constexpr int64_t kFewChannels = 128, kManyPixels = 1024;
  ArrayRef<int64_t> shape = shapeOf(op.getInput());
  const int64_t results = product(shapeOf(op)), terms = product(shape) / results;
  const int64_t *outer =
      llvm::find_if(op.getAxes(), [&](int64_t axis) { return shape[axis] >= kLeastParts; });
  if (outer == op.getAxes().end())
    return std::nullopt;
  const int64_t part = terms / shape[*outer];
  const bool isOverPixels = shape.size() == 4 && op.getAxes() == ArrayRef<int64_t>{2, 3};
  const bool isWorthwhile =
      (results <= kFewResults && terms >= kManyTerms && part >= kLeastPart) ||
      (isOverPixels && results <= kFewChannels && terms >= kManyPixels && part >= kLeastParts);
  return isWorthwhile ? std::optional(*outer) : std::nullopt;
}

static void splitLongReduction(ReduceOp op) {
  std::optional<int64_t> outer = axisToLeave(op);
  if (!outer)
    return;
  Builder b(op.getLoc(), op);
  Shape inner(op.getAxes());
  llvm::erase(inner, *outer);
  op.replaceAllUsesWith(
      b.reduce(op.getKind(), b.reduce(op.getKind(), op.getInput(), inner), *outer));
  op.erase();
}

/// A memory tile can hand out a row of a window only in whole blocks of eight. Channels of zeros
/// make it so, where the image can be written straight into its padding.
static void padChannels(ConvOp op) {
  constexpr int64_t kBlock = 8;
  ArrayRef<int64_t> weights = shapeOf(op.getWeights());
  int64_t channels = weights[1];
  auto border = op.getInput().getDefiningOp<PadOp>();
  if (!border || !border->hasOneUse() || op.getGroups() != 1 || !elementTypeOf(op).isF32() ||
      channels <= 2 * kBlock || channels * weights[3] % kBlock == 0 ||
      (channels % 2 != 0 && !isa<BlockArgument>(border.getInput())) ||
      !ConstantData::of(op.getWeights()))
    return;
  Builder b(op.getLoc(), op);
  Shape none(4, 0), more = {0, kBlock - channels % kBlock, 0, 0};
  op.getInputMutable().set(b.pad(op.getInput(), none, more));
  op.getWeightsMutable().set(b.pad(op.getWeights(), none, more));
}

template <typename Op>
static void decomposeAll(func::FuncOp function) {
  for (Op op : llvm::make_early_inc_range(function.getOps<Op>())) {
    if constexpr (std::is_same_v<Op, AttendOp>)
      if (staysWhole(op))
        continue;
    Builder builder(op.getLoc(), op);
    op.replaceAllUsesWith(decompose(builder, op));
    op.erase();
  }
}

namespace {
struct DecomposePass : impl::DecomposeBase<DecomposePass> {
  using Base::Base;

  void runOnOperation() override {
    if (attention) {
      decomposeAll<AttentionOp>(getOperation());
      decomposeAll<AttendOp>(getOperation());
    }
    if (softmax)
      decomposeAll<SoftmaxOp>(getOperation());
    if (layerNorm)
      decomposeAll<LayerNormOp>(getOperation());
    if (longReductions)
      llvm::for_each(llvm::to_vector(getOperation().getOps<ReduceOp>()), splitLongReduction);
    if (channels)
      llvm::for_each(getOperation().getOps<ConvOp>(), padChannels);
  }
};
} // namespace

} // namespace deploy::nn
