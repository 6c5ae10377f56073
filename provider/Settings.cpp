// Reads the provider's options from a session's entries.

#include "provider/Settings.h"

#include "compiler/Options.h"
#include "support/Text.h"

#include "llvm/ADT/StringExtras.h"

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>
#include <onnxruntime/core/session/onnxruntime_session_options_config_keys.h>

namespace deploy::provider {
namespace {

using llvm::StringRef;

bool toSwitch(StringRef text) {
  if (!llvm::is_contained({"0", "1", "false", "true"}, text.lower()))
    throw InputError("it is 0 or 1, not {}", quote(text));
  return text == "1" || text.equals_insensitive("true");
}

uint32_t toCount(StringRef text) {
  uint32_t count = 0;
  if (text.getAsInteger(10, count) || count == 0)
    throw InputError("it is a whole number above 0, not {}", quote(text));
  return count;
}

struct Option {
  const char *key;
  /// Where the command repeats a flag, its arguments stand between semicolons.
  bool repeats;
  void (*read)(StringRef text, Settings &to);
};

// clang-format off
constexpr Option kOptions[] = {
    {"device", false, [](StringRef text, Settings &to) { to.device = text == "auto" ? "" : text; }},
    {"dim", true, [](StringRef text, Settings &to) { parseDim(text, to.session.compile); }},
    {"shape", true, [](StringRef text, Settings &to) { parseShape(text, to.session.compile); }},
    {"pin", true, [](StringRef text, Settings &to) { parsePin(text, to.session.compile); }},
    {"freeze", true, [](StringRef text, Settings &to) {
       to.session.compile.freeze.emplace_back(text.str()); }},
    {"inputs", true, [](StringRef text, Settings &to) {
       to.session.compile.samples.emplace_back(text.str()); }},
    {"precision", true, [](StringRef text, Settings &to) {
       if (text == "auto")
         throw InputError("auto needs a check; deploy-compile prints the NODE=high that it chose");
       parsePrecision(text, to.session.compile); }},
    {"cpu", true, [](StringRef text, Settings &to) { to.session.compile.cpu.emplace_back(text); }},
    {"npu_only", false, [](StringRef text, Settings &to) {
       to.session.compile.npuOnly = toSwitch(text); }},
    {"conservative", false, [](StringRef text, Settings &to) {
       to.session.compile.conservative = toSwitch(text); }},
    {"costs", false, [](StringRef text, Settings &to) { to.session.compile.costs = text; }},
    {"longest_dispatch_us", false, [](StringRef text, Settings &to) {
       to.session.compile.longestDispatchUs = toCount(text); }},
    {"cache", false, [](StringRef text, Settings &to) { to.session.usesCache = toSwitch(text); }},
    {"kept_shapes", false, [](StringRef text, Settings &to) {
       to.session.keptShapes = toCount(text); }}};
// clang-format on

void readOption(StringRef key, StringRef text, Settings &settings) {
  const Option *option = llvm::find_if(kOptions, [&](const Option &own) { return key == own.key; });
  if (option == std::end(kOptions))
    throw InputError("DeployExecutionProvider has no option {}; it has {}", quote(key),
                     joinWithCommas(kOptions, [](const Option &own) { return own.key; }));
  llvm::SmallVector<StringRef> arguments;
  text.split(arguments, ';', option->repeats ? -1 : 0, /*KeepEmpty=*/false);
  try {
    for (StringRef argument : arguments)
      option->read(argument.trim(), settings);
  } catch (const InputError &error) {
    throw InputError("the option {} of DeployExecutionProvider: {}", option->key, error.what());
  }
}

} // namespace

Settings Settings::read(const OrtSessionOptions *options) {
  OrtKeyValuePairs *pairs = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(options, &pairs));
  auto entries = Ort::KeyValuePairs(pairs).GetKeyValuePairs();

  Settings settings;
  for (const auto &[entry, text] : entries)
    if (StringRef key = entry; key.consume_front("ep.deployexecutionprovider."))
      readOption(key, text, settings);
  settings.context = {entries[kOrtSessionOptionEpContextEnable] == "1",
                      entries[kOrtSessionOptionEpContextEmbedMode] == "1",
                      entries[kOrtSessionOptionEpContextFilePath]};
  return settings;
}

bool Settings::fixesSizes() const {
  return context.isWritten || deploy::fixesSizes(session.compile) || !session.compile.pins.empty();
}

} // namespace deploy::provider
