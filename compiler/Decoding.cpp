// What a decoder's bundle holds beside its steps.

#include "compiler/Decoding.h"

#include "support/File.h"
#include "support/Text.h"

#include <nlohmann/json.hpp>

namespace fs = std::filesystem;
using nlohmann::json;

namespace deploy {

/// Of those that state tokens, the first counts.
constexpr std::array kSettings = {"generation_config.json", "genai_config.json", "config.json"};
constexpr std::array kTextFiles = {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja",
                                   "preprocessor_config.json"};

void checkDecoderOptions(const CompileOptions &options) {
  for (auto [isGiven, flag] : {std::pair(!options.shapes.empty(), "--shape"),
                               {!options.freeze.empty(), "--freeze"},
                               {!options.pins.empty(), "--pin"},
                               {!options.ranges.empty(), "a range of sizes"},
                               {!options.state.empty(), "--state"}})
    if (isGiven)
      throw InputError("--context fixes a decoder's shapes and its state, so it excludes {}", flag);
}

/// Hugging Face keeps the ONNX files in a folder of their own, below the rest.
static void addFilesBeside(const fs::path &model, bundle::Files &files) {
  fs::path folder = fs::absolute(model).parent_path();
  for (const char *name : llvm::concat<const char *const>(kSettings, kTextFiles)) {
    fs::path file = folder / name;
    if (!fs::is_regular_file(file) && folder.filename() == "onnx")
      file = folder.parent_path() / name;
    if (fs::is_regular_file(file))
      files[std::format("{}/{}", bundle::kTextFolder, name)] = readFile(file);
  }
}

/// A setting may be one token, or a list of them.
static std::vector<int64_t> findTokens(const bundle::Files &files, const char *key) {
  for (const char *name : kSettings) {
    auto file = files.find(std::format("{}/{}", bundle::kTextFolder, name));
    if (file == files.end())
      continue;
    try {
      json all = json::parse(file->second);
      const json &settings = all.contains("model") && all["model"].is_object() ? all["model"] : all;
      if (auto value = settings.find(key); value != settings.end() && !value->is_null())
        return value->is_array() ? value->get<std::vector<int64_t>>()
                                 : std::vector{value->get<int64_t>()};
    } catch (const json::exception &error) {
      throw InputError("{} beside the model is damaged: {}", name, printable(error.what()));
    }
  }
  return {};
}

void describeDecoder(Draft &draft, const frontend::Decoder &decoder, int64_t context,
                     const fs::path &model) {
  using namespace bundle;
  for (const Variant &step :
       llvm::ArrayRef(draft.manifest.variants).take_front(decoder.pieces.size()))
    for (const TensorInfo &input : step.inputs)
      if (!decoder.state.contains(input.name) &&
          !llvm::is_contained({kTokensInput, kPastLengthInput, kEncoderMaskInput}, input.name))
        throw InputError("--context cannot be used, since something reads the input {} that is no "
                         "attention over a cache",
                         quote(input.name));
  const Variant &first = draft.manifest.variants.front();
  if (const TensorInfo &logits = first.outputs.front();
      !isFloat(logits.type) || logits.shape.empty() ||
      int64_t(elementCount(logits.shape)) != logits.shape.back())
    throw InputError(
        "--context cannot be used, since the output {} is {} {} for one token, and so no logits",
        quote(logits.name), typeName(logits.type), formatShape(logits.shape));

  addFilesBeside(model, draft.files);
  Decoding &decoding = draft.manifest.decoding.emplace(context, decoder.encoder.has_value(),
                                                       findTokens(draft.files, "eos_token_id"));
  if (std::vector<int64_t> start = findTokens(draft.files, "decoder_start_token_id");
      decoding.hasEncoder && !start.empty())
    decoding.startToken = start.front();
  draft.manifest.options["context"] = context;
  draft.state = decoder.state;
}

} // namespace deploy
