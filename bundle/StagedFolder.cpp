// The work for DIR/NAME lies in DIR/.NAME.partial-XXXXXX: the new folder, and later the old one.
#include "bundle/StagedFolder.h"

#include "support/Error.h"

#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <vector>

namespace deploy::bundle {
namespace {

namespace fs = std::filesystem;

constexpr const char *kNew = "new";
constexpr const char *kPrevious = "previous";
/// Leaves room for the rest within a file name's 255 bytes.
constexpr size_t kMaxNameBytes = 200;

std::string workPrefix(const fs::path &target) {
  return "." + target.filename().string().substr(0, kMaxNameBytes) + ".partial-";
}

int openFolder(const fs::path &folder) {
  return open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/// A writer locks its folder before it makes kNew. A folder with kPrevious may hold the only copy.
void removeAbandonedWork(const fs::path &target) {
  std::error_code ignored;
  for (const fs::path &work : fs::directory_iterator(target.parent_path(), ignored))
    if (work.filename().string().starts_with(workPrefix(target)) &&
        fs::exists(work / kNew, ignored) && !fs::exists(work / kPrevious, ignored))
      removeUnlessHeld(work);
}

} // namespace

void removeUnlessHeld(const fs::path &work) {
  int descriptor = openFolder(work);
  if (descriptor < 0)
    return;
  if (std::error_code ignored; flock(descriptor, LOCK_EX | LOCK_NB) == 0)
    fs::remove_all(work, ignored);
  close(descriptor);
}

StagedFolder::StagedFolder(fs::path target) : target(std::move(target)) {
  removeAbandonedWork(this->target);
  std::string name = this->target.parent_path() / (workPrefix(this->target) + "XXXXXX");
  if (!mkdtemp(name.data()))
    throw fs::filesystem_error("mkdtemp", {errno, std::generic_category()});
  work = name;
  descriptor = openFolder(work);
  // Where the file system has no locks, no process removes another's work either.
  flock(descriptor, LOCK_EX);
  // If this fails, so will the first write, and then the destructor runs.
  std::error_code ignored;
  fs::create_directory(path(), ignored);
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(work, ignored);
  close(descriptor);
}

fs::path StagedFolder::path() const { return work / kNew; }

bool StagedFolder::exchange() const {
  return renameat2(AT_FDCWD, path().c_str(), AT_FDCWD, target.c_str(), RENAME_EXCHANGE) == 0;
}

void StagedFolder::commit() {
  // This process and its shell would be left in a folder that is gone. So that one steps aside, is
  // filled with links to the new files, and comes back.
  if (std::error_code error; fs::equivalent(target, ".", error) && exchange()) {
    for (const fs::path &entry : std::vector<fs::path>(fs::directory_iterator(path()), {}))
      fs::remove_all(entry);
    fs::copy(target, path(),
             fs::copy_options::recursive | fs::copy_options::copy_symlinks |
                 fs::copy_options::create_hard_links,
             error);
    if (!error)
      exchange();
    return;
  }
  // This succeeds if the target is absent or empty, and leaves no moment for another writer.
  if (std::rename(path().c_str(), target.c_str()) == 0 || exchange())
    return;
  if (errno == EBUSY)
    throw InputError("{} is a mount point, which cannot be replaced in one step; name a folder "
                     "within it with -o",
                     target.string());
  // Some file systems, NFS among them, cannot exchange.
  fs::rename(target, work / kPrevious);
  try {
    fs::rename(path(), target);
  } catch (const fs::filesystem_error &) {
    fs::rename(work / kPrevious, target);
    throw;
  }
}

} // namespace deploy::bundle
