// The rules by which a tensor passes or fails against its reference. `--check` uses them, and so
// does each bundle's host code, which gets a copy of this file. So it needs only C++17's library.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iomanip>
#include <sstream>
#include <vector>

namespace deploy::rules {

struct Limits {
  /// The largest relative L2 error of a whole tensor.
  double relativeL2 = 0.045;
  /// The largest error of one channel, at its own scale.
  double channelL2 = 0.3;
};

/// Prints 0.045 as "4.5%".
struct Share {
  double value;
  friend std::ostream &operator<<(std::ostream &out, Share share) {
    return out << std::setprecision(3) << 100 * share.value << '%';
  }
};

/// A value this large is a mask's "minus infinity". It would drown all others in a sum of squares,
/// so it is judged alone, as infinities and NaN are.
constexpr double kHuge = 1e30;
/// Fewer values than this can all be small by chance.
constexpr std::size_t kMinChannelValues = 4;
/// A channel with fewer values than this gets a wider limit.
constexpr double kFullChannelValues = 16;
/// No channel is judged at a smaller scale than the one that this share of its peers lie below.
constexpr double kSmallChannelShare = 0.125;
/// Approximations may flush values below this share of the unit scale to zero.
constexpr double kFlushedShare = 1.0 / 1024;

inline bool isOrdinary(double value) { return std::abs(value) < kHuge; }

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

  std::size_t count = 0, nonzeroExpected = 0, nonzeroActual = 0;
  double actualSquares = 0, expectedSquares = 0, errorSquares = 0, products = 0, largestError = 0;
};

/// Two dense row-major tensors of one shape.
struct Pair {
  Pair(const std::vector<std::int64_t> &shape, const double *actual, const double *expected)
      : shape(shape), actual(actual), expected(expected) {
    for (std::int64_t side : shape)
      size *= side;
    for (std::size_t index = 0; index < size; ++index)
      whole.add(actual[index], expected[index]);
  }

  const std::vector<std::int64_t> &shape;
  const double *actual, *expected;
  std::size_t size = 1;
  Sums whole;
};

/// The first reason why a tensor fails, and how near the worst rule comes to failing.
struct Verdict {
  template <typename... Parts>
  void fail(const Parts &...reason) {
    weigh(INFINITY, reason...);
  }
  /// `multiple` is an error over its limit.
  template <typename... Parts>
  void weigh(double multiple, const Parts &...reason) {
    severity = std::max(severity, multiple);
    if (multiple > 1 && failure.empty()) {
      std::ostringstream text;
      (text << ... << reason);
      failure = text.str();
    }
  }

  std::string failure;
  double severity = 0;
};

inline double multipleOf(double error, double limit) { return error == 0 ? 0 : error / limit; }

inline bool specialValuesAgree(double actual, double expected, const Limits &limits) {
  if (std::isnan(expected))
    return std::isnan(actual);
  if (isOrdinary(expected))
    return std::isfinite(actual);
  return actual == expected || std::abs(actual / expected - 1) <= limits.relativeL2;
}

inline void checkSpecialValues(const Pair &pair, const Limits &limits, Verdict &verdict) {
  for (std::size_t index = 0; index < pair.size; ++index)
    if (!specialValuesAgree(pair.actual[index], pair.expected[index], limits))
      return verdict.fail("element ", index, " is ", pair.actual[index], ", and the reference has ",
                          pair.expected[index]);
  auto isNan = [](double value) { return std::isnan(value); };
  if (pair.size != 0 && std::all_of(pair.expected, pair.expected + pair.size, isNan))
    verdict.fail("the reference is all NaN, which proves nothing");
}

inline void checkWhole(const Pair &pair, const Limits &limits, Verdict &verdict) {
  if (pair.whole.nonzeroActual == 0 && pair.whole.nonzeroExpected != 0)
    verdict.fail("it is all zeros");
  verdict.weigh(multipleOf(pair.whole.relativeL2(), limits.relativeL2),
                "the relative L2 error is above ", Share{limits.relativeL2});
}

inline std::vector<Sums> sumChannels(const Pair &pair, std::size_t axis) {
  std::vector<Sums> channels(pair.shape[axis]);
  std::size_t run = 1;
  for (std::size_t inner = axis + 1; inner < pair.shape.size(); ++inner)
    run *= pair.shape[inner];
  for (std::size_t index = 0; index < pair.size;)
    for (Sums &channel : channels)
      for (std::size_t end = index + run; index < end; ++index)
        channel.add(pair.actual[index], pair.expected[index]);
  return channels;
}

/// Rounding noise scales with a sum's terms and not with its result, so among many channels some
/// are small by cancellation and honestly noisy. Channels that are small by design, such as a
/// detector's scores beside its pixel boxes, are many, or one among few.
inline double smallestScale(const std::vector<Sums> &channels) {
  std::vector<double> scales;
  for (const Sums &channel : channels)
    if (channel.nonzeroExpected >= kMinChannelValues)
      scales.push_back(channel.expectedRms());
  std::sort(scales.begin(), scales.end());
  return scales.empty() ? 0 : scales[std::size_t(scales.size() * kSmallChannelShare)];
}

inline void checkChannels(const Pair &pair, std::size_t axis, const Limits &limits,
                          Verdict &verdict) {
  if (pair.shape[axis] < 2 || pair.size < kMinChannelValues * pair.shape[axis])
    return;
  std::vector<Sums> channels = sumChannels(pair, axis);
  double floor = smallestScale(channels);
  double unit = std::min(1.0, pair.whole.expectedRms());
  for (std::size_t index = 0; index < channels.size(); ++index) {
    const Sums &channel = channels[index];
    if (channel.nonzeroExpected < kMinChannelValues)
      continue;
    double limit =
        limits.channelL2 * std::sqrt(std::max(1.0, kFullChannelValues / channel.nonzeroExpected));
    bool zeroed = channel.nonzeroActual == 0 && channel.nonzeroExpected == channel.count;
    if (zeroed && limit < 1 && channel.largestError > kFlushedShare * unit)
      verdict.fail("index ", index, " of axis ", axis, " is all zeros");
    double scale = std::max(channel.expectedRms(), floor);
    verdict.weigh(std::min(multipleOf(channel.errorRms(), limit * scale),
                           multipleOf(channel.largestError, limits.relativeL2 * unit)),
                  "index ", index, " of axis ", axis, " is off by ", Share{channel.relativeL2()},
                  " at its own scale");
  }
}

inline void checkErrors(const Pair &pair, const Limits &limits, Verdict &verdict) {
  checkWhole(pair, limits, verdict);
  for (std::size_t axis = 0; axis < pair.shape.size(); ++axis)
    checkChannels(pair, axis, limits, verdict);
}

} // namespace deploy::rules
