// EPContext nodes: how a model of ONNX Runtime's holds a bundle.

#include "provider/ContextNode.h"

#include "bundle/Archive.h"
#include "bundle/Digest.h"
#include "provider/HostGraph.h"
#include "provider/Status.h"
#include "support/File.h"
#include "support/Text.h"

#include "llvm/ADT/StringRef.h"

namespace fs = std::filesystem;

namespace deploy::provider {

constexpr const char *kContextDomain = "com.microsoft", *kContextOp = "EPContext";
constexpr std::string_view kInfoPrefix = "deploy-compile xdna2 format ";

template <typename T>
static T attributeOf(Ort::ConstNode node, const char *name, T absent = {}) {
  Ort::ConstOpAttr attribute;
  if (node.GetAttributeByName(name, attribute).IsOK() && attribute)
    Ort::ThrowOnError(attribute.GetValue(absent));
  return absent;
}

bool isContextNode(Ort::ConstNode node) {
  return node.GetOperatorType() == kContextOp && node.GetDomain() == kContextDomain &&
         attributeOf<std::string>(node, "source") == kProviderName;
}

Ort::Node writeContextNode(Ort::ConstNode fused, const bundle::Bundle &bundle,
                           const ContextSettings &settings, const fs::path &source) {
  std::string payload = bundle::archive(bundle);
  std::string digest = bundle::sha256(asBytes(payload));
  const fs::path &model = settings.path.empty() ? source : settings.path;
  const int64_t embeds = settings.embeds || model.empty();
  if (!embeds) {
    // With the digest in its name, it cannot replace what another model needs.
    std::string file = std::format("{}_deploy_{:.16}.bin", model.stem().string(), digest);
    writeFile(model.parent_path() / file, asBytes(payload));
    payload = file;
  }
  if (payload.size() > INT_MAX)
    throw InputError("a model cannot hold a bundle of 2 GiB; set ep.context_embed_mode to 0");

  std::vector<Ort::OpAttr> attributes;
  attributes.emplace_back("embed_mode", &embeds, 1, ORT_OP_ATTR_INT);
  for (auto [name, text] : {std::pair<const char *, std::string_view>("ep_cache_context", payload),
                            {"source", kProviderName},
                            {"ep_sdk_version", DEPLOY_VERSION},
                            {"hardware_architecture", bundle.manifest().target},
                            {"notes", digest}})
    attributes.emplace_back(name, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  return {kContextOp,
          kContextDomain,
          fused.GetName(),
          namesOf(fused.GetInputs()),
          namesOf(fused.GetOutputs()),
          attributes};
}

static std::string readBeside(const fs::path &model, const fs::path &file) {
  if (model.empty())
    throw InputError("its bundle is in the file {}; load the model by its path, or give that as "
                     "ep.context_file_path",
                     quote(file.string().substr(0, NAME_MAX)));
  if (file != file.filename() || file.string().size() > NAME_MAX)
    throw InputError("it names no file in the model's folder");
  return std::string(asText(readFile(model.parent_path() / file)));
}

bundle::Bundle readContextNode(Ort::ConstNode node, const fs::path &model) try {
  auto payload = attributeOf<std::string>(node, "ep_cache_context");
  if (attributeOf<int64_t>(node, "embed_mode", 1) == 0)
    payload = readBeside(model, payload);
  bundle::Bundle bundle = bundle::unarchive(payload);
  if (bundle::sha256(asBytes(payload)) != attributeOf<std::string>(node, "notes"))
    throw InputError("its bundle is that of another model");
  return bundle;
} catch (const InputError &error) {
  throw InputError("the EPContext node {} is refused: {}", quote(node.GetName()), error.what());
}

const char *compatibilityInfo() {
  static const std::string info = std::format("{}{}", kInfoPrefix, bundle::kFormatVersion);
  return info.c_str();
}

OrtCompiledModelCompatibility judgeCompatibility(std::string_view info) {
  llvm::StringRef text = info;
  if (text.empty())
    return OrtCompiledModelCompatibility_EP_NOT_APPLICABLE;
  int format = 0;
  return text.consume_front(kInfoPrefix) && !text.getAsInteger(10, format) &&
                 format <= bundle::kFormatVersion
             ? OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL
             : OrtCompiledModelCompatibility_EP_UNSUPPORTED;
}

} // namespace deploy::provider
