// Draws each input from a distribution chosen by its type, its name and its use.
#include "runtime/check/SampleInputs.h"

#include <algorithm>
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

Sampler chooseSampler(const bundle::TensorInfo &input, const IndexBounds &bounds, SampleStyle style,
                      int64_t earlierRuns, std::mt19937_64 &random) {
  auto drawFrom = [&](auto distribution) -> Sampler {
    return [&random, distribution](int64_t) mutable { return double(distribution(random)); };
  };
  auto between = [&](int64_t low, int64_t high) {
    return drawFrom(std::uniform_int_distribution(low, high));
  };
  bool cautious = style == SampleStyle::Cautious;
  auto bound = bounds.find(input.name);
  int64_t limit = valueCount(input.type);
  if (bound != bounds.end())
    limit = std::min(limit, bound->second);

  if (mentions(input.name, "mask"))
    return
        [length = rowLength(input.shape)](int64_t column) { return column < length - length / 4; };
  if (input.type == ElementType::Bool)
    return between(0, 1);
  if (!bundle::isFloat(input.type) && mentions(input.name, "position"))
    return [limit, first = earlierRuns * rowLength(input.shape)](int64_t column) {
      return double((first + column) % limit);
    };
  if (bound != bounds.end())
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

} // namespace

TensorMap sampleInputs(std::span<const bundle::TensorInfo> inputs, const IndexBounds &bounds,
                       SampleStyle style, uint64_t seed, int64_t earlierRuns) {
  std::mt19937_64 random(seed);
  TensorMap tensors;
  for (const bundle::TensorInfo &input : inputs) {
    Sampler sample = chooseSampler(input, bounds, style, earlierRuns, random);
    Tensor tensor(ElementType::Float64, input.shape);
    int64_t index = 0;
    for (double &value : tensor.values<double>())
      value = sample(index++ % rowLength(input.shape));
    tensors[input.name] = tensor.convert(input.type);
  }
  return tensors;
}

} // namespace deploy::runtime
