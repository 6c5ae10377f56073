// Whole files in and out, with errors that name the file and the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace deploy {

constexpr uint64_t kMaxFileBytes = uint64_t{8} << 30;

/// Reads a file or a pipe. Throws InputError, also if it has more than `maxBytes`.
std::vector<uint8_t> readFile(const std::filesystem::path &path, uint64_t maxBytes = kMaxFileBytes);
/// Throws InputError, also when the disk is full.
void writeFile(const std::filesystem::path &path, std::span<const uint8_t> bytes);

inline std::string_view asText(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}
inline std::span<const uint8_t> asBytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t *>(text.data()), text.size()};
}

/// The folder of the program or shared library that this code is linked into, or empty.
std::filesystem::path programFolder();

/// The program or shared library itself.
std::filesystem::path programFile();

/// A new private folder, removed with its contents on destruction.
class TemporaryFolder {
public:
  explicit TemporaryFolder(
      const std::filesystem::path &parent = std::filesystem::temp_directory_path());
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  const std::filesystem::path &path() const { return folder; }

private:
  std::filesystem::path folder;
};

} // namespace deploy
