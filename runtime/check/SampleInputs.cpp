// Draws each input from a distribution chosen by its type, its name and its use.
#include "runtime/check/SampleInputs.h"

#include "runtime/check/Signals.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

namespace deploy::runtime {
namespace {

/// Gives the value for an element, from its index in its row.
using Sampler = std::function<double(int64_t column)>;

bool mentions(std::string name, std::string_view word) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name.find(word) != name.npos;
}

int64_t rowLength(const Shape &shape) { return shape.empty() ? 1 : shape.back(); }

int64_t valueCount(ElementType type) {
  size_t bits = 8 * bundle::elementBytes(type);
  return int64_t{1} << std::min<size_t>(bits - 1, 24);
}

Sampler chooseSampler(const bundle::TensorInfo &input, const InputHint &hint, SampleStyle style,
                      int64_t earlierRuns, std::mt19937_64 &random) {
  auto drawFrom = [&](auto distribution) -> Sampler {
    return [&random, distribution](int64_t) mutable { return double(distribution(random)); };
  };
  auto between = [&](int64_t low, int64_t high) {
    return drawFrom(std::uniform_int_distribution(low, high));
  };
  bool cautious = style == SampleStyle::Cautious;
  int64_t limit = std::min(valueCount(input.type), hint.indexBound.value_or(INT64_MAX));

  if (mentions(input.name, "mask"))
    return
        [length = rowLength(input.shape)](int64_t column) { return column < length - length / 4; };
  if (input.type == ElementType::Bool)
    return between(0, 1);
  if (!bundle::isFloat(input.type) && mentions(input.name, "position"))
    return [limit, first = earlierRuns * rowLength(input.shape)](int64_t column) {
      return double((first + column) % limit);
    };
  if (hint.indexBound)
    return between(0, limit - 1);
  if (bundle::isFloat(input.type))
    return cautious ? drawFrom(std::uniform_real_distribution(0.1, 0.9))
                    : drawFrom(std::normal_distribution());
  if (input.type == ElementType::UInt8)
    return between(cautious ? 1 : 0, 255);
  if (input.type == ElementType::Int8)
    return between(cautious ? 1 : -128, 127);
  return between(1, cautious ? 1 : 9);
}

InputHint hintFor(const bundle::TensorInfo &input, const InputHints &hints) {
  auto hint = hints.find(input.name);
  return hint == hints.end() ? InputHint() : hint->second;
}

/// What a hint says of an input's range, beyond the usual. Each is tried only without those before.
enum class Range : uint8_t { Usual, Angles, RawPixels, Features };

/// The elements between one feature and the next; 0 if the hint does not suit the shape.
int64_t featureStride(const Shape &shape, const InputHint &hint) {
  if (hint.scales.size() == 1)
    return 1;
  if (hint.axis >= std::ssize(shape) || shape[hint.axis] != std::ssize(hint.scales))
    return 0;
  return int64_t(bundle::elementCount(Shape(shape.begin() + hint.axis + 1, shape.end())));
}

Range rangeOf(const bundle::TensorInfo &input, const InputHint &hint) {
  constexpr double kLargeScale = 16, kLargeOffset = 4;
  // The weights of trained networks suggest about 0.5 for normalised pixels, and 7 to 140 for raw.
  constexpr double kLeastPixelScale = 3;
  if (hint.indexBound || input.type == ElementType::Bool || mentions(input.name, "mask"))
    return Range::Usual;
  if (hint.frequency)
    return Range::Angles;
  if (!bundle::isFloat(input.type) || featureStride(input.shape, hint) == 0)
    return Range::Usual;
  auto [least, most] = std::ranges::minmax(hint.scales, {}, [](double x) { return std::abs(x); });
  if (isPictureShape(input.shape) && std::abs(least) * hint.weightsScale > kLeastPixelScale &&
      std::abs(most) <= UINT8_MAX + 1)
    return Range::RawPixels;
  for (size_t index = 0; index < hint.scales.size(); ++index)
    if (std::abs(hint.offsets[index]) > kLargeOffset * std::abs(hint.scales[index]))
      return Range::Features;
  return std::abs(most) > kLargeScale * std::min(std::abs(least), 1.0) ? Range::Features
                                                                       : Range::Usual;
}

/// Changes values that were drawn as varied ones.
void suggestRange(const bundle::TensorInfo &input, const InputHint &hint, std::span<double> values,
                  std::mt19937_64 &random) {
  // The last step of a diffusion model, and a long context.
  constexpr double kLargeAngle = 1000, kLatePosition = 30000;
  constexpr double kMeanPixel = 0.5, kPixelDeviation = 0.25;
  Range range = rangeOf(input, hint);
  bool isFloat = bundle::isFloat(input.type);
  if (range == Range::Angles) {
    double room = double(valueCount(input.type)) / 2;
    std::uniform_real_distribution angles(0.0, std::min(kLargeAngle / *hint.frequency, room));
    for (double &value : values)
      value = !isFloat && mentions(input.name, "position")
                  ? std::fmod(value + std::min(kLatePosition, room), 2 * room)
              : isFloat ? angles(random)
                        : std::floor(angles(random));
    return;
  }
  if (isPictureShape(input.shape) && (isFloat || input.type == ElementType::UInt8) &&
      !hint.indexBound && !mentions(input.name, "mask"))
    std::ranges::transform(paintPictures(input.shape, random), values.begin(), [&](double pixel) {
      return range == Range::RawPixels || !isFloat ? std::round(UINT8_MAX * pixel)
                                                   : (pixel - kMeanPixel) / kPixelDeviation;
    });
  if (range == Range::Features)
    for (size_t index = 0, stride = featureStride(input.shape, hint); index < values.size();
         ++index) {
      size_t feature = index / stride % hint.scales.size();
      values[index] = hint.offsets[feature] + hint.scales[feature] * values[index];
    }
}

/// Of every four floats, one is a landmark and one is nearer to it than bf16 can tell.
void addLandmarks(const InputHint &hint, std::span<double> values) {
  constexpr double kNear = 0x1p-12;
  for (size_t index = 1; index < values.size() && !hint.landmarks.empty(); index += 2) {
    double distance = index % 4 == 1 ? 0 : index % 8 == 3 ? -kNear : kNear;
    values[index] = hint.landmarks[index / 8 % hint.landmarks.size()] * (1 + distance);
  }
}

bool hasLandmarks(const bundle::TensorInfo &input, const InputHint &hint) {
  return bundle::isFloat(input.type) && !mentions(input.name, "mask") && !hint.indexBound &&
         std::ranges::any_of(hint.landmarks, [](double number) { return number != 0; });
}

/// A text is mostly far shorter than the model's length, and the padding's roundings all agree.
/// The later texts of a batch are longer.
constexpr size_t kTokensForEachWord = 4;

bool isPaddedText(const bundle::TensorInfo &input, std::span<const bundle::TensorInfo> inputs) {
  constexpr int64_t kLeastTokens = 32;
  return !bundle::isFloat(input.type) && input.shape.size() == 2 &&
         input.shape[1] >= kLeastTokens && !mentions(input.name, "position") &&
         std::ranges::any_of(inputs, [&](const bundle::TensorInfo &other) {
           return other.shape == input.shape && mentions(other.name, "mask");
         });
}

} // namespace

TensorMap sampleInputs(std::span<const bundle::TensorInfo> inputs, const InputHints &hints,
                       SampleStyle style, uint64_t seed, int64_t earlierRuns) {
  std::mt19937_64 random(seed);
  TensorMap tensors;
  for (const bundle::TensorInfo &input : inputs) {
    InputHint hint = hintFor(input, hints);
    Sampler sample = chooseSampler(input, hint, style, earlierRuns, random);
    Tensor tensor(ElementType::Float64, input.shape);
    int64_t index = 0;
    for (double &value : tensor.values<double>())
      value = sample(index++ % rowLength(input.shape));
    bool isRecorded = style == SampleStyle::Sound && bundle::isFloat(input.type) &&
                      !mentions(input.name, "mask") && !hint.indexBound &&
                      rangeOf(input, hint) == Range::Usual;
    if (isRecorded && isSoundShape(input.shape)) {
      std::ranges::copy(makeSound(tensor.size(), random), tensor.values<double>().begin());
    } else if (isRecorded && isSpectrogramShape(input.shape)) {
      std::ranges::copy(makeSpectrograms(input.shape, random), tensor.values<double>().begin());
    } else if (style == SampleStyle::Sound && isPaddedText(input, inputs)) {
      for (size_t place = 0, length = rowLength(input.shape); place < tensor.size(); ++place)
        tensor.values<double>()[place] *=
            double(place % length <
                   length / kTokensForEachWord * (1 + place / length % kTokensForEachWord));
    } else if (style == SampleStyle::Suggested || style == SampleStyle::Sound) {
      suggestRange(input, hint, tensor.values<double>(), random);
      if (hasLandmarks(input, hint))
        addLandmarks(hint, tensor.values<double>());
    }
    tensors[input.name] = tensor.convert(input.type);
  }
  return tensors;
}

bool suggestsRanges(std::span<const bundle::TensorInfo> inputs, const InputHints &hints) {
  return std::ranges::any_of(inputs, [&](const bundle::TensorInfo &input) {
    InputHint hint = hintFor(input, hints);
    return rangeOf(input, hint) != Range::Usual || hasLandmarks(input, hint);
  });
}

} // namespace deploy::runtime
