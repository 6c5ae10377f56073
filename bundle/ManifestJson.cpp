// The manifest to and from JSON. Released keys never change their meaning.
#include "bundle/Draft.h"

#include "support/Error.h"
#include "support/Text.h"

#include <nlohmann/json.hpp>

#include <utility>

namespace deploy::bundle {
namespace {

using Json = nlohmann::ordered_json;

/// The JSON library would cast 1.5 or 1e99 to any integer type, and cut off high bits.
template <typename T, typename = void>
struct StrictReader : nlohmann::adl_serializer<T> {};

template <typename T>
struct StrictReader<T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>>>
    : nlohmann::adl_serializer<T> {
  static void from_json(const auto &json, T &value) {
    const auto *natural = json.template get_ptr<const uint64_t *>();
    const auto *integer = json.template get_ptr<const int64_t *>();
    if (natural ? !std::in_range<T>(*natural) : !integer || !std::in_range<T>(*integer))
      throw InputError("the manifest is damaged: it has {} where an integer from {} to {} belongs",
                       json.is_number() ? json.dump() : json.type_name(),
                       std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
    value = natural ? *natural : *integer;
  }
};

/// Unlike `Json`, it finds a key without a search through all. Never copy or print a whole one:
/// that recurses as deep as the file nests, which parsing does not.
using Input = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t,
                                   double, std::allocator, StrictReader>;

/// Reads a key that may be left out.
template <typename T>
void readOptional(const Input &json, const char *key, T &value) {
  if (json.contains(key))
    json.at(key).get_to(value);
}

ElementType readType(const Input &json) {
  auto name = json.get<std::string>();
  if (auto type = parseTypeName(name))
    return *type;
  throw InputError("{} is not an element type", quote(name));
}

/// Finds the enumerator, below `count`, that `nameOf` calls by the name in `json`.
template <typename Enum>
Enum readEnum(const Input &json, size_t count, std::string_view (*nameOf)(Enum)) {
  auto name = json.get<std::string>();
  for (size_t index = 0; index < count; ++index)
    if (nameOf(static_cast<Enum>(index)) == name)
      return static_cast<Enum>(index);
  throw InputError("the name {} is unknown", quote(name));
}

std::optional<OptionValue> readOption(const Input &json) {
  if (json.is_boolean())
    return json.get<bool>();
  if (json.is_number_integer())
    return json.get<int64_t>();
  if (json.is_string())
    return json.get<std::string>();
  if (json.is_array() && std::all_of(json.begin(), json.end(), std::mem_fn(&Input::is_string)))
    return json.get<std::vector<std::string>>();
  return std::nullopt;
}

} // namespace

// The JSON library finds these by their names, in the namespace of the type.

static void to_json(Json &json, const TensorInfo &tensor) {
  json = {{"name", tensor.name}, {"type", typeName(tensor.type)}, {"shape", tensor.shape}};
}

static void from_json(const Input &json, TensorInfo &tensor) {
  json.at("name").get_to(tensor.name);
  tensor.type = readType(json.at("type"));
  json.at("shape").get_to(tensor.shape);
}

static void to_json(Json &json, const Fill &fill) {
  json = {{"offset", fill.offsetBytes}, {"bytes", fill.bytes}, {"pattern", fill.pattern}};
}

static void from_json(const Input &json, Fill &fill) {
  json.at("offset").get_to(fill.offsetBytes);
  json.at("bytes").get_to(fill.bytes);
  json.at("pattern").get_to(fill.pattern);
}

static void to_json(Json &json, const Buffer &buffer) {
  json = {{"bytes", buffer.bytes}, {"fills", buffer.fills}};
  if (!buffer.file.empty())
    json["file"] = buffer.file;
  if (!buffer.pieces.empty())
    json["pieces"] = buffer.pieces;
}

static void from_json(const Input &json, Buffer &buffer) {
  json.at("bytes").get_to(buffer.bytes);
  readOptional(json, "file", buffer.file);
  readOptional(json, "fills", buffer.fills);
  readOptional(json, "pieces", buffer.pieces);
}

static void to_json(Json &json, const Binding &binding) {
  json = binding.tensor;
  json["buffer"] = bufferName(binding.buffer);
  json["offset"] = binding.offsetBytes;
  json["storage"] = typeName(binding.storage);
  json["strides"] = binding.strides;
  if (binding.refusesNan)
    json["refuses_nan"] = true;
  if (!binding.indexLimits.empty())
    json["index_limits"] = binding.indexLimits;
}

static void from_json(const Input &json, Binding &binding) {
  json.get_to(binding.tensor);
  binding.buffer = readEnum(json.at("buffer"), kBufferCount, bufferName);
  json.at("offset").get_to(binding.offsetBytes);
  binding.storage = readType(json.at("storage"));
  json.at("strides").get_to(binding.strides);
  readOptional(json, "refuses_nan", binding.refusesNan);
  readOptional(json, "index_limits", binding.indexLimits);
}

static void to_json(Json &json, const Layer &layer) {
  json = {{"name", layer.name},
          {"nodes", layer.nodes},
          {"first_operation", layer.firstOperation},
          {"operation_count", layer.operationCount},
          {"estimate_us", layer.estimateUs}};
  if (layer.slowEstimateUs != 0)
    json["slow_estimate_us"] = layer.slowEstimateUs;
}

static void from_json(const Input &json, Layer &layer) {
  json.at("name").get_to(layer.name);
  json.at("nodes").get_to(layer.nodes);
  json.at("first_operation").get_to(layer.firstOperation);
  json.at("operation_count").get_to(layer.operationCount);
  readOptional(json, "estimate_us", layer.estimateUs);
  readOptional(json, "slow_estimate_us", layer.slowEstimateUs);
}

static void to_json(Json &json, const Stream &stream) {
  json = {{"file", stream.file}, {"layers", stream.layers}};
}

static void from_json(const Input &json, Stream &stream) {
  json.at("file").get_to(stream.file);
  readOptional(json, "layers", stream.layers);
}

static void to_json(Json &json, const Patch &patch) {
  json = {{"offset", patch.offsetBytes}, {"base", patch.base}, {"scale", patch.scale}};
  if (patch.stream)
    json["stream"] = *patch.stream;
}

static void from_json(const Input &json, Patch &patch) {
  json.at("offset").get_to(patch.offsetBytes);
  json.at("base").get_to(patch.base);
  json.at("scale").get_to(patch.scale);
  if (json.contains("stream"))
    patch.stream = json.at("stream").get<uint32_t>();
}

static void to_json(Json &json, const RunTimeScalar &scalar) {
  json = {{"name", scalar.name},
          {"least", scalar.least},
          {"most", scalar.most},
          {"patches", scalar.patches}};
}

static void from_json(const Input &json, RunTimeScalar &scalar) {
  json.at("name").get_to(scalar.name);
  json.at("least").get_to(scalar.least);
  json.at("most").get_to(scalar.most);
  json.at("patches").get_to(scalar.patches);
}

static void to_json(Json &json, const NpuStep &step) {
  json = {{"device", "npu"},
          {"inputs", step.inputs},
          {"outputs", step.outputs},
          {"streams", step.streams}};
  if (!step.scalars.empty())
    json["scalars"] = step.scalars;
}

static void from_json(const Input &json, NpuStep &step) {
  json.at("inputs").get_to(step.inputs);
  json.at("outputs").get_to(step.outputs);
  json.at("streams").get_to(step.streams);
  readOptional(json, "scalars", step.scalars);
}

static void to_json(Json &json, const CpuStep &step) {
  json = {
      {"device", "cpu"}, {"inputs", step.inputs}, {"outputs", step.outputs}, {"file", step.file}};
  if (!step.dataFile.empty())
    json["data_file"] = step.dataFile;
  if (step.hasExactProducts)
    json["exact_products"] = true;
}

static void from_json(const Input &json, CpuStep &step) {
  json.at("inputs").get_to(step.inputs);
  json.at("outputs").get_to(step.outputs);
  json.at("file").get_to(step.file);
  readOptional(json, "data_file", step.dataFile);
  readOptional(json, "exact_products", step.hasExactProducts);
}

static void to_json(Json &json, const Step &step) {
  std::visit([&](const auto &kind) { json = kind; }, step);
}

static void from_json(const Input &json, Step &step) {
  auto device = json.at("device").get<std::string>();
  if (device == "npu")
    step = json.get<NpuStep>();
  else if (device == "cpu")
    step = json.get<CpuStep>();
  else
    throw InputError("a step runs on the unknown device {}", quote(device));
}

static void to_json(Json &json, const Constant &constant) {
  json = constant.tensor;
  json["file"] = constant.file;
}

static void from_json(const Input &json, Constant &constant) {
  json.get_to(constant.tensor);
  json.at("file").get_to(constant.file);
}

static void to_json(Json &json, const Variant &variant) {
  json = {{"dims", variant.dims},       {"inputs", variant.inputs},
          {"outputs", variant.outputs}, {"constants", variant.constants},
          {"aliases", variant.aliases}, {"state", variant.state},
          {"steps", variant.steps}};
}

static void from_json(const Input &json, Variant &variant) {
  json.at("inputs").get_to(variant.inputs);
  json.at("outputs").get_to(variant.outputs);
  json.at("steps").get_to(variant.steps);
  readOptional(json, "dims", variant.dims);
  readOptional(json, "constants", variant.constants);
  readOptional(json, "aliases", variant.aliases);
  readOptional(json, "state", variant.state);
}

static void to_json(Json &json, const Placement &node) {
  json = {{"name", node.name}, {"op", node.op}, {"device", deviceName(node.device)}};
  if (node.device == NodeDevice::Cpu)
    json["reason"] = node.reason;
  for (auto [key, count] :
       {std::pair("npu_operations", node.npuOperations), {"cpu_operations", node.cpuOperations}})
    if (count != 0)
      json[key] = count;
  for (auto [key, flag] : {std::pair("heavy", node.isHeavyOnCpu), {"uncounted", node.isUncounted}})
    if (flag)
      json[key] = true;
}

static void from_json(const Input &json, Placement &node) {
  json.at("name").get_to(node.name);
  json.at("op").get_to(node.op);
  node.device = readEnum(json.at("device"), size_t(NodeDevice::Folded) + 1, deviceName);
  readOptional(json, "reason", node.reason);
  readOptional(json, "npu_operations", node.npuOperations);
  readOptional(json, "cpu_operations", node.cpuOperations);
  readOptional(json, "heavy", node.isHeavyOnCpu);
  readOptional(json, "uncounted", node.isUncounted);
}

static void to_json(Json &json, const Decoding &decoding) {
  json = {{"context", decoding.context},
          {"encoder", decoding.hasEncoder},
          {"end_tokens", decoding.endTokens}};
  if (decoding.startToken)
    json["start_token"] = *decoding.startToken;
}

static void from_json(const Input &json, Decoding &decoding) {
  json.at("context").get_to(decoding.context);
  json.at("encoder").get_to(decoding.hasEncoder);
  json.at("end_tokens").get_to(decoding.endTokens);
  if (json.contains("start_token"))
    decoding.startToken = json.at("start_token").get<int64_t>();
}

static void to_json(Json &json, const SizeRange &range) {
  json = {{"name", range.name},        {"least", range.least},        {"most", range.most},
          {"inputs", range.inputAxes}, {"outputs", range.outputAxes}, {"splits", range.splits},
          {"padding", range.padding}};
}

static void from_json(const Input &json, SizeRange &range) {
  json.at("name").get_to(range.name);
  json.at("least").get_to(range.least);
  json.at("most").get_to(range.most);
  json.at("inputs").get_to(range.inputAxes);
  json.at("outputs").get_to(range.outputAxes);
  json.at("splits").get_to(range.splits);
  json.at("padding").get_to(range.padding);
}

static void from_json(const Input &json, Manifest &manifest) {
  // First, since nothing else about a newer format is known.
  auto version = json.at("format_version").get<int64_t>();
  if (version > kFormatVersion)
    throw InputError("the bundle has format_version {}, newer than the {} that deploy-compile {} "
                     "reads; upgrade, or compile the model again",
                     version, kFormatVersion, DEPLOY_VERSION);
  if (version < 1)
    throw InputError("format_version {} does not exist", version);

  json.at("compiler_version").get_to(manifest.compilerVersion);
  json.at("target").get_to(manifest.target);
  readOptional(json, "name", manifest.name);
  for (const auto &[name, value] : json.at("options").items())
    if (auto option = readOption(value))
      manifest.options[name] = *option;
  for (size_t index = 0; index < kBufferCount; ++index)
    json.at("buffers").at(bufferName(BufferId(index))).get_to(manifest.buffers[index]);
  json.at("variants").get_to(manifest.variants);
  json.at("placement").get_to(manifest.placement);
  json.at("sha256").get_to(manifest.sha256);
  readOptional(json, "ranges", manifest.ranges);
  readOptional(json, "about", manifest.metadata.fields);
  readOptional(json, "metadata", manifest.metadata.custom);
  if (json.contains("decoding"))
    manifest.decoding = json.at("decoding").get<Decoding>();
}

static int formatVersionOf(const Manifest &manifest) {
  for (const Variant &variant : manifest.variants)
    for (const Step &step : variant.steps)
      if (const auto *npu = std::get_if<NpuStep>(&step); npu && !npu->scalars.empty())
        return 2;
  return 1;
}

std::string toJson(const Manifest &manifest) {
  Json options = Json::object();
  for (const auto &[name, option] : manifest.options)
    std::visit([&](const auto &value) { options[name] = value; }, option);
  Json buffers;
  for (size_t index = 0; index < kBufferCount; ++index)
    buffers[bufferName(BufferId(index))] = manifest.buffers[index];

  Json json = {{"format_version", formatVersionOf(manifest)},
               {"compiler_version", manifest.compilerVersion},
               {"target", manifest.target},
               {"name", manifest.name},
               {"options", options},
               {"inputs", manifest.variants.at(0).inputs},
               {"outputs", manifest.variants.at(0).outputs},
               {"placement", manifest.placement},
               {"buffers", buffers},
               {"variants", manifest.variants},
               {"sha256", manifest.sha256}};
  if (!manifest.ranges.empty())
    json["ranges"] = manifest.ranges;
  if (!manifest.metadata.fields.empty())
    json["about"] = manifest.metadata.fields;
  if (!manifest.metadata.custom.empty())
    json["metadata"] = manifest.metadata.custom;
  if (manifest.decoding)
    json["decoding"] = *manifest.decoding;
  // ONNX does not enforce that names are UTF-8.
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Manifest parseDraft(std::string_view json) try {
  return Input::parse(json).get<Manifest>();
} catch (const Json::exception &error) {
  throw InputError("the manifest is damaged: {}", printable(error.what()));
}

Manifest parseManifest(std::string_view json) {
  Manifest manifest = parseDraft(json);
  validate(manifest);
  return manifest;
}

} // namespace deploy::bundle
