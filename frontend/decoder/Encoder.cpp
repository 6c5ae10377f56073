// Joins an encoder to the part of its decoder that is computed once from its result.

#include "frontend/decoder/Encoder.h"

#include "bundle/Manifest.h"
#include "frontend/Analysis.h"
#include "frontend/decoder/Exports.h"
#include "frontend/decoder/Step.h"

namespace deploy::frontend {

// Optimum's names.
constexpr llvm::StringLiteral kHiddenStates = "encoder_hidden_states", kPast = "past_key_values.",
                              kPresent = "present.";
/// Keeps the first decoder's names apart from the encoder's.
constexpr const char *kPrefix = "decoder/";

static bool isCrossCache(llvm::StringRef name) {
  return name.starts_with(kPast) && name.contains(".encoder.");
}

bool needsEncoder(const Model &decoder) {
  return llvm::any_of(decoder.proto.graph().input(), [](const onnx::ValueInfoProto &input) {
    return isCrossCache(input.name()) || input.name() == kHiddenStates;
  });
}

static Model loadPart(const std::filesystem::path &decoder, std::string_view part) {
  std::optional<std::filesystem::path> path = pathOfPart(decoder, part);
  if (!path || !exists(*path))
    refuseDecoder(
        std::format("this decoder reads an encoder's result, and needs {} beside it, as "
                    "Optimum names them",
                    path ? quote(path->filename().string()) : std::format("{}.onnx", part)));
  try {
    return loadModel(*path);
  } catch (const InputError &error) {
    throw InputError("{}: {}", printable(path->filename().string()), error.what());
  }
}

/// One sequence, which by default may be as long as the context.
static InputShapes shapesOf(const Model &encoder, const DecoderOptions &options) {
  ImportOptions given{.dims = options.dims};
  for (const onnx::ValueInfoProto &input : encoder.proto.graph().input())
    for (auto [axis, size] : llvm::enumerate(input.type().tensor_type().shape().dim()))
      if (!size.dim_param().empty() &&
          (axis == 0 || !isFloat(input.type().tensor_type().elem_type())))
        given.dims.try_emplace(size.dim_param(), std::vector{axis == 0 ? 1 : options.context});
  std::vector<InputShapes> shapes = resolveInputShapes(encoder, given);
  if (shapes.size() != 1)
    throw InputError("with --context, --dim takes one value for each of the encoder's sizes");
  return shapes.front();
}

static Shape shapeOf(const GraphValue &value) {
  if (!value.shape())
    refuseDecoder(std::format("the shape of {} is known only at run time", quote(value.name)));
  return *value.shape();
}

/// The first decoder's own inputs give it nothing but shapes, on the way to its keys and values.
static void appendDecoder(Model &encoder, Model first, InputShapes &shapes, const Shape &mask) {
  onnx::GraphProto &graph = *encoder.proto.mutable_graph();
  std::string hidden = graph.output(0).name();
  auto rename = [&](const std::string &name) {
    return name == kHiddenStates ? hidden : kPrefix + name;
  };
  for (onnx::ValueInfoProto input : first.proto.graph().input()) {
    if (input.name() == kHiddenStates)
      continue;
    Shape &shape = shapes.byInput[rename(input.name())];
    for (const auto &size : input.type().tensor_type().shape().dim())
      shape.push_back(std::max<int64_t>(1, size.dim_value()));
    if (input.name() == bundle::kEncoderMaskInput)
      shape = mask;
    input.set_name(rename(input.name()));
    *graph.add_input() = input;
  }
  for (auto &[name, tensor] : first.initializers)
    encoder.initializers[rename(name)] = std::move(tensor);
  for (onnx::NodeProto &node : *first.proto.mutable_graph()->mutable_node()) {
    renameValues(node, rename);
    *graph.add_node() = std::move(node);
  }
  encoder.opsets.merge(first.opsets);
}

std::map<std::string, Shape> addEncoder(Decoder &decoder, const Model &withPast,
                                        std::optional<Model> first, const DecoderOptions &options,
                                        mlir::MLIRContext &context) {
  Model &encoder = decoder.encoder.emplace(loadPart(options.path, "encoder_model"));
  InputShapes &shapes = decoder.encoding.shapes = shapesOf(encoder, options);
  Shape hidden = shapeOf(*analyse(encoder, shapes, {}, context).outputs.front());
  if (hidden.size() != 3 || hidden[0] != 1)
    refuseDecoder(
        std::format("the encoder's result has the shape {}", bundle::formatShape(hidden)));
  std::map<std::string, Shape> encoded = {{kHiddenStates.str(), hidden},
                                          {bundle::kEncoderMaskInput, {1, hidden[1]}}};
  appendDecoder(encoder, first ? std::move(*first) : loadPart(options.path, "decoder_model"),
                shapes, encoded[bundle::kEncoderMaskInput]);

  onnx::GraphProto &graph = *encoder.proto.mutable_graph();
  graph.clear_output();
  for (const onnx::ValueInfoProto &input : withPast.proto.graph().input()) {
    if (!isCrossCache(input.name()))
      continue;
    std::string present = kPrefix + kPresent.str() + input.name().substr(kPast.size());
    (*graph.add_node() = makeNode("Identity", {present}, input.name())).set_name(input.name());
    graph.add_output()->set_name(decoder.state[input.name()] = input.name());
  }
  if (graph.output().empty())
    refuseDecoder(
        "this decoder has no past; name decoder_model_merged.onnx or decoder_with_past_model.onnx");
  prune(graph);
  Graph analysed = analyse(encoder, shapes, {}, context);
  for (const GraphValue *output : analysed.outputs)
    encoded[output->name] = shapeOf(*output);
  return encoded;
}

} // namespace deploy::frontend
