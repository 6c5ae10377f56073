// Tensors in files as people save them: NumPy's .npy and .npz, and ONNX's .pb.
#pragma once

#include "bundle/Manifest.h"
#include "runtime/Tensor.h"

#include <filesystem>

namespace deploy::runtime {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// The arrays of each file, in order. One that has no name is named after its file. Throws
/// InputError.
std::vector<NamedTensor> readTensorFiles(std::span<const std::filesystem::path> paths);

/// The arrays in a file's contents. One that has no name gets `name`. Throws InputError.
std::vector<NamedTensor> parseTensorFile(const std::string &name, std::span<const uint8_t> bytes);

/// Writes bf16, which NumPy lacks, as float32.
void writeNpz(const std::filesystem::path &path, std::span<const NamedTensor> tensors);

enum class Matching : uint8_t {
  /// By name or, if no name matches, by position. Anything that could be meant otherwise is
  /// refused.
  Strict,
  /// By position unless every name matches, ignoring arrays that are left over, as Deeploy does.
  Lenient,
};

/// Gives each of `wanted` its array. Names may differ in case and punctuation. Types are not
/// converted, and shapes serve only to tell whether spare arrays make a match by position doubtful.
/// `role` is "input" or "output", for messages.
TensorMap matchTensors(std::span<const NamedTensor> arrays,
                       std::span<const bundle::TensorInfo> wanted, std::string_view role,
                       Matching matching = Matching::Strict);

/// Tells the user which arrays `matchTensors` takes under another name. Empty if there are none.
std::string describeMatch(std::span<const NamedTensor> arrays,
                          std::span<const bundle::TensorInfo> wanted, std::string_view role,
                          Matching matching = Matching::Strict);

} // namespace deploy::runtime
