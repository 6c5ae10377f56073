// The rules of the numerics check. Each adds what it finds to a verdict.
#include "runtime/check/Compare.h"

#include "support/Error.h"
#include "support/Text.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ostream>

namespace deploy::runtime {
namespace {

/// A value this large is a mask's "minus infinity". It would drown all others in a sum of squares,
/// so it is judged alone, as infinities and NaN are.
constexpr double kHuge = 1e30;
/// Fewer values than this can all be small by chance.
constexpr size_t kMinChannelValues = 4;
/// A channel with fewer values than this gets a wider limit.
constexpr double kFullChannelValues = 16;
/// No channel is judged at a smaller scale than the one that this share of its peers lie below.
constexpr double kSmallChannelShare = 0.125;
/// Approximations may flush values below this share of the unit scale to zero.
constexpr double kFlushedShare = 1.0 / 1024;

bool isOrdinary(double value) { return std::abs(value) < kHuge; }

/// Sums over the elements whose reference is ordinary.
struct Sums {
  void add(double actual, double expected) {
    if (!isOrdinary(expected))
      return;
    double error = std::abs(actual - expected);
    ++count;
    nonzeroExpected += expected != 0;
    nonzeroActual += actual != 0;
    actualSquares += actual * actual;
    expectedSquares += expected * expected;
    errorSquares += error * error;
    products += actual * expected;
    if (error > largestError || std::isnan(error))
      largestError = error;
  }

  double expectedRms() const { return count == 0 ? 0 : std::sqrt(expectedSquares / count); }
  double errorRms() const { return count == 0 ? 0 : std::sqrt(errorSquares / count); }
  double relativeL2() const { return errorSquares == 0 ? 0 : errorRms() / expectedRms(); }
  double cosine() const {
    if (nonzeroActual == 0 || nonzeroExpected == 0)
      return nonzeroActual == nonzeroExpected ? 1 : 0;
    return products / std::sqrt(actualSquares) / std::sqrt(expectedSquares);
  }

  size_t count = 0, nonzeroExpected = 0, nonzeroActual = 0;
  double actualSquares = 0, expectedSquares = 0, errorSquares = 0, products = 0, largestError = 0;
};

struct Pair {
  const Shape &shape;
  std::span<const double> actual, expected;
  Sums whole;
};

/// The first reason why a tensor fails, and how near the worst rule comes to failing.
struct Verdict {
  void fail(std::string reason) {
    weigh(INFINITY, [&] { return std::move(reason); });
  }
  /// `multiple` is an error over its limit.
  void weigh(double multiple, auto reason) {
    severity = std::max(severity, multiple);
    if (multiple > 1 && failure.empty())
      failure = reason();
  }

  std::string failure;
  double severity = 0;
};

double multipleOf(double error, double limit) { return error == 0 ? 0 : error / limit; }

bool specialValuesAgree(double actual, double expected, const Tolerance &tolerance) {
  if (std::isnan(expected))
    return std::isnan(actual);
  if (isOrdinary(expected))
    return std::isfinite(actual);
  return actual == expected || std::abs(actual / expected - 1) <= tolerance.relativeL2;
}

void checkSpecialValues(const Pair &pair, const Tolerance &tolerance, Verdict &verdict) {
  for (size_t index = 0; index < pair.actual.size(); ++index)
    if (!specialValuesAgree(pair.actual[index], pair.expected[index], tolerance))
      return verdict.fail(std::format("element {} is {:g}, and the reference has {:g}", index,
                                      pair.actual[index], pair.expected[index]));
  auto isNan = [](double value) { return std::isnan(value); };
  if (!pair.expected.empty() && std::ranges::all_of(pair.expected, isNan))
    verdict.fail("the reference is all NaN, which proves nothing");
}

void checkWhole(const Pair &pair, const Tolerance &tolerance, Verdict &verdict) {
  if (pair.whole.nonzeroActual == 0 && pair.whole.nonzeroExpected != 0)
    verdict.fail("it is all zeros");
  verdict.weigh(multipleOf(pair.whole.relativeL2(), tolerance.relativeL2), [&] {
    return std::format("the relative L2 error is above {}", formatShare(tolerance.relativeL2));
  });
}

std::vector<Sums> sumChannels(const Pair &pair, size_t axis) {
  std::vector<Sums> channels(pair.shape[axis]);
  size_t run = bundle::denseStrides(pair.shape)[axis];
  for (size_t index = 0; index < pair.actual.size();)
    for (Sums &channel : channels)
      for (size_t end = index + run; index < end; ++index)
        channel.add(pair.actual[index], pair.expected[index]);
  return channels;
}

/// Rounding noise scales with a sum's terms and not with its result, so among many channels some
/// are small by cancellation and honestly noisy. Channels that are small by design, such as a
/// detector's scores beside its pixel boxes, are many, or one among few.
double smallestScale(std::span<const Sums> channels) {
  std::vector<double> scales;
  for (const Sums &channel : channels)
    if (channel.nonzeroExpected >= kMinChannelValues)
      scales.push_back(channel.expectedRms());
  std::ranges::sort(scales);
  return scales.empty() ? 0 : scales[size_t(scales.size() * kSmallChannelShare)];
}

void checkChannels(const Pair &pair, size_t axis, const Tolerance &tolerance, Verdict &verdict) {
  if (pair.shape[axis] < 2 || pair.actual.size() < kMinChannelValues * pair.shape[axis])
    return;
  std::vector<Sums> channels = sumChannels(pair, axis);
  double floor = smallestScale(channels);
  double unit = std::min(1.0, pair.whole.expectedRms());
  for (size_t index = 0; index < channels.size(); ++index) {
    const Sums &channel = channels[index];
    if (channel.nonzeroExpected < kMinChannelValues)
      continue;
    double limit = tolerance.channelL2 *
                   std::sqrt(std::max(1.0, kFullChannelValues / channel.nonzeroExpected));
    bool zeroed = channel.nonzeroActual == 0 && channel.nonzeroExpected == channel.count;
    if (zeroed && limit < 1 && channel.largestError > kFlushedShare * unit)
      verdict.fail(std::format("index {} of axis {} is all zeros", index, axis));
    double scale = std::max(channel.expectedRms(), floor);
    verdict.weigh(std::min(multipleOf(channel.errorRms(), limit * scale),
                           multipleOf(channel.largestError, tolerance.relativeL2 * unit)),
                  [&] {
                    return std::format("index {} of axis {} is off by {} at its own scale", index,
                                       axis, formatShare(channel.relativeL2()));
                  });
  }
}

size_t countBeyondUlps(const Tensor &actual, const Tensor &expected, int ulps) {
  constexpr int kSign = 0x8000, kInfinity = 0x7F80;
  // Consecutive bf16 values get consecutive numbers, and every NaN the same one.
  auto rank = [](const Tensor &tensor, size_t index) {
    uint16_t bits = 0;
    std::memcpy(&bits, &tensor.bytes()[2 * index], sizeof bits);
    int magnitude = bits & ~kSign;
    return magnitude > kInfinity ? 2 * kSign : bits & kSign ? -magnitude : magnitude;
  };
  Tensor left = actual.convert(ElementType::BFloat16);
  Tensor right = expected.convert(ElementType::BFloat16);
  size_t count = 0;
  for (size_t index = 0; index < left.size(); ++index)
    count += std::abs(rank(left, index) - rank(right, index)) > ulps;
  return count;
}

size_t countUnequal(const Tensor &actual, const Tensor &expected, const Pair &pair) {
  // A double cannot tell all 64-bit integers apart.
  size_t size = bundle::elementBytes(actual.type());
  bool byBytes = actual.type() == expected.type() && size == 8;
  const std::byte *left = actual.bytes().data(), *right = expected.bytes().data();
  size_t count = 0;
  for (size_t index = 0; index < pair.actual.size(); ++index)
    count += byBytes ? std::memcmp(left + index * size, right + index * size, size) != 0
                     : pair.actual[index] != pair.expected[index];
  return count;
}

/// Halfway between the most that pass and the fewest that fail, so that 0 allowed is no limit of 0.
double countLimit(double allowed) { return std::floor(allowed) + 0.5; }

void checkFloats(const Tensor &actual, const Tensor &expected, const Pair &pair,
                 const Tolerance &tolerance, Verdict &verdict) {
  if (tolerance.bf16Ulps) {
    size_t count = countBeyondUlps(actual, expected, *tolerance.bf16Ulps);
    verdict.weigh(count / countLimit(0), [&] {
      return std::format("{} of {} elements are off by more than {} bf16 ULP", count, actual.size(),
                         *tolerance.bf16Ulps);
    });
  } else {
    checkWhole(pair, tolerance, verdict);
    for (size_t axis = 0; axis < pair.shape.size(); ++axis)
      checkChannels(pair, axis, tolerance, verdict);
  }
  if (tolerance.largestError)
    verdict.weigh(multipleOf(pair.whole.largestError, *tolerance.largestError), [&] {
      return std::format("the largest error is above {:g}", *tolerance.largestError);
    });
}

Verdict judge(const Tensor &actual, const Tensor &expected, const Pair &pair,
              const Tolerance &tolerance) {
  Verdict verdict;
  checkSpecialValues(pair, tolerance, verdict);
  if (!verdict.failure.empty())
    return verdict;
  if (bundle::isFloat(actual.type())) {
    checkFloats(actual, expected, pair, tolerance, verdict);
  } else {
    size_t count = countUnequal(actual, expected, pair);
    verdict.weigh(count / countLimit(tolerance.integerMismatch * actual.size()),
                  [&] { return std::format("{} of {} integers differ", count, actual.size()); });
  }
  return verdict;
}

Comparison incomparable(std::string name, std::string failure) {
  return {std::move(name), NAN, NAN, NAN, std::move(failure), INFINITY};
}

} // namespace

Comparison compare(std::string name, const Tensor &actual, const Tensor &expected,
                   const Tolerance &tolerance) {
  if (actual.shape() != expected.shape())
    return incomparable(std::move(name), std::format("its shape is {}, and the reference's is {}",
                                                     bundle::formatShape(actual.shape()),
                                                     bundle::formatShape(expected.shape())));
  const Tensor wideActual = actual.convert(ElementType::Float64);
  const Tensor wideExpected = expected.convert(ElementType::Float64);
  Pair pair = {actual.shape(), wideActual.values<double>(), wideExpected.values<double>()};
  for (size_t index = 0; index < pair.actual.size(); ++index)
    pair.whole.add(pair.actual[index], pair.expected[index]);

  auto [failure, severity] = judge(actual, expected, pair, tolerance);
  return {std::move(name),     pair.whole.relativeL2(), pair.whole.largestError,
          pair.whole.cosine(), std::move(failure),      severity};
}

std::vector<Comparison> compareOutputs(std::span<const bundle::TensorInfo> outputs,
                                       const TensorMap &actual, const TensorMap &expected,
                                       const Tolerance &tolerance) {
  std::vector<Comparison> comparisons;
  for (const bundle::TensorInfo &output : outputs) {
    auto left = actual.find(output.name), right = expected.find(output.name);
    if (left == actual.end() || right == expected.end())
      comparisons.push_back(incomparable(
          output.name, left == actual.end() ? "it is missing" : "the reference lacks it"));
    else
      comparisons.push_back(compare(output.name, left->second, right->second, tolerance));
  }
  return comparisons;
}

bool allPassed(std::span<const Comparison> comparisons) {
  return std::ranges::all_of(comparisons, &Comparison::passed);
}

std::string formatShare(double share) { return std::format("{:.3g}%", 100 * share); }

void printComparisons(std::ostream &out, std::span<const Comparison> comparisons) {
  size_t width = 0;
  for (const Comparison &comparison : comparisons)
    width = std::max(width, printable(comparison.name).size());
  for (const Comparison &c : comparisons)
    out << std::format("  {:{}}  relative L2 {:<8}  largest error {:<9.3g}  cosine {:.6f}  {}\n",
                       printable(c.name), std::max<size_t>(width, 1), formatShare(c.relativeL2),
                       c.largestError, c.cosine, c.passed() ? "PASS" : "FAIL: " + c.failure);
}

} // namespace deploy::runtime
