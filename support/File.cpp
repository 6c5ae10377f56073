// File access through stdio, which keeps errno meaningful.
#include "support/File.h"

#include "support/Error.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>

namespace deploy {
namespace {

namespace fs = std::filesystem;

struct FileCloser {
  void operator()(std::FILE *file) const { std::fclose(file); }
};
using FileHandle = std::unique_ptr<std::FILE, FileCloser>;

InputError lastError(std::string_view action, const fs::path &path) {
  return InputError("cannot {} {}: {}", action, path.string(),
                    std::generic_category().message(errno));
}

void checkSize(const fs::path &path, uint64_t bytes, uint64_t maxBytes) {
  if (bytes > maxBytes)
    throw InputError("cannot read {}: it is larger than the limit of {} MiB", path.string(),
                     maxBytes >> 20);
}

std::vector<uint8_t> readToEnd(std::FILE *pipe, const fs::path &path, uint64_t maxBytes) {
  constexpr size_t kChunkBytes = 1 << 16;
  std::vector<uint8_t> bytes;
  while (!std::feof(pipe)) {
    size_t size = bytes.size();
    bytes.resize(size + kChunkBytes);
    bytes.resize(size + std::fread(&bytes[size], 1, kChunkBytes, pipe));
    if (std::ferror(pipe))
      throw lastError("read", path);
    checkSize(path, bytes.size(), maxBytes);
  }
  return bytes;
}

} // namespace

std::vector<uint8_t> readFile(const fs::path &path, uint64_t maxBytes) {
  std::error_code error;
  bool isPipe = fs::is_fifo(path, error);
  uintmax_t size = isPipe ? 0 : fs::file_size(path, error);
  if (error)
    throw InputError("cannot read {}: {}", path.string(), error.message());
  checkSize(path, size, maxBytes);
  FileHandle file(std::fopen(path.c_str(), "rb"));
  if (!file)
    throw lastError("read", path);
  if (isPipe)
    return readToEnd(file.get(), path, maxBytes);
  std::vector<uint8_t> bytes(size);
  if (size != 0 && std::fread(bytes.data(), 1, size, file.get()) != size)
    throw lastError("read", path);
  return bytes;
}

void writeFile(const fs::path &path, std::span<const uint8_t> bytes) {
  FileHandle file(std::fopen(path.c_str(), "wb"));
  if (!file)
    throw lastError("write", path);
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size())
    throw lastError("write", path);
  if (std::fclose(file.release()) != 0)
    throw lastError("write", path);
}

fs::path programFolder() { return programFile().parent_path(); }

fs::path programFile() {
  // /proc/self/exe would name Python for a module, and the loader for a program started through it.
  auto address = reinterpret_cast<uintptr_t>(&programFolder);
  std::ifstream maps("/proc/self/maps");
  uintptr_t start = 0, end = 0;
  char dash = 0;
  for (std::string rest; maps >> std::hex >> start >> dash >> end && std::getline(maps, rest);)
    if (start <= address && address < end && rest.find('/') != rest.npos)
      return rest.substr(rest.find('/'));
  return {};
}

TemporaryFolder::TemporaryFolder(const fs::path &parent) {
  std::string name = parent / ".deploy-XXXXXX";
  if (!mkdtemp(name.data()))
    throw lastError("write in", parent);
  folder = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(folder, ignored);
}

} // namespace deploy
