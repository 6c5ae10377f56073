// A parser as the fuzzer sees it. The ordinary build replays the same targets as tests.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace deploy::fuzz {

using Bytes = std::vector<uint8_t>;

/// Running a file takes a thousand times as long as parsing it, so the fuzzer raises this, and only
/// one file in so many is run.
inline size_t emulatedShare = 1;

struct Target {
  std::string_view name;
  /// Parses a file and uses the result. It may throw deploy::Error; anything else is a bug.
  void (*parse)(std::span<const uint8_t> file);
  /// Valid files to start from.
  std::vector<Bytes> (*seeds)();
  /// Makes the checksums of a mutated file right again, or the parser would look no further.
  void (*repair)(std::span<uint8_t> file) = [](std::span<uint8_t>) {};

  /// Whether `parse` ends without a deploy::Error.
  bool accepts(std::span<const uint8_t> file) const;
};

Target xclbinTarget();
Target pdiTarget();
Target cdoTarget();
Target streamTarget();
Target coreCodeTarget();
Target npzTarget();
Target manifestTarget();

std::vector<Target> allTargets();

/// Throws std::logic_error, which no target catches.
void require(bool holds, const char *property);

/// A file of the released bundle's archive, such as "bundle/network.xclbin".
Bytes releasedFile(std::string_view name);

} // namespace deploy::fuzz
