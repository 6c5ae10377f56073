// How the parts of a core report what a program must not do.
#pragma once

#include <cstdint>
#include <format>
#include <optional>
#include <string>

namespace deploy::emulator {

/// The core adds its name, and passes it on as a CoreFault.
struct ProgramFault {
  std::string message;
  /// If it is not set, the fault belongs to the micro-operation that threw it.
  std::optional<uint32_t> address;
};

[[noreturn]] void throwProgramFault(std::optional<uint32_t> address, std::string_view format,
                                    std::format_args arguments);

/// Out of line and cold, so that a check costs its caller no more than a branch.
template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::format_string<Args...> format, Args... args) {
  throwProgramFault(std::nullopt, format.get(), std::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void failAt(uint32_t address, std::format_string<Args...> format, Args &&...args) {
  throwProgramFault(address, format.get(), std::make_format_args(args...));
}

} // namespace deploy::emulator
