// SHA-256, as manifests and the cache write it.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace deploy::bundle {

/// In hexadecimal.
std::string sha256(std::span<const uint8_t> bytes);

} // namespace deploy::bundle
