// A folder that is filled beside its place, and then takes that place in one step.
#pragma once

#include <filesystem>

namespace deploy::bundle {

class StagedFolder {
public:
  /// `target` is absolute. What a killed process had staged for it is removed. Like `commit`, this
  /// throws std::filesystem::filesystem_error.
  explicit StagedFolder(std::filesystem::path target);
  StagedFolder(const StagedFolder &) = delete;
  StagedFolder &operator=(const StagedFolder &) = delete;
  /// Removes what was staged or, after `commit`, what it replaced.
  ~StagedFolder();

  std::filesystem::path path() const;
  void commit();

private:
  bool exchange() const;

  std::filesystem::path target;
  std::filesystem::path work;
  /// Holds a lock on `work`, by which other processes know that it is in use.
  int descriptor = -1;
};

/// Removes a folder, unless it is the work of a StagedFolder that lives.
void removeUnlessHeld(const std::filesystem::path &work);

} // namespace deploy::bundle
