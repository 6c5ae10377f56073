// EPContext nodes: how a model of ONNX Runtime's holds a bundle.

#pragma once

#include "provider/Settings.h"

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

namespace deploy::provider {

/// Whether it is one that this provider wrote.
bool isContextNode(Ort::ConstNode node);

/// One that stands for `fused`, which is of the model at `source`. Throws InputError.
Ort::Node writeContextNode(Ort::ConstNode fused, const bundle::Bundle &bundle,
                           const ContextSettings &settings, const std::filesystem::path &source);

/// `model` is the file that has the node, if that is known. Throws InputError.
bundle::Bundle readContextNode(Ort::ConstNode node, const std::filesystem::path &model);

/// What the host records in such a model, and whether a record's bundles run here.
const char *compatibilityInfo();
OrtCompiledModelCompatibility judgeCompatibility(std::string_view info);

} // namespace deploy::provider
