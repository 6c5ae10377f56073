// Reads back the options that a manifest records, which are written as on the command line.

#include "compiler/accuracy/Accuracy.h"
#include "runtime/check/ManifestOptions.h"
#include "support/Error.h"
#include "support/Text.h"

#include "llvm/ADT/StringExtras.h"

namespace deploy {
namespace {

std::map<std::string, std::vector<int64_t>> parseSizes(std::span<const std::string> arguments,
                                                       char separator) {
  std::map<std::string, std::vector<int64_t>> lists;
  for (llvm::StringRef argument : arguments) {
    auto [name, rest] = argument.rsplit('=');
    std::vector<int64_t> &sizes = lists[name.str()];
    for (llvm::StringRef size : llvm::split(rest, separator))
      if (!rest.empty() && size.getAsInteger(10, sizes.emplace_back()))
        throw InputError("the bundle is damaged: its option {} has no sizes", quote(argument));
  }
  return lists;
}

} // namespace

CompileOptions recordedOptions(const bundle::Manifest &manifest) {
  using runtime::optionOf;
  CompileOptions options;
  options.dims = parseSizes(optionOf(manifest, "dims"), ',');
  options.shapes = parseSizes(optionOf(manifest, "shapes"), 'x');
  options.precision =
      precisionNamed(optionOf<std::string>(manifest, "precision")).value_or(Precision::Default);
  options.precise = optionOf(manifest, "precise");
  options.cpu = optionOf(manifest, "cpu");
  options.state = runtime::statePairsOf(manifest);
  options.npuOnly = optionOf<bool>(manifest, "npu_only");
  options.conservative = optionOf<bool>(manifest, "conservative");
  if (manifest.options.contains("costs"))
    options.costs = optionOf<std::string>(manifest, "costs");
  if (manifest.decoding)
    options.context = manifest.decoding->context;
  return options;
}

} // namespace deploy
