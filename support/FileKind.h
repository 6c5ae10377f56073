// Tells what a file is from its first bytes, so that an error can say what was given by mistake.
#pragma once

#include <cstdint>
#include <string_view>

namespace deploy {

enum class FileKind : uint8_t {
  Unknown,
  Empty,
  Gguf,
  GitLfsPointer,
  Gzip,
  Hdf5,
  Image,
  Npy,
  OrtFormat,
  Pickle,
  Safetensors,
  TensorFlowLite,
  WebPage,
  Zip,
};

/// A protocol buffer, such as an ONNX model, has no mark of its own and is Unknown.
FileKind identifyFile(std::string_view start);

} // namespace deploy
