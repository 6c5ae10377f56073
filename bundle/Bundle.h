// A bundle, on disk or in memory: writing one whole, and reading one with its digests checked.
#pragma once

#include "bundle/Manifest.h"

#include <filesystem>
#include <memory>

namespace deploy::bundle {

/// Contents by file name. Names are relative, with '/' between folders: "host/main.cpp".
using Files = std::map<std::string, std::vector<uint8_t>>;

/// Throws InputError unless `folder` is absent, empty or a bundle. `writeBundle` checks this too;
/// calling it first saves compiling for nothing.
void checkReplaceable(const std::filesystem::path &folder);

/// Writes the files and the manifest, with the files' digests. The folder changes in one step, so
/// that after a kill or a full disk it holds what it held before.
void writeBundle(const std::filesystem::path &folder, Manifest manifest, const Files &files);

class Bundle {
public:
  /// Reads and validates the manifest. Throws InputError.
  explicit Bundle(std::filesystem::path folder);

  /// A bundle in memory, from all the files that its folder would hold. Copies share them. Throws
  /// InputError.
  static Bundle fromFiles(Files files);
  /// The same from a manifest, which gets the files' digests, and the other files.
  static Bundle assemble(Manifest manifest, Files files);

  /// Empty for a bundle in memory.
  const std::filesystem::path &folder() const { return root; }
  /// What messages call it.
  std::string name() const;
  const Manifest &manifest() const { return contents; }

  /// Throws InputError if the file is missing, lies outside the bundle or fails its digest.
  std::vector<uint8_t> read(const std::string &name) const;
  /// What `fromFiles` takes. Throws as `read` does.
  Files files() const;
  /// Writes it as `writeBundle` does.
  void save(const std::filesystem::path &folder) const;

private:
  Bundle() = default;
  void readManifest(std::span<const uint8_t> json);

  std::filesystem::path root;
  std::shared_ptr<const Files> memory;
  Manifest contents;
};

} // namespace deploy::bundle
