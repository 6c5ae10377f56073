// Rules for ops that combine the elements along some axes.

#include "frontend/rules/Reduction.h"

#include "frontend/rules/Gather.h"
#include "frontend/rules/Rule.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;
using Axes = llvm::ArrayRef<int64_t>;

/// `reduce` keeps the axes, and this drops them if the node asks for that.
static decltype(Rule::lower) reduction(Value (*reduce)(Builder &, Value, Axes)) {
  return [=](Lowering &n) -> Results {
    Value input = n.input(0);
    nn::Shape axes = n.toAxes(n.integers("axes", 1), rankOf(input));
    if (axes.empty() && !n.integer("noop_with_empty_axes", 0))
      axes = axesBetween(0, rankOf(input));
    llvm::sort(axes);
    return {n.reshape(reduce(n, input, axes), n.outputShape())};
  };
}

template <Reduction Kind>
static Value plain(Builder &b, Value x, Axes axes) {
  return b.reduce(Kind, x, axes);
}

static Value mean(Builder &b, Value x, Axes axes) { return b.mean(x, axes); }

static Value sumOfMagnitudes(Builder &b, Value x, Axes axes) {
  return b.reduce(Reduction::Sum, b.map({x}, nn::abs), axes);
}

static Value sumOfSquares(Builder &b, Value x, Axes axes) {
  return b.reduce(Reduction::Sum, b.multiply(x, x), axes);
}

static Value euclideanNorm(Builder &b, Value x, Axes axes) {
  return b.map({sumOfSquares(b, x, axes)}, nn::sqrt);
}

static Value logOfSum(Builder &b, Value x, Axes axes) {
  return b.map({b.reduce(Reduction::Sum, x, axes)}, nn::log);
}

/// The largest element is taken out first, so that exp does not overflow.
static Value logSumExp(Builder &b, Value x, Axes axes) {
  Value shift = b.map({b.reduce(Reduction::Max, x, axes)},
                      [](Scalar top) { return select(less(abs(top), INFINITY), top, 0); });
  Value powers = b.map({x, shift}, [](Scalar a, Scalar top) { return exp(a - top); });
  return b.add(logOfSum(b, powers, axes), shift);
}

static decltype(Rule::lower) globalPool(Value (*reduce)(Builder &, Value, Axes)) {
  return [=](Lowering &n) -> Results {
    Value input = n.input(0);
    n.requireRank(input, 2);
    return {reduce(n, input, axesBetween(2, rankOf(input)))};
  };
}

static Results lowerLpNormalization(Lowering &n) {
  Value input = n.input(0);
  int64_t order = n.integer("p", 2);
  if (order != 1 && order != 2)
    n.invalid(std::format("p is {}", order));
  int64_t axis = n.toAxis(n.integer("axis", -1), rankOf(input));
  Value norm = (order == 1 ? sumOfMagnitudes : euclideanNorm)(n, input, axis);
  return {n.multiply(input, n.map({norm}, [](Scalar x) { return select(equal(x, 0), 0, 1 / x); }))};
}

/// The place of the first or the last extreme along an axis, which stays with size 1.
static Value findExtreme(Builder &b, Reduction kind, Value input, int64_t axis, bool isLast) {
  int64_t size = shapeOf(input)[axis];
  // Where a NaN makes the extreme equal to nothing, the result is still a place.
  Value places =
      b.map({input, b.reduce(kind, input, axis), countAlong(b, size, axis, rankOf(input))},
            [&](Scalar x, Scalar extreme, Scalar place) {
              return select(equal(x, extreme), place, isLast ? 0 : double(size - 1));
            });
  return b.reduce(isLast ? Reduction::Max : Reduction::Min, places, axis);
}

template <Reduction Kind>
static Results lowerArgExtreme(Lowering &n) {
  Value input = n.input(0);
  int64_t axis = n.toAxis(n.integer("axis", 0), rankOf(input));
  return {n.reshape(findExtreme(n, Kind, input, axis, n.integer("select_last_index", 0) != 0),
                    n.outputShape())};
}

Value markLargest(Builder &builder, Value input, int64_t axis) {
  return builder.map(
      {findExtreme(builder, Reduction::Max, input, axis, /*isLast=*/false),
       countAlong(builder, shapeOf(input)[axis], axis, rankOf(input))},
      [](Scalar best, Scalar place) { return equal(best, place).toInteger().toFloat(); },
      builder.getF32Type());
}

/// Along the middle of three axes. A long axis is cut into parts, which then get the totals of
/// those before them.
static Value accumulate(Builder &b, Value input, bool isExclusive, bool isReversed) {
  constexpr int64_t kLongestSelection = 64, kPart = 32;
  auto [outer, size, inner] = std::tuple(shapeOf(input)[0], shapeOf(input)[1], shapeOf(input)[2]);
  if (size <= kLongestSelection) {
    Value places = countAlong(b, size, 1, 3);
    if (isReversed)
      places = b.map({places}, [](Scalar place) { return -place; });
    return combineWhere(b, Reduction::Sum, input, 1, places, places,
                        isExclusive ? less : lessOrEqual);
  }
  int64_t count = llvm::divideCeilSigned(size, kPart);
  Value parts = b.reshape(b.pad(input, {0, 0, 0}, {0, count * kPart - size, 0}),
                          {outer * count, kPart, inner});
  Value totals = b.reshape(b.reduce(Reduction::Sum, parts, 1), {outer, count, inner});
  Value before = accumulate(b, totals, /*isExclusive=*/true, isReversed);
  Value sums = b.add(accumulate(b, parts, isExclusive, isReversed),
                     b.reshape(before, {outer * count, 1, inner}));
  return b.slice(b.reshape(sums, {outer, count * kPart, inner}), 1, 0, size);
}

static Results lowerCumSum(Lowering &n) {
  Value input = n.input(0);
  if (n.constantInput(1).size() != 1)
    n.invalid("it needs one axis");
  int64_t axis = n.toAxis(n.constantInput(1).integer(0), rankOf(input));
  llvm::ArrayRef<int64_t> shape = shapeOf(input);
  Value rows = n.reshape(
      input, {product(shape.take_front(axis)), shape[axis], product(shape.drop_front(axis + 1))});
  return {n.reshape(
      accumulate(n, rows, n.integer("exclusive", 0) != 0, n.integer("reverse", 0) != 0), shape)};
}

std::vector<Rule> reductionRules() {
  constexpr auto kWide = static_cast<Kinds>(kFloat | kInt32);
  return {
      {"ReduceSum", kWide, reduction(plain<Reduction::Sum>), {1}},
      {"ReduceMax", kAnyKind, reduction(plain<Reduction::Max>), {1}},
      {"ReduceMin", kAnyKind, reduction(plain<Reduction::Min>), {1}},
      {"ReduceMean", kFloat, reduction(mean), {1}},
      {"ReduceL1", kWide, reduction(sumOfMagnitudes), {1}},
      {"ReduceL2", kFloat, reduction(euclideanNorm), {1}},
      {"ReduceSumSquare", kWide, reduction(sumOfSquares), {1}},
      {"ReduceLogSum", kFloat, reduction(logOfSum), {1}},
      {"ReduceLogSumExp", kFloat, reduction(logSumExp), {1}},
      {"ArgMax", kNumber, lowerArgExtreme<Reduction::Max>},
      {"ArgMin", kNumber, lowerArgExtreme<Reduction::Min>},
      {"CumSum", kWide, lowerCumSum, {1}},
      {"GlobalAveragePool", kFloat, globalPool(mean)},
      {"GlobalMaxPool", kFloat, globalPool(plain<Reduction::Max>)},
      {"LpNormalization", kFloat, lowerLpNormalization},
  };
}

} // namespace deploy::frontend
