// What kernel.map promises about exactness and special values.
#include "backend/kernels/test/MapRunner.h"

#include <gmock/gmock.h>

#include <cmath>

namespace deploy::backend {
namespace {

using enum kernel::Storage;
using kernel::Combiner;
using kernel::MapKind;
using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::IsNan;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kLowest = std::numeric_limits<float>::lowest();
constexpr size_t kCount = 1000;

Elements randomElements(kernel::Storage storage, double spread, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> values(-spread, spread);
  Elements elements(kCount);
  for (double &element : elements)
    element = toStorage(storage, values(random));
  return elements;
}

/// Runs one row, and expects `reference` of each element, rounded to the result's type.
void expectExact(const MapSpec &spec, const std::vector<Elements> &inputs,
                 llvm::function_ref<double(size_t)> reference) {
  Elements actual = MapRunner(spec).run(inputs);
  for (size_t i = 0; i < actual.size(); ++i)
    ASSERT_THAT(actual[i], testing::NanSensitiveDoubleEq(toStorage(spec.result, reference(i))))
        << "for " << inputs.front()[i] << " and " << inputs.back()[i] << " in\n"
        << spec.text();
}

TEST(Map, ConvertsBetweenAllStorageTypes) {
  for (kernel::Storage from : {BF16, F32, I8, U8, I32})
    for (kernel::Storage to : {BF16, F32, I8, U8, I32}) {
      const char *body = isFloat(from) == isFloat(to)
                             ? (isFloat(from) ? "%y = arith.bitcast %a : f32 to f32"
                                              : "%y = arith.bitcast %a : i32 to i32")
                         : isFloat(from) ? "%y = arith.fptosi %a : f32 to i32"
                                         : "%y = arith.sitofp %a : i32 to f32";
      Elements x = randomElements(from, 2e9, 1);
      llvm::append_range(x, randomElements(from, 300, 2));
      expectExact({{{from}}, to, body}, {x}, [&](size_t i) { return x[i]; });
    }
}

TEST(Map, RoundsSumsAndProductsOfBf16Correctly) {
  Elements a = randomElements(BF16, 100, 1);
  Elements b = randomElements(BF16, 3, 2);
  expectExact({{{BF16}, {BF16}}, BF16, "%y = arith.addf %a, %b : f32"}, {a, b},
              [&](size_t i) { return a[i] + b[i]; });
  expectExact({{{BF16}, {BF16}}, BF16, "%y = arith.mulf %a, %b : f32"}, {a, b},
              [&](size_t i) { return a[i] * b[i]; });
}

TEST(Map, KeepsTheBitsOfADifferenceThatCancels) {
  Elements x = {1000, 1004, 996};
  Elements mean(3, toStorage(F32, 1000.01));
  expectExact({{{BF16}, {F32, true}}, BF16, "%y = arith.subf %a, %b : f32"}, {x, mean},
              [&](size_t i) { return x[i] - mean[i]; });
}

TEST(Map, ComparesAsIeeeDoes) {
  const Elements values = {-kInf, kLowest, -1.0000001, -1, -0.0, 0, 1, 1.0000001, kInf, kNan};
  const std::pair<const char *, bool (*)(double, double)> predicates[] = {
      {"oeq", [](double a, double b) { return a == b; }},
      {"une", [](double a, double b) { return a != b; }},
      {"olt", [](double a, double b) { return a < b; }},
      {"oge", [](double a, double b) { return a >= b; }},
      {"ule", [](double a, double b) { return !(a > b); }},
      {"one", [](double a, double b) { return a < b || a > b; }}};
  for (kernel::Storage storage : {BF16, F32}) {
    Elements a;
    Elements b;
    for (double first : values)
      for (double second : values) {
        a.push_back(toStorage(storage, first));
        b.push_back(toStorage(storage, second));
      }
    for (auto [name, holds] : predicates)
      expectExact({{{storage}, {storage}},
                   U8,
                   std::format("%p = arith.cmpf {}, %a, %b : f32\n"
                               "%y = arith.extui %p : i1 to i32",
                               name)},
                  {a, b}, [&](size_t i) { return holds(a[i], b[i]); });
  }
}

TEST(Map, MultipliesAndDividesInfinities) {
  for (kernel::Storage first : {BF16, F32})
    for (kernel::Storage result : {BF16, F32}) {
      MapRunner product({{{first}, {F32}}, result, "%y = arith.mulf %a, %b : f32"});
      EXPECT_THAT(product.run({{kInf, -kInf, 3, 0, kInf, kNan, 2}, //
                               {0.1, 0.7, -kInf, kInf, kInf, 1, kNan}}),
                  ElementsAre(kInf, -kInf, -kInf, IsNan(), kInf, IsNan(), IsNan()));
      MapRunner quotient({{{first}, {F32}}, result, "%y = arith.divf %a, %b : f32"});
      EXPECT_THAT(quotient.run({{3, -0.1, 0, 5, kInf, kInf}, {0, 0, 0, kInf, 0.3, kInf}}),
                  ElementsAre(kInf, -kInf, IsNan(), 0, kInf, IsNan()));
    }
}

TEST(Map, GivesEqualSharesInAWhollyMaskedSoftmaxRow) {
  const std::string masked = "%s = arith.constant 0.17677 : f32\n"
                             "%p = arith.mulf %a, %s : f32\n";
  Elements scores = {-30, 0.5, 12};
  Elements mask(3, kLowest);
  Elements max = MapRunner({{{BF16}, {F32}},
                            F32,
                            masked + "%y = arith.addf %p, %b : f32",
                            MapKind::ReduceLanes,
                            Combiner::Max})
                     .run({scores, mask});
  ASSERT_THAT(max, ElementsAre(kLowest));
  MapRunner exponential({{{BF16}, {F32}, {F32, true}},
                         BF16,
                         masked + "%m = arith.addf %p, %b : f32\n %d = arith.subf %m, %c : f32\n"
                                  "%y = math.exp %d : f32"});
  EXPECT_THAT(exponential.run({scores, mask, mask}), ElementsAre(1, 1, 1));
  EXPECT_THAT(exponential.run({{0, 0, 0}, {kLowest, -kInf, 0}, {0, 0, 0}}), ElementsAre(0, 0, 1));
}

TEST(Map, QuantisesWithTiesToEven) {
  Elements x;
  for (int i = -1200; i < 1200; ++i)
    x.push_back(i * 0.75);
  x.insert(x.end(), {1e30, -1e30, kInf, -kInf});
  const char *body = "%lo = arith.constant 0.0 : f32\n %hi = arith.constant 255.0 : f32\n"
                     "%zero = arith.constant 128.0 : f32\n"
                     "%q = arith.divf %a, %b : f32\n %r = math.roundeven %q : f32\n"
                     "%s = arith.addf %r, %zero : f32\n %t = arith.maximumf %s, %lo : f32\n"
                     "%u = arith.minimumf %t, %hi : f32\n %y = arith.fptosi %u : f32 to i32";
  expectExact({{{F32}, {F32, true}}, U8, body}, {x, Elements(x.size(), 3)},
              [&](size_t i) { return std::clamp(std::nearbyint(x[i] / 3) + 128, 0.0, 255.0); });
}

TEST(Map, RequantisesInt32Sums) {
  Elements sums = randomElements(I32, 1 << 25, 1);
  Elements scales(kCount, toStorage(F32, 4.7e-6));
  const char *body = "%lo = arith.constant -128.0 : f32\n %hi = arith.constant 127.0 : f32\n"
                     "%f = arith.sitofp %a : i32 to f32\n %p = arith.mulf %f, %b : f32\n"
                     "%t = arith.maximumf %p, %lo : f32\n %u = arith.minimumf %t, %hi : f32\n"
                     "%r = math.roundeven %u : f32\n %y = arith.fptosi %r : f32 to i32";
  expectExact({{{I32}, {F32}}, I8, body}, {sums, scales}, [&](size_t i) {
    return std::nearbyint(std::clamp(sums[i] * scales[i], -128.0, 127.0));
  });
}

TEST(Map, RaisesNegativeNumbersToPowers) {
  MapRunner power({{{BF16}, {BF16}}, BF16, "%y = math.powf %a, %b : f32"});
  EXPECT_THAT(power.run({{-2, -2, -2, 0, 0, 0, 1, 4}, {3, 4, 0.5, 0, 2, -1, kInf, -0.5}}),
              ElementsAre(-8, 16, IsNan(), 1, 0, kInf, 1, 0.5));
}

TEST(Map, MultipliesOutSmallPowers) {
  MapRunner power({{{BF16}}, F32, "%n = arith.constant 7.0 : f32\n %y = math.powf %a, %n : f32"});
  EXPECT_THAT(power.run({{-3, 0, 0.5}}), ElementsAre(-2187, 0, 0x1p-7));
}

TEST(Map, TakesBodiesThatIgnoreTheirInputs) {
  const char *body = "%k = arith.constant 3.0 : f32\n %y = kernel.gelu %k";
  EXPECT_THAT(MapRunner({{{BF16}}, BF16, body}).run({{1, 2}}), Each(DoubleNear(2.996, 0.01)));
  EXPECT_THAT(MapRunner({{{I8}}, I32, "%y = arith.constant 2 : i32", MapKind::ReduceLanes})
                  .run({Elements(70, 0)}),
              ElementsAre(140));
  EXPECT_THAT(MapRunner({{}, U8, "%y = arith.constant 200 : i32"}).run({1, 2, 3}, {}), Each(200));
}

TEST(Map, TakesTheMaximumOfInfinities) {
  for (kernel::Storage storage : {BF16, F32}) {
    MapRunner max({{{storage}},
                   F32,
                   "%y = arith.bitcast %a : f32 to f32",
                   MapKind::ReduceLanes,
                   Combiner::Max});
    EXPECT_THAT(max.run({1, 3, 2}, {{-kInf, -kInf, -kInf, -5, kInf, 1}}),
                ElementsAre(-kInf, -5, kInf));
  }
}

TEST(Map, WrapsNarrowIntegers) {
  Elements x = randomElements(I32, 1e6, 1);
  expectExact({{{I32}}, I32, "%n = arith.trunci %a : i32 to i8\n %y = arith.extsi %n : i8 to i32"},
              {x}, [&](size_t i) { return toStorage(I8, x[i]); });
}

} // namespace
} // namespace deploy::backend
