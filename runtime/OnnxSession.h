// An ONNX model in ONNX Runtime, on the CPU. This is not public API.
#pragma once

#include "runtime/Tensor.h"

#include <filesystem>

namespace deploy::runtime {

class OnnxSession {
public:
  struct Options {
    /// Whether ONNX Runtime may rewrite the graph for speed.
    bool optimize = true;
    /// Whether the model has been through makeProductsExact, which also says what is done if not.
    bool hasExactProducts = true;
    /// The model's external data: a file in memory, needed only while the session opens...
    std::string dataFile;
    std::span<const uint8_t> data;
    /// ...or the files in a folder.
    std::filesystem::path dataFolder;
  };

  /// Throws InputError.
  OnnxSession(std::span<const uint8_t> model, const Options &options);
  OnnxSession(OnnxSession &&) noexcept;
  ~OnnxSession();

  /// Takes the graph's inputs from `values`, converted to the types that the graph declares, and
  /// returns all its outputs. Throws InputError.
  TensorMap run(const TensorMap &values);

private:
  struct Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace deploy::runtime
