// Compiles the shapes of one model, one at a time, or finds them in the cache.

#include "compiler/sizes/ShapeCompiler.h"

#include "bundle/Cache.h"
#include "bundle/Digest.h"
#include "compiler/Compilation.h"
#include "compiler/Options.h"
#include "support/File.h"
#include "support/Text.h"

#include <nlohmann/json.hpp>

namespace deploy {

using Entries = std::map<std::string, std::vector<int64_t>>;

std::string Instance::describe() const {
  return joinWithCommas(shapes, [&](const auto &input) {
    std::string text = std::format("{} {}", quote(input.first), bundle::formatShape(input.second));
    if (auto pin = pinned.find(input.first); pin != pinned.end()) {
      frontend::Tensor values = toFrontend(pin->second);
      for (int64_t index : llvm::seq(values.size()))
        text += (index == 0 ? " = " : " ") + (frontend::isFloat(values.type)
                                                  ? std::format("{}", values.number(index))
                                                  : std::to_string(values.integer(index)));
    }
    return text;
  });
}

/// Two builds of one version may compile differently, so the library's file counts too.
static std::string digestOf(const frontend::Model &model, const CompileOptions &options) {
  std::error_code ignored;
  std::filesystem::path program = programFile();
  std::string all = std::format("{} {} {} {} ", DEPLOY_VERSION, file_size(program, ignored),
                                last_write_time(program, ignored).time_since_epoch().count(),
                                options.longestDispatchUs.value_or(0));
  for (const auto &[name, value] : describe(options))
    std::visit(
        [&](const auto &held) {
          all += nlohmann::json{name, held}.dump(-1, ' ', true,
                                                 nlohmann::json::error_handler_t::replace);
        },
        value);
  if (options.costs != "typical" && options.costs != "slow")
    all += asText(readFile(options.costs));
  all += model.proto.SerializeAsString();
  for (const auto &[name, tensor] : model.initializers)
    all += std::format(
        "{} {} {} {}", quote(name), tensor.type, bundle::formatShape(tensor.shape),
        bundle::sha256(asBytes(std::string_view(tensor.bytes.data(), tensor.bytes.size()))));
  return bundle::sha256(asBytes(all));
}

std::string ShapeCompiler::keyOf(const std::string &what) {
  if (digest.empty())
    digest = digestOf(model, options.compile);
  return bundle::sha256(asBytes(digest + what));
}

void ShapeCompiler::warn(const std::string &message) const {
  if (!message.empty() && options.log)
    options.log(true, message);
}

/// A note is its text's digest, and then the text.
static Entries readLineage(const std::string &key) {
  std::string note = bundle::cache::loadNote(key).value_or("");
  auto [digest, text] = llvm::StringRef(note).split('\n');
  if (digest != bundle::sha256(asBytes(std::string_view(text))))
    return {};
  return nlohmann::json::parse(std::string_view(text));
}

bundle::Bundle ShapeCompiler::compile(const Instance &instance, const runtime::TensorMap &inputs) {
  std::string described = instance.describe();
  if (options.usesCache) {
    if (std::optional<bundle::Bundle> kept = bundle::cache::load(keyOf(described)))
      return std::move(*kept);
    if (lineage.empty())
      lineage = {readLineage(keyOf("lineage"))};
  }
  if (options.log)
    options.log(false, std::format("compiling {} for {}", printable(name), described));
  // The model may be one part of what the options were given for.
  CompileOptions own = options.compile;
  own.shapes = instance.shapes;
  own.pins.clear();
  for (std::vector<std::string> *choices : {&own.cpu, &own.precise})
    std::erase_if(*choices, [&](const std::string &choice) {
      return llvm::none_of(model.proto.graph().node(), [&](const onnx::NodeProto &node) {
        return node.name() == choice || node.op_type() == choice;
      });
    });
  bundle::Bundle bundle = Compilation(own).compileShape(
      model, name, {.pinned = instance.pinned, .seen = inputs}, lineage);
  if (options.usesCache) {
    std::string text = nlohmann::json(static_cast<const Entries &>(lineage))
                           .dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
    bundle::cache::storeNote(keyOf("lineage"), bundle::sha256(asBytes(text)) + "\n" + text);
    warn(bundle::cache::store(keyOf(described), bundle));
  }
  return bundle;
}

bundle::Bundle ShapeCompiler::compileFixed() {
  // A key knows nothing of what tensor files hold.
  bool usesCache =
      options.usesCache && options.compile.freeze.empty() && options.compile.samples.empty();
  if (auto kept = usesCache ? bundle::cache::load(keyOf("fixed")) : std::nullopt)
    return std::move(*kept);
  if (options.log)
    options.log(false, std::format("compiling {}", printable(name)));
  bundle::Bundle bundle =
      Compilation(options.compile)
          .compileShape(model, name, KnownInputs::read(model, options.compile), lineage);
  if (usesCache)
    warn(bundle::cache::store(keyOf("fixed"), bundle));
  return bundle;
}

} // namespace deploy
