// What a graph suggests about the values of its inputs.
#pragma once

#include "bundle/Manifest.h"
#include "runtime/Tensor.h"

#include <functional>

namespace onnx {
class GraphProto;
} // namespace onnx

namespace deploy::runtime {

struct InputHint {
  /// For indices, such as token ids: the size of what they index.
  std::optional<int64_t> indexBound;
  /// The graph brings (x - offset) / scale near 1. There is one pair for the whole input, or one
  /// for each index of `axis`.
  std::vector<double> offsets = {0}, scales = {1};
  int64_t axis = 0;
  /// What the first convolution's weights suggest for a further scale, as that of raw pixels.
  double weightsScale = 1;
  /// The constants that it is compared with.
  std::vector<double> landmarks;
  /// If it becomes an angle: the most radians for each of its units.
  std::optional<double> frequency;
};

/// By the name of the input.
using InputHints = std::map<std::string, InputHint>;

struct Initializer {
  Shape shape;
  /// Nothing if it holds no numbers, or they are not at hand.
  std::function<std::optional<Tensor>()> read;
};

/// The graph's own list of initializers is not looked at.
InputHints findInputHints(const onnx::GraphProto &graph,
                          std::map<std::string, Initializer> initializers);

/// One that reads from `graph`, for each of its initializers.
std::map<std::string, Initializer> initializersOf(const onnx::GraphProto &graph);

} // namespace deploy::runtime
