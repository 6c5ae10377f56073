// Seeded random bodies, kinds, sizes, strides and storage types, against the host.
#include "backend/kernels/test/MapRunner.h"

#include <gtest/gtest.h>

#include <cmath>

namespace deploy::backend {
namespace {

using enum kernel::Storage;
using kernel::Combiner;
using kernel::MapKind;

/// A value, and a bound on the error that the kernel may have in it.
struct Number {
  double value = 0;
  double error = 0;
};

struct Op {
  /// {0} is the result's name, and {1} and {2} are the operands'.
  const char *text;
  double (*evaluate)(double, double);
};

double wrap(int64_t value) { return static_cast<int32_t>(value); }
int64_t integer(double value) { return static_cast<int64_t>(value); }

// Each is monotonic in both operands, or nearly so over an error's width, and keeps values small.
constexpr Op kFloatOps[] = {
    {"{0} = arith.addf {1}, {2} : f32", [](double a, double b) { return a + b; }},
    {"{0} = arith.subf {1}, {2} : f32", [](double a, double b) { return a - b; }},
    {"{0} = arith.mulf {1}, {2} : f32", [](double a, double b) { return a * b; }},
    {"{0} = math.fma {1}, {2}, %k : f32", [](double a, double b) { return a * b + 0.3F; }},
    {"{0} = arith.maximumf {1}, {2} : f32", [](double a, double b) { return std::max(a, b); }},
    {"{0} = arith.minimumf {1}, {2} : f32", [](double a, double b) { return std::min(a, b); }},
    {"{0} = arith.negf {1} : f32", [](double a, double) { return -a; }},
    {"{0} = math.absf {1} : f32", [](double a, double) { return std::abs(a); }},
    {"{0}p = arith.cmpf oge, {1}, {2} : f32\n {0} = arith.select {0}p, {1}, {2} : f32",
     [](double a, double b) { return std::max(a, b); }},
    {"{0}m = math.absf {2} : f32\n {0}d = arith.addf {0}m, %k : f32\n"
     "{0} = arith.divf {1}, {0}d : f32",
     [](double a, double b) { return a / (std::abs(b) + 0.3F); }},
    {"{0}m = math.absf {1} : f32\n {0}d = arith.addf {0}m, %k : f32\n {0} = math.rsqrt {0}d : f32",
     [](double a, double) { return 1 / std::sqrt(std::abs(a) + 0.3F); }},
    {"{0}m = arith.minimumf {1}, %k : f32\n {0} = math.exp {0}m : f32",
     [](double a, double) { return std::exp(std::min<double>(a, 0.3F)); }},
    {"{0} = math.tanh {1} : f32", [](double a, double) { return std::tanh(a); }},
};

constexpr Op kIntegerOps[] = {
    {"{0} = arith.addi {1}, {2} : i32", [](double a, double b) { return wrap(integer(a + b)); }},
    {"{0} = arith.subi {1}, {2} : i32", [](double a, double b) { return wrap(integer(a - b)); }},
    {"{0} = arith.muli {1}, {2} : i32",
     [](double a, double b) { return wrap(integer(a) * integer(b)); }},
    {"{0} = arith.andi {1}, {2} : i32",
     [](double a, double b) { return wrap(integer(a) & integer(b)); }},
    {"{0} = arith.xori {1}, {2} : i32",
     [](double a, double b) { return wrap(integer(a) ^ integer(b)); }},
    {"{0} = arith.maxsi {1}, {2} : i32", [](double a, double b) { return std::max(a, b); }},
    {"{0} = math.absi {1} : i32", [](double a, double) { return wrap(integer(std::abs(a))); }},
    {"{0}p = arith.cmpi sle, {1}, {2} : i32\n {0} = arith.select {0}p, {1}, %k : i32",
     [](double a, double b) { return a <= b ? a : -77; }},
    {"{0}p = arith.cmpi ne, {1}, {2} : i32\n {0}q = arith.cmpi ugt, {1}, %k : i32\n"
     "{0}r = arith.xori {0}p, {0}q : i1\n {0} = arith.extui {0}r : i1 to i32",
     [](double a, double b) { return (a != b) != (a > -77 && a < 0) ? 1.0 : 0.0; }},
};

class RandomMap {
public:
  explicit RandomMap(unsigned seed) : random(seed), isFloat(seed % 3 != 0) {
    spec.kind =
        pick({MapKind::Elementwise, MapKind::Elementwise, MapKind::ReduceLanes, MapKind::ReduceD1});
    spec.combiner = pick({Combiner::Add, Combiner::Max, Combiner::Min});
    spec.high = isFloat && below(4) == 0;
    spec.result = spec.kind == MapKind::Elementwise ? anyStorage() : wordStorage();
    for (int64_t count = 1 + below(kernel::kMaxMapInputs); count > 0; --count) {
      names.push_back(std::string("%") + "abcdef"[spec.inputs.size()]);
      bool isScalar = below(4) == 0;
      spec.inputs.push_back({isScalar ? wordStorage() : anyStorage(), isScalar});
    }
    writeBody();
  }

  void check(MapRunner &runner);

  MapSpec spec;

private:
  struct Step {
    const Op *op;
    size_t first;
    size_t second;
  };

  int64_t below(size_t bound) { return static_cast<int64_t>(random() % bound); }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  kernel::Storage wordStorage() const { return isFloat ? F32 : I32; }
  kernel::Storage anyStorage() { return isFloat ? pick({BF16, F32}) : pick({I8, U8, I32}); }
  double anyValue(kernel::Storage storage) {
    return toStorage(storage,
                     std::uniform_real_distribution(-2.0, 2.0)(random) * (isFloat ? 1 : 1e9));
  }

  void writeBody();
  Elements makeInput(kernel::MapInput input, MapRunner::Sizes sizes);
  Number evaluate(const std::vector<Elements> &inputs, size_t index) const;
  Number combine(Number total, Number next) const;

  std::mt19937 random;
  bool isFloat;
  /// Of the inputs, the constant and the steps.
  std::vector<std::string> names;
  std::vector<Step> steps;
};

void RandomMap::writeBody() {
  spec.body = isFloat ? "%k = arith.constant 0.3 : f32\n" : "%k = arith.constant -77 : i32\n";
  names.emplace_back("%k");
  llvm::ArrayRef<Op> ops = isFloat ? llvm::ArrayRef(kFloatOps) : llvm::ArrayRef(kIntegerOps);
  for (int64_t left = 1 + below(8); left > 0; --left) {
    // Each step uses the one before, so that none is dead.
    Step step{&ops[below(ops.size())], steps.empty() ? 0 : names.size() - 1,
              static_cast<size_t>(below(names.size()))};
    names.push_back(left == 1 ? "%y" : std::format("%v{}", left));
    spec.body += std::vformat(
        step.op->text, std::make_format_args(names.back(), names[step.first], names[step.second]));
    spec.body += '\n';
    steps.push_back(step);
  }
}

Elements RandomMap::makeInput(kernel::MapInput input, MapRunner::Sizes sizes) {
  bool repeatsD0 = below(4) == 0;
  bool repeatsD1 = below(4) == 0;
  Elements elements;
  for (int64_t d0 = 0; d0 < sizes[0]; ++d0)
    for (int64_t d1 = 0; d1 < sizes[1]; ++d1)
      for (int64_t lane = 0; lane < sizes[2]; ++lane) {
        int64_t back = repeatsD0 && d0 > 0          ? sizes[1] * sizes[2]
                       : repeatsD1 && d1 > 0        ? sizes[2]
                       : input.isScalar && lane > 0 ? 1
                                                    : 0;
        elements.push_back(back > 0 ? elements.end()[-back] : anyValue(input.storage));
      }
  return elements;
}

Number RandomMap::evaluate(const std::vector<Elements> &inputs, size_t index) const {
  // A step has up to three ops, and each may round.
  double rounding = !isFloat ? 0 : spec.high ? 0x1p-14 : 0x1p-7;
  std::vector<Number> numbers;
  numbers.reserve(names.size());
  for (const Elements &input : inputs)
    numbers.push_back({input[index]});
  numbers.push_back({isFloat ? 0.3F : -77.0});
  for (const Step &step : steps) {
    Number a = numbers[step.first];
    Number b = numbers[step.second];
    Number result{step.op->evaluate(a.value, b.value)};
    for (double x : {a.value - a.error, a.value + a.error})
      for (double y : {b.value - b.error, b.value + b.error})
        result.error = std::max(result.error, std::abs(step.op->evaluate(x, y) - result.value));
    // The slack of a tenth covers the product inside an fma.
    result.error += rounding * (std::abs(result.value) + 0.1);
    numbers.push_back(result);
  }
  return numbers.back();
}

Number RandomMap::combine(Number total, Number next) const {
  if (spec.combiner == Combiner::Add)
    return {isFloat ? total.value + next.value : wrap(integer(total.value + next.value)),
            total.error + next.error};
  auto [low, high] = std::minmax(total.value, next.value);
  return {spec.combiner == Combiner::Max ? high : low, std::max(total.error, next.error)};
}

void RandomMap::check(MapRunner &runner) {
  MapRunner::Sizes sizes = {1 + below(3), 1 + below(5), 1 + below(100)};
  std::vector<Elements> inputs;
  inputs.reserve(spec.inputs.size());
  for (kernel::MapInput input : spec.inputs)
    inputs.push_back(makeInput(input, sizes));

  auto resultIndex = [&](int64_t i) {
    if (spec.kind == MapKind::ReduceLanes)
      return i / sizes[2];
    return spec.kind == MapKind::ReduceD1 ? i / (sizes[1] * sizes[2]) * sizes[2] + i % sizes[2] : i;
  };
  int64_t count = std::ssize(inputs.front());
  std::vector<std::optional<Number>> expected(resultIndex(count - 1) + 1);
  Elements old;
  if (spec.kind != MapKind::Elementwise && below(2) == 0)
    for (std::optional<Number> &number : expected)
      number = Number{old.emplace_back(anyValue(isFloat ? BF16 : I32))};
  for (int64_t i = 0; i < count; ++i) {
    std::optional<Number> &total = expected[resultIndex(i)];
    total = total ? combine(*total, evaluate(inputs, i)) : evaluate(inputs, i);
  }

  Elements actual = runner.run(sizes, inputs, old);
  for (auto [index, value, number] : llvm::enumerate(actual, expected)) {
    Number want = number.value_or(Number());
    double rounding = spec.result == BF16 ? std::abs(want.value) * 0x1p-8 : 0;
    ASSERT_NEAR(value, isFloat ? want.value : toStorage(spec.result, want.value),
                want.error + rounding)
        << "element " << index << " of " << sizes[0] << "x" << sizes[1] << "x" << sizes[2];
  }
}

class RandomMaps : public testing::TestWithParam<unsigned> {};

TEST_P(RandomMaps, MatchTheHost) {
  RandomMap map(GetParam());
  SCOPED_TRACE(map.spec.text());
  MapRunner runner(map.spec, GetParam());
  for (int call = 0; call < 6; ++call)
    map.check(runner);
}

INSTANTIATE_TEST_SUITE_P(Seed, RandomMaps, testing::Range(0U, 30U));

} // namespace
} // namespace deploy::backend
