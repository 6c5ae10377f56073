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

  /// Adds a value of each channel.
  void add(const float *errors, const float *slopes) {
    for (size_t index = 0; index < byChannel.size(); ++index) {
      // A masked value may be infinite.
      double effect = slopes[index] == 0 ? 0 : errors[index] * slopes[index];
      byChannel[index].sum += effect;
      byChannel[index].squares += effect * effect;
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
