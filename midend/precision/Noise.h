// What the rounding of some values does to a function's results.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace deploy::precision {

/// Sums up each value's rounding error times its slope (Tape.h). Independent errors add as squares.
/// Those of one channel may not be independent: all pixels of a flat region round the same way.
class Noise {
public:
  explicit Noise(int64_t channels) : byChannel(channels) {}

  /// Adds a value of each channel. `units` are their last places, or 0 for a constant. Other
  /// inputs round otherwise, and one value may carry all the harm, so an error counts at its
  /// typical size. That does not hold for a value that is exact, or too small to be kept at all.
  void add(const float *values, const float *errors, const float *units, const float *slopes) {
    // Of errors that are spread evenly over a unit.
    constexpr float kTypicalShare = 0.2887F;
    for (size_t index = 0; index < byChannel.size(); ++index) {
      // A masked value may be infinite.
      if (slopes[index] == 0 || errors[index] == 0)
        continue;
      bool varies = units[index] != 0 && errors[index] != -values[index];
      double effect = errors[index] * slopes[index];
      double typical = varies ? kTypicalShare * units[index] * slopes[index] : effect;
      byChannel[index].sum += effect;
      byChannel[index].squares += typical * typical;
    }
  }

  /// The square of the results' relative error.
  double variance() const {
    double together = 0, apart = 0;
    for (const Channel &channel : byChannel) {
      together += channel.sum * channel.sum;
      apart += channel.squares;
    }
    return std::max(together, apart);
  }

private:
  struct Channel {
    double sum = 0, squares = 0;
  };
  std::vector<Channel> byChannel;
};

} // namespace deploy::precision
