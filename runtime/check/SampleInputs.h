// Plausible inputs for a model whose user gave none.
#pragma once

#include "bundle/Manifest.h"
#include "runtime/Tensor.h"

namespace deploy::runtime {

/// For an input that holds indices, such as token ids: the size of what they index.
using IndexBounds = std::map<std::string, int64_t>;

enum class SampleStyle : uint8_t {
  /// Normal floats, and integers from 1 to 9.
  Varied,
  /// Floats between 0.1 and 0.9, and integers that are 1: in the domain of nearly every op.
  Cautious,
};

/// The same seed gives the same tensors. An input whose name contains "mask" is ones, with the last
/// quarter of each row zero; one whose name contains "position" counts along its rows, and goes
/// on from where `earlierRuns` such rows end.
TensorMap sampleInputs(std::span<const bundle::TensorInfo> inputs, const IndexBounds &bounds,
                       SampleStyle style, uint64_t seed, int64_t earlierRuns = 0);

} // namespace deploy::runtime
