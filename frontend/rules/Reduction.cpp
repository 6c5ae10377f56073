// Rules for ops that combine the elements along some axes.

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
      {"GlobalAveragePool", kFloat, globalPool(mean)},
      {"GlobalMaxPool", kFloat, globalPool(plain<Reduction::Max>)},
      {"LpNormalization", kFloat, lowerLpNormalization},
  };
}

} // namespace deploy::frontend
