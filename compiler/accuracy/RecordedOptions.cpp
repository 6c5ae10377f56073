// Reads back the options that a manifest records, which are written as on the command line.

#include "compiler/Options.h"
#include "compiler/accuracy/Accuracy.h"
#include "runtime/check/ManifestOptions.h"

namespace deploy {

CompileOptions recordedOptions(const bundle::Manifest &manifest) {
  using runtime::optionOf;
  CompileOptions options;
  for (auto [name, parse] :
       {std::pair("dims", &parseDim), {"shapes", parseShape}, {"pins", parsePin}})
    for (const std::string &argument : optionOf(manifest, name)) {
      try {
        if (argument.ends_with('=') && parse == parseShape)
          options.shapes[argument.substr(0, argument.size() - 1)] = {};
        else
          parse(argument, options);
      } catch (const InputError &error) {
        throw InputError("the bundle is damaged: {}", error.what());
      }
    }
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
