// SHA-256, as manifests and the cache write it.

#include "bundle/Digest.h"

#include <openssl/sha.h>

#include <array>
#include <format>

namespace deploy::bundle {

std::string sha256(std::span<const uint8_t> bytes) {
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256(bytes.data(), bytes.size(), digest.data());
  std::string text;
  for (uint8_t byte : digest)
    text += std::format("{:02x}", byte);
  return text;
}

} // namespace deploy::bundle
