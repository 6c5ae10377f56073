// No exception may pass from the plugin into ONNX Runtime.

#pragma once

#include "support/Error.h"

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <new>
#include <source_location>
#include <string>

namespace deploy::provider {

constexpr const char *kProviderName = "DeployExecutionProvider";

/// Calls `action`. Returns null, or what it threw as a status for the host.
template <typename Action>
OrtStatus *statusOf(Action action) noexcept {
  const OrtApi &api = Ort::GetApi();
  try {
    action();
    return nullptr;
  } catch (const InputError &error) {
    return api.CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc &) {
    return api.CreateStatus(ORT_FAIL, "there is not enough memory");
  } catch (const std::exception &error) {
    return api.CreateStatus(ORT_FAIL, error.what());
  } catch (...) {
    return api.CreateStatus(ORT_FAIL, "an exception of an unknown kind");
  }
}

inline void log(const Ort::Logger &logger, bool isWarning, const std::string &message,
                std::source_location place = std::source_location::current()) noexcept {
  logger.LogMessage(isWarning ? ORT_LOGGING_LEVEL_WARNING : ORT_LOGGING_LEVEL_INFO,
                    place.file_name(), static_cast<int>(place.line()), kProviderName,
                    message.c_str());
}

} // namespace deploy::provider
