// Replaces the C library's functions by which XRT finds and opens an NPU. Paths that concern the
// NPU lead into the folder $DEPLOY_STANDIN_ROOT, and ioctls on a device node go to a StandInNpu.
#include "runtime/xrt/standin/StandInNpu.h"

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/// The C library's own function of that name.
#define NEXT(name) reinterpret_cast<decltype(&::name)>(dlsym(RTLD_NEXT, #name))

namespace {

using deploy::standin::StandInNpu;

std::string_view root() {
  const char *folder = std::getenv("DEPLOY_STANDIN_ROOT");
  return folder ? folder : "";
}

bool startsWith(const char *path, std::string_view prefix) {
  return path && std::string_view(path).starts_with(prefix);
}

/// A path argument as the C library should see it.
class Redirected {
public:
  explicit Redirected(const char *path) : original(path) {
    for (const char *prefix : {"/sys/bus/pci/", "/sys/devices/standin", "/dev/accel"})
      if (startsWith(path, prefix))
        replacement = std::string(root()) + path;
  }
  operator const char *() const { return replacement.empty() ? original : replacement.c_str(); }

private:
  const char *original;
  std::string replacement;
};

/// The open device nodes. One is known by its inode too, since a closed descriptor is used again.
class Nodes {
public:
  static Nodes &instance() {
    // Never destroyed, since XRT closes its devices while the program exits.
    static auto *nodes = new Nodes;
    return *nodes;
  }

  int open() {
    int file = memfd_create("stand-in NPU", MFD_CLOEXEC);
    std::scoped_lock lock(mutex);
    if (file >= 0)
      nodes[file] = {inodeOf(file), std::make_shared<StandInNpu>(file)};
    return file;
  }

  std::shared_ptr<StandInNpu> find(int file) {
    std::scoped_lock lock(mutex);
    auto node = nodes.find(file);
    return node != nodes.end() && node->second.first == inodeOf(file) ? node->second.second
                                                                      : nullptr;
  }

private:
  static ino_t inodeOf(int file) {
    struct stat status = {};
    return fstat(file, &status) == 0 ? status.st_ino : 0;
  }

  std::mutex mutex;
  std::map<int, std::pair<ino_t, std::shared_ptr<StandInNpu>>> nodes;
};

/// XRT insists that a device's real path lies under /sys/devices.
char *hideRoot(const char *original, char *resolved) {
  if (resolved && Redirected(original) != original)
    if (char *inside = std::strstr(resolved, "/sys/devices/standin"))
      std::memmove(resolved, inside, std::strlen(inside) + 1);
  return resolved;
}

mode_t modeArgument(int flags, va_list arguments) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

int openat(int folder, const char *path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  mode_t mode = modeArgument(flags, arguments);
  va_end(arguments);
  if (startsWith(path, "/dev/accel/accel"))
    return access(path, R_OK | W_OK) == 0 ? Nodes::instance().open() : -1;
  return NEXT(openat)(folder, Redirected(path), flags, mode);
}

int open(const char *path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  mode_t mode = modeArgument(flags, arguments);
  va_end(arguments);
  return openat(AT_FDCWD, path, flags, mode);
}

int __open_2(const char *path, int flags) { return openat(AT_FDCWD, path, flags); }

FILE *fopen(const char *path, const char *mode) { return NEXT(fopen)(Redirected(path), mode); }
FILE *fopen64(const char *path, const char *mode) { return fopen(path, mode); }
DIR *opendir(const char *path) { return NEXT(opendir)(Redirected(path)); }
int access(const char *path, int mode) noexcept { return NEXT(access)(Redirected(path), mode); }

int stat(const char *path, struct stat *status) noexcept {
  return fstatat(AT_FDCWD, Redirected(path), status, 0);
}
int lstat(const char *path, struct stat *status) noexcept {
  return fstatat(AT_FDCWD, Redirected(path), status, AT_SYMLINK_NOFOLLOW);
}
// A C++ library that was built for an old C library, as conda-forge's is, calls these instead.
int __xstat(int, const char *path, struct stat *status) { return stat(path, status); }
int __lxstat(int, const char *path, struct stat *status) { return lstat(path, status); }

char *realpath(const char *path, char *resolved) noexcept {
  return hideRoot(path, NEXT(realpath)(Redirected(path), resolved));
}
char *__realpath_chk(const char *path, char *resolved, size_t) noexcept {
  return realpath(path, resolved);
}

int ioctl(int file, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void *argument = va_arg(arguments, void *);
  va_end(arguments);
  std::shared_ptr<StandInNpu> npu = Nodes::instance().find(file);
  if (!npu)
    return NEXT(ioctl)(file, request, argument);
  errno = npu->control(request, argument);
  return errno == 0 ? 0 : -1;
}

/// Tests must pass under the usual memlock limit of 8 MiB, which the heap alone exceeds.
void *mmap(void *address, size_t bytes, int protection, int flags, int file,
           off_t offset) noexcept {
  if ((flags & MAP_LOCKED) != 0 && Nodes::instance().find(file))
    flags &= ~MAP_LOCKED;
  return mmap64(address, bytes, protection, flags, file, offset);
}

} // extern "C"
#pragma GCC visibility pop
