// The process's environment variables.

#pragma once

#include <cstdlib>
#include <string_view>

namespace deploy {

/// Empty if it is not set.
inline std::string_view environment(const char *variable) {
  const char *value = std::getenv(variable);
  return value ? value : "";
}

} // namespace deploy
