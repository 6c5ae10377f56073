// Keeps what was compiled, under a digest of everything that decides it.

#include "bundle/Cache.h"

#include "bundle/Digest.h"
#include "bundle/StagedFolder.h"
#include "support/Error.h"
#include "support/File.h"
#include "support/Text.h"
#include "support/Variables.h"

#include <algorithm>
#include <charconv>
#include <pwd.h>
#include <regex>
#include <unistd.h>

namespace deploy::bundle::cache {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kDefaultLimitMb = 4096;
/// A manifest holds the digests of a bundle's other files. In an entry, this file holds its own.
constexpr const char *kSealFile = "manifest.sha256";

uint64_t bytesOf(const fs::path &entry) {
  if (!fs::is_directory(entry))
    return fs::file_size(entry);
  uint64_t bytes = 0;
  for (const fs::directory_entry &file : fs::recursive_directory_iterator(entry))
    bytes += file.is_regular_file() ? file.file_size() : 0;
  return bytes;
}

/// Work that nobody holds is removed once it is as old as `patience`.
void shrink(uint64_t limitBytes, std::chrono::seconds patience) {
  static const std::regex kEntry(R"([0-9a-f]{64}\.(npu|json))"),
      kUnfinished(R"(\.deploy-\w+|\.[0-9a-f]{64}\.npu\.partial-\w+)");
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> entries;
  std::error_code ignored;
  for (const fs::path &path : fs::directory_iterator(folder(), ignored)) {
    try {
      std::string name = path.filename();
      if (std::regex_match(name, kEntry))
        entries.emplace_back(fs::last_write_time(path), bytesOf(path), path);
      else if (std::regex_match(name, kUnfinished) &&
               (patience.count() == 0 ||
                fs::file_time_type::clock::now() - fs::last_write_time(path) > patience))
        removeUnlessHeld(path);
    } catch (const fs::filesystem_error &) {
      continue; // Another process has removed it.
    }
  }
  std::ranges::sort(entries, std::greater());
  uint64_t total = 0;
  for (const auto &[used, bytes, path] : entries) {
    if (limitBytes == 0 || total + bytes > limitBytes)
      fs::remove_all(path, ignored);
    else
      total += bytes;
  }
}

void markUsed(const fs::path &entry) {
  std::error_code ignored;
  fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
}

template <typename Write>
std::string storeBy(Write write) {
  try {
    if (fs::create_directories(folder()))
      fs::permissions(folder(), fs::perms::owner_all);
    write();
  } catch (const std::runtime_error &error) {
    return std::format("the cache cannot be written ({}); set DEPLOY_CACHE_DIR to another folder, "
                       "or turn the cache off",
                       printable(error.what()));
  }
  std::string_view text = environment("DEPLOY_CACHE_MB");
  uint32_t megabytes = kDefaultLimitMb;
  auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  bool isValid = text.empty() || (error != std::errc::invalid_argument && end == text.end());
  shrink((isValid ? megabytes : kDefaultLimitMb) << 20, std::chrono::hours(1));
  return isValid ? ""
                 : std::format("DEPLOY_CACHE_MB is {}, not a whole number, and is ignored",
                               quote(text));
}

} // namespace

fs::path folder() {
  if (std::string_view chosen = environment("DEPLOY_CACHE_DIR"); !chosen.empty())
    return fs::path(chosen) / "bundles";
  fs::path caches = environment("XDG_CACHE_HOME"), home = environment("HOME");
  if (const passwd *user = caches.empty() && home.empty() ? getpwuid(getuid()) : nullptr)
    home = user->pw_dir;
  return (caches.empty() ? home / ".cache" : caches) / "deploy-compile" / "bundles";
}

std::optional<Bundle> load(const std::string &key) try {
  fs::path entry = folder() / (key + ".npu");
  if (asText(readFile(entry / kSealFile)) != sha256(readFile(entry / kManifestFile)))
    return std::nullopt;
  markUsed(entry);
  return Bundle::fromFiles(Bundle(entry).files());
} catch (const InputError &) {
  return std::nullopt;
}

std::optional<std::string> loadNote(const std::string &key) try {
  fs::path entry = folder() / (key + ".json");
  markUsed(entry);
  return std::string(asText(readFile(entry)));
} catch (const InputError &) {
  return std::nullopt;
}

std::string store(const std::string &key, const Bundle &bundle) {
  return storeBy([&] {
    fs::path entry = folder() / (key + ".npu");
    std::error_code ignored;
    fs::remove_all(entry, ignored);
    bundle.save(entry);
    try {
      writeFile(entry / kSealFile, asBytes(sha256(asBytes(toJson(bundle.manifest())))));
    } catch (const InputError &) {
      return; // Another process is replacing the entry, and seals it itself.
    }
  });
}

std::string storeNote(const std::string &key, std::string_view text) {
  return storeBy([&] {
    TemporaryFolder work(folder());
    writeFile(work.path() / "note", asBytes(text));
    fs::rename(work.path() / "note", folder() / (key + ".json"));
  });
}

void clear() { shrink(0, {}); }

} // namespace deploy::bundle::cache
