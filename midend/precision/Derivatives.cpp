// The scalar ops of a layer's body and their derivatives, over arrays on the host.

#include "midend/precision/Derivatives.h"

#include "midend/nn/ScalarProgram.h"

#include <numbers>

using namespace mlir;

namespace deploy::precision {
namespace {

struct Point {
  float a, b, c, result;
};

/// `derivatives` are by each operand in turn.
template <typename Function, typename... Derivatives>
Rule makeRule(const Function &function, const Derivatives &...derivatives) {
  auto run = [=](const Applications &all) {
    auto [a, b, c] = all.operands;
    for (int64_t index = 0; index < all.count; ++index)
      all.results[index] = function(Point{a[index], b[index], c[index], 0});
  };
  auto trace = [=](const Applications &all) {
    auto [a, b, c] = all.operands;
    [[maybe_unused]] auto addTo = [&](float *slopes, const auto &derivative) {
      if (!slopes)
        return;
      for (int64_t index = 0; index < all.count; ++index) {
        float slope = all.resultSlopes[index];
        float factor = derivative(Point{a[index], b[index], c[index], all.results[index]});
        // What no result depends on may well be infinite.
        slopes[index] += slope == 0 || factor == 0 ? 0 : slope * factor;
      }
    };
    [[maybe_unused]] size_t operand = 0;
    (addTo(all.operandSlopes[operand++], derivatives), ...);
  };
  return {run, trace};
}

/// For the ops that are rare: slow, with a quotient of differences for each derivative.
Rule approximateRule(const nn::ScalarFunction &function) {
  auto by = [=](size_t operand) {
    return [=](Point point) {
      constexpr double kRelativeStep = 0x1p-30, kLeastStep = 0x1p-60;
      std::array<double, 3> at = {point.a, point.b, point.c}, near = at;
      double step = std::max(std::abs(at[operand]) * kRelativeStep, kLeastStep);
      near[operand] += step;
      return float((std::apply(function, near) - std::apply(function, at)) / step);
    };
  };
  return makeRule([=](Point p) { return float(function(p.a, p.b, p.c)); }, by(0), by(1));
}

std::optional<Rule> comparisonRule(arith::CmpFOp comparison) {
  auto answerFor = [&](float a) {
    return float(arith::applyCmpPredicate(comparison.getPredicate(), APFloat(a), APFloat(0.0F)));
  };
  return makeRule([less = answerFor(-1), equal = answerFor(0), greater = answerFor(1),
                   unordered = answerFor(NAN)](Point p) {
    return p.a < p.b ? less : p.a == p.b ? equal : p.a > p.b ? greater : unordered;
  });
}

} // namespace

std::optional<Rule> ruleFor(Operation &op) {
  using namespace arith;
  using namespace math;
  constexpr auto kOne = [](Point) { return 1.0F; };
  constexpr auto kMinusOne = [](Point) { return -1.0F; };
  // Of two that tie, the second is more often the constant.
  constexpr auto kIfFirst = [](Point p) { return float(p.result != p.b); };
  constexpr auto kIfSecond = [](Point p) { return float(p.result == p.b); };
  return TypeSwitch<Operation *, std::optional<Rule>>(&op)
      .Case([&](AddFOp) { return makeRule([](Point p) { return p.a + p.b; }, kOne, kOne); })
      .Case([&](SubFOp) { return makeRule([](Point p) { return p.a - p.b; }, kOne, kMinusOne); })
      .Case([&](NegFOp) { return makeRule([](Point p) { return -p.a; }, kMinusOne); })
      .Case([](MulFOp) {
        return makeRule([](Point p) { return p.a * p.b; }, [](Point p) { return p.b; },
                        [](Point p) { return p.a; });
      })
      .Case([](DivFOp) {
        return makeRule([](Point p) { return p.a / p.b; }, [](Point p) { return 1 / p.b; },
                        [](Point p) { return -p.result / p.b; });
      })
      .Case<MaximumFOp, MaxNumFOp>([&](auto) {
        return makeRule([](Point p) { return std::max(p.a, p.b); }, kIfFirst, kIfSecond);
      })
      .Case<MinimumFOp, MinNumFOp>([&](auto) {
        return makeRule([](Point p) { return std::min(p.a, p.b); }, kIfFirst, kIfSecond);
      })
      .Case([](SelectOp) {
        return makeRule([](Point p) { return p.a != 0 ? p.b : p.c; }, [](Point) { return 0.0F; },
                        [](Point p) { return p.a; }, [](Point p) { return 1 - p.a; });
      })
      .Case(comparisonRule)
      .Case([](ExpOp) {
        // One that overflows is as good as any large number, and its quotients have slopes.
        constexpr float kLargest = 80;
        return makeRule([=](Point p) { return std::exp(std::min(p.a, kLargest)); },
                        [](Point p) { return p.result; });
      })
      .Case([](TanhOp) {
        return makeRule([](Point p) { return std::tanh(p.a); },
                        [](Point p) { return 1 - p.result * p.result; });
      })
      .Case([](ErfOp) {
        return makeRule(
            [](Point p) { return std::erf(p.a); },
            [](Point p) { return 2 * std::numbers::inv_sqrtpi_v<float> * std::exp(-p.a * p.a); });
      })
      // A small error tips few values, but each by a whole step.
      .Case(
          [&](RoundEvenOp) { return makeRule([](Point p) { return std::nearbyint(p.a); }, kOne); })
      .Case([&](FloorOp) { return makeRule([](Point p) { return std::floor(p.a); }, kOne); })
      .Case([&](CeilOp) { return makeRule([](Point p) { return std::ceil(p.a); }, kOne); })
      .Default([](Operation *other) -> std::optional<Rule> {
        nn::ScalarFunction function = nn::functionOf(*other);
        return function ? std::optional(approximateRule(function)) : std::nullopt;
      });
}

} // namespace deploy::precision
