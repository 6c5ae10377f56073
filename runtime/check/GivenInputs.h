// Reads the samples that a user gives, and fits each to one of a model's variants.
#pragma once

#include "bundle/Manifest.h"
#include "runtime/Tensor.h"

#include <filesystem>

namespace deploy::runtime {

struct GivenInputs {
  std::string description;
  size_t variant = 0;
  /// The variant's inputs, in its types.
  TensorMap tensors;
  std::string match; ///< What `describeMatch` says of the files that they came from.
  /// Whether it is one of a folder's files, which errors should then name.
  bool isInFolder = false;
};

/// What samples are for. A graph has more inputs than its bundle, if some are frozen or state.
struct SampleTarget {
  const bundle::Manifest &manifest;
  std::span<const std::string> graphInputs;
  const TensorMap &frozen;
};

/// Throws InputError.
GivenInputs fitInputs(const SampleTarget &target, TensorMap tensors);

/// Each file in a folder is a sample, and so are the other files together. Throws InputError.
std::vector<GivenInputs> readInputs(const SampleTarget &target,
                                    std::span<const std::filesystem::path> paths);

} // namespace deploy::runtime
