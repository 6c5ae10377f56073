// A bundle as one string of bytes.

#include "bundle/Archive.h"

#include "bundle/Digest.h"
#include "support/Error.h"
#include "support/File.h"

#include <cstring>
#include <utility>

namespace deploy::bundle {

constexpr std::string_view kHeader = "deploy-compile bundle 1\n";
constexpr size_t kDigestBytes = 64;

std::string archive(const Bundle &bundle) {
  Files files = bundle.files();
  std::erase_if(files, [](const auto &file) {
    return file.first == kManifestFile || file.first == kReportFile ||
           file.first.starts_with("host/");
  });
  std::string body;
  for (const auto &[name, contents] : Bundle::assemble(bundle.manifest(), std::move(files)).files())
    for (std::string_view field : {std::string_view(name), asText(contents)}) {
      uint64_t length = field.size();
      body.append(reinterpret_cast<const char *>(&length), sizeof length).append(field);
    }
  return body.insert(0, std::string(kHeader) + sha256(asBytes(body)));
}

Bundle unarchive(std::string_view bytes) {
  if (!bytes.starts_with(kHeader))
    throw InputError("it is no bundle of this release of deploy-compile or of an earlier one");
  auto take = [&](uint64_t length) {
    if (length > bytes.size())
      throw InputError("the bundle is damaged: it ends early; compile the model again");
    return std::exchange(bytes, bytes.substr(length)).substr(0, length);
  };
  auto takeField = [&] {
    uint64_t length = 0;
    std::memcpy(&length, take(sizeof length).data(), sizeof length);
    return take(length);
  };
  take(kHeader.size());
  if (std::string_view digest = take(kDigestBytes); digest != sha256(asBytes(bytes)))
    throw InputError(
        "the bundle is damaged: it does not have its SHA-256 digest; compile the model again");

  Files files;
  while (!bytes.empty()) {
    std::vector<uint8_t> &contents = files[std::string(takeField())];
    std::span<const uint8_t> field = asBytes(takeField());
    contents.assign(field.begin(), field.end());
  }
  return Bundle::fromFiles(std::move(files));
}

} // namespace deploy::bundle
