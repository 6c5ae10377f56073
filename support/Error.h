// The exceptions that cross the project's libraries, and the exit statuses that they become.
#pragma once

#include <format>
#include <stdexcept>
#include <utility>

namespace deploy {

enum ExitStatus : int {
  kSuccess = 0,
  kOutputsDiffer = 1,
  kBadInput = 2,
  kDeviceFault = 3,
  kInternalError = 4
};

/// An error whose message is meant for the user.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
  virtual ExitStatus exitStatus() const = 0;
};

/// A file, an option or an argument is wrong. Nothing was changed.
class InputError : public Error {
public:
  template <typename... Args>
  explicit InputError(std::format_string<Args...> format, Args &&...args)
      : Error(std::format(format, std::forward<Args>(args)...)) {}
  ExitStatus exitStatus() const override { return kBadInput; }
};

/// The NPU or the emulator could not be opened, or failed while it ran.
class DeviceError : public Error {
public:
  template <typename... Args>
  explicit DeviceError(std::format_string<Args...> format, Args &&...args)
      : Error(std::format(format, std::forward<Args>(args)...)) {}
  ExitStatus exitStatus() const override { return kDeviceFault; }
};

/// The fault is this project's, and not the user's. The message says how to report it.
class InternalError : public Error {
public:
  template <typename... Args>
  explicit InternalError(std::format_string<Args...> format, Args &&...args)
      : Error("internal error: " + std::format(format, std::forward<Args>(args)...)) {}
  ExitStatus exitStatus() const override { return kInternalError; }
};

} // namespace deploy
