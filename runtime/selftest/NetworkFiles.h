// The files of the two compiled networks, which the build takes from networks.tar.xz.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace deploy::selftest {

struct NetworkFile {
  /// Such as "transformer/manifest.json".
  std::string_view path;
  std::span<const uint8_t> contents;
};

extern const std::span<const NetworkFile> kNetworkFiles;

} // namespace deploy::selftest
