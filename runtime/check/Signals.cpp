// Generates pictures and sounds with the statistics of recorded ones.
#include "runtime/check/Signals.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace deploy::runtime {

constexpr int64_t kMostChannels = 4, kLeastSide = 16;
/// Few enough to leave some of the largest ones flat.
constexpr int64_t kPixelsForEachLeaf = 64;
/// How far a channel strays from its leaf's brightness, and a pixel from its leaf's colour.
constexpr double kTint = 0.1, kGrain = 0.02;

bool isPictureShape(const Shape &shape) {
  return shape.size() == 4 && shape[2] >= kLeastSide &&
         std::min(shape[1], shape[3]) <= kMostChannels &&
         std::max(shape[1], shape[3]) >= kLeastSide;
}

/// Lays rectangles of every size over each other: the "dead leaves" model of natural images.
std::vector<double> paintPictures(const Shape &shape, std::mt19937_64 &random) {
  bool channelsFirst = shape[1] <= kMostChannels;
  int64_t channels = shape[channelsFirst ? 1 : 3], height = shape[channelsFirst ? 2 : 1],
          width = shape[channelsFirst ? 3 : 2], area = height * width;
  std::vector<double> values(shape[0] * channels * area);
  std::uniform_real_distribution uniform(-1.0, 1.0);
  // The first leaf covers all, and each later one is smaller.
  auto cover = [&](int64_t leaf, int64_t side) {
    double centre = double(side) * (1 + uniform(random)) / 2;
    double reach = leaf == 0 ? double(side)
                             : std::sqrt(double(area) / double(leaf)) * (1.2 + uniform(random)) / 8;
    return std::pair(std::max<int64_t>(0, std::llround(centre - reach)),
                     std::min<int64_t>(side, std::llround(centre + reach)));
  };
  for (int64_t picture = 0; picture < shape[0]; ++picture)
    for (int64_t leaf = 0; leaf <= area / kPixelsForEachLeaf; ++leaf) {
      auto [top, bottom] = cover(leaf, height);
      auto [left, right] = cover(leaf, width);
      double brightness = 0.5 + 0.4 * uniform(random);
      for (int64_t channel = 0; channel < channels; ++channel) {
        double colour = brightness + kTint * uniform(random);
        double *first = &values[picture * channels * area + channel * (channelsFirst ? area : 1)];
        for (int64_t row = top; row < bottom; ++row)
          for (int64_t column = left; column < right; ++column)
            first[(row * width + column) * (channelsFirst ? 1 : channels)] = colour;
      }
    }
  for (double &value : values)
    value = std::clamp(value + kGrain * uniform(random), 0.0, 1.0);
  return values;
}

bool isSoundShape(const Shape &shape) {
  constexpr size_t kLeastLength = 256, kMostRows = 4;
  size_t longest = shape.empty() ? 0 : std::ranges::max(shape);
  return shape.size() <= 3 && longest >= kLeastLength &&
         bundle::elementCount(shape) <= kMostRows * longest;
}

/// Noise through a resonance, like a vowel's, that swells and fades as syllables do.
std::vector<double> makeSound(size_t length, std::mt19937_64 &random) {
  constexpr double kDamping = 0.97, kLoudness = 3e-4, kSwell = 1.5, kSyllablesPerSample = 2e-3;
  std::normal_distribution noise;
  double radians = std::uniform_real_distribution(0.1, 0.3)(random), last = 0, before = 0;
  std::vector<double> values(length);
  for (size_t index = 0; index < length; ++index) {
    double next = kDamping * (2 * std::cos(radians) * last - kDamping * before) + noise(random);
    before = std::exchange(last, next);
    values[index] =
        kLoudness * next * std::exp(kSwell * std::sin(kSyllablesPerSample * double(index)));
  }
  return values;
}

bool isSpectrogramShape(const Shape &shape) {
  constexpr int64_t kLeastFeatures = 16, kLeastFrames = 256;
  return shape.size() == 3 && shape[1] >= kLeastFeatures && shape[2] >= kLeastFrames &&
         shape[2] > 2 * shape[1];
}

std::vector<double> makeSpectrograms(const Shape &shape, std::mt19937_64 &random) {
  constexpr double kFromNeighbours = 0.48, kGrainOfSpeech = 0.15, kSilence = -2.0 / 3;
  std::normal_distribution noise(0.0, kGrainOfSpeech);
  auto frames = size_t(shape[2]);
  std::vector<double> values(bundle::elementCount(shape), kSilence);
  for (size_t index = 0; index < values.size(); ++index)
    if (index % frames < frames / 2)
      values[index] =
          noise(random) + kFromNeighbours * ((index % frames > 0 ? values[index - 1] : 0) +
                                             (index >= frames ? values[index - frames] : 0));
  return values;
}

} // namespace deploy::runtime
