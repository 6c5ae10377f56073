// Links one function of an object file from Peano, so that a lone core can run it.
#pragma once

#include "emulator/core/LoneCore.h"

#include <string_view>

namespace deploy::emulator {

/// A program that calls `function` and halts. `arguments` is assembly that sets its registers; the
/// stack lies in the last 8 KB. The function may call nothing but the compiler's soft-float
/// routines, which the program hands to `serveSoftFloat` over the processor bus.
std::vector<uint8_t> linkKernel(std::span<const uint8_t> object, std::string_view function,
                                const std::string &arguments);

/// A value for LoneCore::onRequest.
std::function<uint32_t(const CoreRequest &)> serveSoftFloat();

} // namespace deploy::emulator
