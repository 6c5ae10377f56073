// What a session's options ask of the provider.

#pragma once

#include "compiler/ModelSession.h"

#include <onnxruntime/core/session/onnxruntime_c_api.h>

namespace deploy::provider {

/// How the host wants an EPContext model: one in which compiled nodes stand for those offloaded.
struct ContextSettings {
  bool isWritten = false;
  /// Whether the nodes hold their bundles, or else name files beside the model.
  bool embeds = false;
  /// Of the model to write, or of one that is loaded from bytes.
  std::filesystem::path path;
};

struct Settings {
  /// Throws InputError.
  static Settings read(const OrtSessionOptions *options);

  /// Whether one bundle is compiled as the session opens, instead of one for each shape that comes.
  bool fixesSizes() const;

  /// Empty for the one that the session was given.
  std::string device;
  ModelSessionOptions session;
  ContextSettings context;
};

} // namespace deploy::provider
