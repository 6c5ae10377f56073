// Writes a bundle beside its place and swaps it in; reads one file by file.
#include "bundle/Bundle.h"

#include "bundle/Digest.h"
#include "bundle/StagedFolder.h"
#include "support/Error.h"
#include "support/File.h"
#include "support/Text.h"

#include <algorithm>
#include <set>

namespace deploy::bundle {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxManifestBytes = 256 << 20;

/// Many tools write a `manifest.json`, so its keys decide. A damaged or newer bundle counts.
bool isBundle(const fs::path &folder) {
  if (!fs::is_regular_file(folder / kManifestFile))
    return false;
  std::vector<uint8_t> bytes = readFile(folder / kManifestFile, kMaxManifestBytes);
  std::string_view text = asText(bytes);
  return std::ranges::all_of(
      std::array{R"("format_version")", R"("compiler_version")", R"("xdna2")"},
      [&](const char *key) { return text.find(key) != text.npos; });
}

/// An absolute path without links or a trailing slash, so that its parent is the real one.
fs::path resolve(const fs::path &folder) {
  fs::path resolved = fs::weakly_canonical(fs::absolute(folder));
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

/// The entries of the bundle in `folder` that the compiler wrote, as far as its manifest tells.
std::set<fs::path> generatedEntries(const fs::path &folder) try {
  std::set<fs::path> entries;
  Bundle bundle(folder);
  for (const auto &[name, digest] : bundle.manifest().sha256)
    entries.insert(*fs::path(name).begin());
  return entries;
} catch (const InputError &) {
  return {};
}

/// What somebody put beside a bundle's own files, such as the model itself, stays.
void keepOtherFiles(const fs::path &previous, const fs::path &staged) {
  using Options = fs::copy_options;
  if (!fs::exists(previous))
    return;
  std::set<fs::path> generated = generatedEntries(previous);
  for (const fs::path &entry : fs::directory_iterator(previous)) {
    fs::path kept = staged / entry.filename();
    if (generated.contains(entry.filename()) || fs::exists(kept))
      continue;
    Options options = Options::recursive | Options::copy_symlinks;
    std::error_code cannotLink;
    fs::copy(entry, kept, options | Options::create_hard_links, cannotLink);
    if (cannotLink)
      fs::copy(entry, kept, options | Options::skip_existing);
  }
}

void seal(Manifest &manifest, const Files &files) {
  manifest.sha256.clear();
  for (const auto &[name, bytes] : files)
    manifest.sha256[name] = sha256(bytes);
  validate(manifest);
}

void writeSealed(const fs::path &folder, const Manifest &manifest, const Files &files) try {
  checkReplaceable(folder);
  fs::path target = resolve(folder);
  fs::create_directories(target.parent_path());
  StagedFolder staged(target);
  for (const auto &[name, digest] : manifest.sha256) {
    auto file = files.find(name);
    if (file == files.end())
      throw InputError("the bundle is damaged: {} is missing", quote(name));
    fs::create_directories((staged.path() / name).parent_path());
    writeFile(staged.path() / name, file->second);
  }
  writeFile(staged.path() / kManifestFile, asBytes(toJson(manifest)));
  keepOtherFiles(target, staged.path());
  staged.commit();
} catch (const fs::filesystem_error &error) {
  throw InputError("cannot write {}: {}", folder.string(), error.code().message());
}

} // namespace

void checkReplaceable(const fs::path &folder) try {
  if (!fs::exists(folder))
    return;
  if (!fs::is_directory(folder))
    throw InputError("{} exists and is not a folder; choose another with -o", folder.string());
  if (!fs::is_empty(folder) && !isBundle(folder))
    throw InputError("{} holds files and is not a bundle, so it is left alone; choose another "
                     "folder with -o",
                     folder.string());
} catch (const fs::filesystem_error &error) {
  throw InputError("cannot write {}: {}", folder.string(), error.code().message());
}

void writeBundle(const fs::path &folder, Manifest manifest, const Files &files) {
  seal(manifest, files);
  writeSealed(folder, manifest, files);
}

Bundle::Bundle(fs::path folder) : root(std::move(folder)) {
  std::error_code ignored;
  if (!fs::exists(root, ignored))
    throw InputError("{}: no such bundle", root.string());
  if (!fs::is_directory(root, ignored))
    throw InputError("{} is a file, and a bundle is a folder; make one with deploy-compile",
                     root.string());
  if (!fs::is_regular_file(root / kManifestFile, ignored))
    throw InputError("{} is not a bundle: it has no {}", root.string(), kManifestFile);
  readManifest(readFile(root / kManifestFile, kMaxManifestBytes));
}

Bundle Bundle::fromFiles(Files files) {
  Bundle bundle;
  auto manifest = files.extract(kManifestFile);
  if (!manifest)
    throw InputError("these files are not a bundle: there is no {}", kManifestFile);
  bundle.readManifest(manifest.mapped());
  bundle.memory = std::make_shared<Files>(std::move(files));
  return bundle;
}

Bundle Bundle::assemble(Manifest manifest, Files files) {
  seal(manifest, files);
  Bundle bundle;
  bundle.contents = std::move(manifest);
  bundle.memory = std::make_shared<Files>(std::move(files));
  return bundle;
}

void Bundle::readManifest(std::span<const uint8_t> json) try {
  contents = parseManifest(asText(json));
  if (contents.target != Manifest().target)
    throw InputError("the target {} is unknown", quote(contents.target));
} catch (const InputError &error) {
  throw InputError("{}: {}", (root / kManifestFile).string(), error.what());
}

std::string Bundle::name() const { return memory ? quote(contents.name) : root.string(); }

std::vector<uint8_t> Bundle::read(const std::string &name) const {
  auto damaged = [&](std::string_view how) {
    return InputError("{}: the bundle is damaged: {} {}; compile the model again", this->name(),
                      quote(name), how);
  };
  std::error_code error;
  auto digest = contents.sha256.find(name);
  if (digest == contents.sha256.end() ||
      !(memory ? memory->contains(name) : fs::is_regular_file(root / name, error)))
    throw damaged("is missing");
  if (!memory) {
    fs::path relative = fs::relative(root / name, root, error);
    if (relative.empty() || *relative.begin() == "..")
      throw damaged("is a link to a place outside the bundle");
  }
  std::vector<uint8_t> bytes = memory ? memory->at(name) : readFile(root / name);
  if (sha256(bytes) != digest->second)
    throw damaged("does not have the SHA-256 digest that the manifest gives");
  return bytes;
}

Files Bundle::files() const {
  std::string json = toJson(contents);
  Files all = {{kManifestFile, {json.begin(), json.end()}}};
  for (const auto &[name, digest] : contents.sha256)
    all[name] = read(name);
  return all;
}

void Bundle::save(const fs::path &folder) const {
  if (memory)
    writeSealed(folder, contents, *memory);
  else
    writeSealed(folder, contents, files());
}

} // namespace deploy::bundle
