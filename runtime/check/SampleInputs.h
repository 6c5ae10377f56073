// Plausible inputs for a model whose user gave none.
#pragma once

#include "runtime/check/InputHints.h"

namespace deploy::runtime {

enum class SampleStyle : uint8_t {
  /// Normal floats, and integers from 1 to 9.
  Varied,
  /// Floats between 0.1 and 0.9, and integers that are 1: in the domain of nearly every op.
  Cautious,
  /// The ranges that the hints suggest, and a picture for what is shaped like one.
  Suggested,
  /// The same, but a sound for what is shaped like one.
  Sound,
};

/// The same seed gives the same tensors. An input whose name contains "mask" is ones, with the last
/// quarter of each row zero; one whose name contains "position" counts along its rows, and goes
/// on from where `earlierRuns` such rows end.
TensorMap sampleInputs(std::span<const bundle::TensorInfo> inputs, const InputHints &hints,
                       SampleStyle style, uint64_t seed, int64_t earlierRuns = 0);

/// Whether suggested inputs would have another range than varied ones.
bool suggestsRanges(std::span<const bundle::TensorInfo> inputs, const InputHints &hints);

} // namespace deploy::runtime
