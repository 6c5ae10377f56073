// Puts the data into the page, which draws itself from it.

#include "compiler/report/Report.h"

#include "bundle/Bundle.h"
#include "support/File.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

namespace fs = std::filesystem;

namespace deploy {

constexpr std::string_view kPage =
#include "compiler/report/Page.inc"
    ;

/// Replaces the contents of a block of data. Returns whether the page has that block.
static bool fill(std::string &page, std::string_view block, std::string_view json) {
  std::string opening = std::format(R"(<script id="{}-data" type="application/json">)", block);
  size_t start = page.find(opening);
  if (start == page.npos)
    return false;
  start += opening.size();
  // With no "<" in it, no name from a model can end the block or begin another.
  std::string inert;
  for (char character : json)
    inert += character == '<' ? std::string_view("\\u003c") : std::string_view(&character, 1);
  page.replace(start, page.find('<', start) - start, inert);
  return true;
}

std::string writeReport(const bundle::Manifest &manifest, const backend::Binaries &design) {
  std::string page(kPage);
  fill(page, "design", designToJson(manifest, design));
  return page;
}

bool addCheckToReport(const fs::path &folder, const runtime::CheckResult &result) try {
  bundle::Bundle bundle(folder);
  std::string page(asText(bundle.read(kReportFile)));
  // The manifest is edited as text, to keep the keys of a newer compiler.
  std::string manifest(asText(readFile(folder / bundle::kManifestFile)));
  const std::string &digest = bundle.manifest().sha256.at(kReportFile);
  size_t place = manifest.find(digest);
  if (place == manifest.npos || !fill(page, "check", checkToJson(result)))
    return false;
  manifest.replace(place, digest.size(),
                   llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(page)), true));

  // No session reads the report, so the bundle runs at every moment, also between the renames.
  TemporaryFolder staged(folder);
  writeFile(staged.path() / kReportFile, asBytes(page));
  writeFile(staged.path() / bundle::kManifestFile, asBytes(manifest));
  for (const char *name : {kReportFile, bundle::kManifestFile})
    fs::rename(staged.path() / name, folder / name);
  return true;
} catch (const InputError &) {
  return false;
} catch (const fs::filesystem_error &) {
  return false;
}

} // namespace deploy
