// Rules for the discrete Fourier transforms, as products with a matrix of sines and cosines.

#include "frontend/rules/Rule.h"

#include <numbers>

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

constexpr int64_t kLongestTransform = 4096;

namespace {

struct Transform {
  /// The period, and the samples and the frequencies that are in use.
  int64_t length, samples, bins;
  /// Of each sample and of each result: 1 for a real number, and 2 for a complex one.
  int64_t parts, resultParts = 2;
  bool isInverse = false;
};

} // namespace

/// `[samples, parts, bins * resultParts]`.
static Value matrixOf(Lowering &n, const Transform &transform) {
  auto [length, samples, bins, parts, resultParts, isInverse] = transform;
  if (length < 1 || (parts != 1 && parts != 2))
    n.invalid("it needs a positive length, and real or complex numbers");
  if (length > kLongestTransform)
    n.refuse(std::to_string(length));

  // The quarters of a turn are exact, so that a real signal's first bin stays real.
  std::vector<double> cosines, sines;
  auto exact = [](double x) { return std::abs(x) < 1e-12 ? 0 : x; };
  for (int64_t step : llvm::seq(length)) {
    double angle = (isInverse ? 2 : -2) * std::numbers::pi * double(step) / double(length);
    cosines.push_back(exact(std::cos(angle)));
    sines.push_back(exact(std::sin(angle)));
  }
  std::vector<float> elements;
  for (int64_t sample : llvm::seq(samples)) {
    // A real result has the other half of its spectrum too.
    bool isMirrored = resultParts == 1 && sample > 0 && 2 * sample != length;
    double scale = (isMirrored ? 2 : 1) / double(isInverse ? length : 1);
    for (int64_t part : llvm::seq(parts))
      for (int64_t bin : llvm::seq(bins)) {
        int64_t step = sample * bin % length;
        elements.push_back(float(scale * (part == 0 ? cosines[step] : -sines[step])));
        if (resultParts == 2)
          elements.push_back(float(scale * (part == 0 ? sines[step] : cosines[step])));
      }
  }
  return n.constant({samples, parts, bins * resultParts}, elements);
}

static int64_t integerInput(const Lowering &n, int index, int64_t fallback) {
  if (n.has(index) && n.constantInput(index).size() != 1)
    n.invalid(std::format("its input {} is not one number", index));
  return n.has(index) ? n.constantInput(index).integer(0) : fallback;
}

static Results lowerDft(Lowering &n) {
  Value input = n.input(0);
  n.requireRank(input, 2);
  int64_t last = rankOf(input) - 1;
  int64_t axis = n.toAxis(integerInput(n, 2, n.integer("axis", n.opset() < 20 ? 1 : -2)), last + 1);
  if (axis == last)
    n.invalid("its axis is that of the real and the imaginary part");
  bool isInverse = n.integer("inverse", 0) != 0, isOneSided = n.integer("onesided", 0) != 0;
  bool isReal = isInverse && isOneSided;
  int64_t size = shapeOf(input)[axis], length = integerInput(n, 1, isReal ? 2 * (size - 1) : size);
  Transform transform{length,
                      std::min(size, isReal ? length / 2 + 1 : length),
                      isOneSided && !isInverse ? length / 2 + 1 : length,
                      shapeOf(input).back(),
                      isReal ? 1 : 2,
                      isInverse};
  Value matrix = matrixOf(n, transform);

  nn::Shape order = axesBetween(0, last + 1);
  std::swap(order[axis], order[last - 1]);
  Value signals = n.transpose(n.slice(input, axis, 0, transform.samples), order);
  int64_t depth = transform.samples * transform.parts;
  Value spectra = n.matmul(n.reshape(signals, {product(shapeOf(signals)) / depth, depth}),
                           n.reshape(matrix, {depth, shapeOf(matrix).back()}));
  nn::Shape shape(shapeOf(signals).drop_back(2));
  shape.append({transform.bins, transform.resultParts});
  return {n.transpose(n.reshape(spectra, shape), order)};
}

/// The frames are the windows of a convolution.
static Results lowerStft(Lowering &n) {
  Value signal = n.input(0);
  n.requireRank(signal, 2);
  auto [batch, size] = std::pair(shapeOf(signal)[0], shapeOf(signal)[1]);
  int64_t length = integerInput(n, 3, n.has(2) ? product(*n.source(2).shape()) : size);
  int64_t step = integerInput(n, 1, 0), parts = product(shapeOf(signal).drop_front(2));
  if (step < 1 || length > size || (n.has(2) && product(*n.source(2).shape()) != length))
    n.invalid("its frames do not suit its signal and its window");
  int64_t bins = n.integer("onesided", 1) != 0 ? length / 2 + 1 : length;

  Value matrix = matrixOf(n, {length, length, bins, parts});
  if (n.has(2))
    matrix = n.multiply(matrix, n.reshape(n.floatInput(2), {length, 1, 1}));
  Value filters = n.reshape(n.transpose(matrix, {2, 1, 0}), {2 * bins, parts, 1, length});
  Value planes = n.transpose(n.reshape(signal, {batch, 1, size, parts}), {0, 3, 1, 2});
  Value frames = n.conv(planes, filters, {1, std::min(step, size)}, {1, 1}, 1);
  return {n.reshape(n.transpose(frames, {0, 2, 3, 1}), {batch, shapeOf(frames).back(), bins, 2})};
}

std::vector<Rule> fourierRules() {
  static_assert(kLongestTransform == 4096, "the text below gives this number");
  constexpr std::string_view kNeeds = "a length of at most 4096";
  return {{"DFT", kFloat, lowerDft, {1, 2}, kNeeds}, {"STFT", kFloat, lowerStft, {1, 3}, kNeeds}};
}

} // namespace deploy::frontend
