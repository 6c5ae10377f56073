// The environment in which our sessions of ONNX Runtime open.
#pragma once

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <atomic>

namespace deploy {

/// Set where ONNX Runtime is the host, and this code its plugin. The process has one environment,
/// which the host must then be free to end. It outlives all our sessions, as it does the host's
/// own.
inline std::atomic<bool> isOnnxRuntimeHost = false;

inline Ort::Env onnxEnvironment() {
  // Errors arrive as exceptions, so ONNX Runtime need not also log them.
  auto open = [] { return Ort::Env(ORT_LOGGING_LEVEL_FATAL, "deploy-compile"); };
  if (!isOnnxRuntimeHost) {
    // Never destroyed, since a session in a static variable may outlive any other static.
    [[maybe_unused]] static const auto *kept = new Ort::Env(open());
  }
  return open();
}

} // namespace deploy
