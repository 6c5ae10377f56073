// Loads the plugin that links XRT, so that nothing else needs XRT to be installed.
#include "runtime/Drivers.h"
#include "support/File.h"

#include <cstdlib>
#include <dlfcn.h>

namespace deploy::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char *kPluginFile = "libdeploy-xrt.so";
constexpr const char *kXrtLibrary = "libxrt_coreutil.so.2";

/// AMD's packages install XRT off the loader's path. Once it is loaded, the plugin finds it by
/// name.
void preloadXrt(std::string &attempts) {
  const char *root = std::getenv("XILINX_XRT");
  if (!root && dlopen(kXrtLibrary, RTLD_NOW | RTLD_GLOBAL))
    return;
  for (const char *folder : {"lib", "lib64", "lib/x86_64-linux-gnu"}) {
    fs::path library = fs::path(root ? root : "/opt/xilinx/xrt") / folder / kXrtLibrary;
    if (dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL))
      return;
    attempts += std::format("\n  {}", dlerror());
  }
}

std::vector<fs::path> pluginCandidates() {
  if (const char *chosen = std::getenv("DEPLOY_XRT_PLUGIN"))
    return {chosen};
  return {programFolder() / kPluginFile, programFolder().parent_path() / "lib" / kPluginFile};
}

const Plugin &load() {
  std::string attempts;
  preloadXrt(attempts);
  for (const fs::path &path : pluginCandidates()) {
    // It is never closed: exceptions and drivers that it made may outlive any owner.
    void *library = dlopen(path.c_str(), RTLD_NOW);
    if (void *entry = library ? dlsym(library, kPluginEntryPoint) : nullptr)
      return *static_cast<const Plugin *>(entry);
    attempts += std::format("\n  {}", dlerror());
  }
  throw DeviceError(
      "cannot load the XRT plugin. These were tried:{}\nInstall XRT (Debian: libxrt2 and "
      "libxrt-npu2), or set XILINX_XRT to its folder. If {} is missing, build with XRT's headers "
      "installed, or set DEPLOY_XRT_PLUGIN to its path. --device emulator needs neither.",
      attempts, kPluginFile);
}

} // namespace

const Plugin &loadXrtPlugin() {
  static const Plugin &plugin = load();
  return plugin;
}

} // namespace deploy::runtime
