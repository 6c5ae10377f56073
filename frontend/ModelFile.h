// From a file's bytes to ONNX's protocol buffer. Both functions throw InputError.
#pragma once

#include "frontend/Tensor.h"

#include <filesystem>

namespace deploy::frontend {

/// Reads ONNX's text form if the file's extension is .onnxtxt, and else the binary form.
onnx::ModelProto readModelFile(const std::filesystem::path &path);

onnx::ModelProto parseModelBytes(std::string_view bytes);

} // namespace deploy::frontend
