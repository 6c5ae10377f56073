// A decoder while it is being rewritten: what its inputs mean, and the nodes that are added to it.

#include "frontend/decoder/Step.h"

#include "bundle/Manifest.h"
#include "frontend/Analysis.h"
#include "frontend/Limits.h"
#include "midend/nn/NnOps.h"
#include "xdna/array/Limits.h"

using onnx::TensorProto;

namespace deploy::frontend {

using bundle::kPastLengthInput;
using bundle::kTokensInput;

// The exporters' names.
constexpr std::string_view kMask = "attention_mask", kPositionIds = "position_ids",
                           kCachePosition = "cache_position";
// Inputs that are constants for each number of tokens.
constexpr const char *kTokenNumbers = "#token numbers", *kReach = "#reach",
                     *kDistances = "#distances";
constexpr const char *kRow = "#row", *kPosition = "#position", *kChunks = "#chunks";

/// A longer step would leave too little of the memory tiles for its activations.
constexpr std::array<int64_t, 3> kPieces = {1, 32, 256};
/// One DMA task passes them all, and a shorter chunk would spend too long on its start.
constexpr int64_t kMostChunks = xdna::kMaxTaskRuns, kLeastChunk = 128;

void refuseDecoder(const std::string &why) {
  throw InputError("--context cannot be used, since {}", why);
}

Probe::Probe(Graph graph, int64_t past, int64_t tokens)
    : past(past), tokens(tokens), analysed(std::move(graph)) {
  for (const GraphValue &value : analysed.valueStorage)
    if (value.shape())
      values[value.name] = &value;
}

const Tensor *Probe::constant(const std::string &name) const {
  const GraphValue *value = values.lookup(name);
  return value && value->constant && value->constant->isNumeric() ? &*value->constant : nullptr;
}

Shape Probe::shape(const std::string &name) const {
  const GraphValue *value = values.lookup(name);
  return value ? *value->shape() : Shape();
}

//===----------------------------------------------------------------------===//
// Inputs
//===----------------------------------------------------------------------===//

static const auto &sizesOf(const onnx::ValueInfoProto &value) {
  return value.type().tensor_type().shape().dim();
}

static void declare(onnx::ValueInfoProto &value, const std::string &name, DataType type) {
  value.set_name(name);
  value.mutable_type()->mutable_tensor_type()->set_elem_type(type);
}

/// Counts up from `first` by `step`, in the type of an input.
static Tensor counting(DataType type, Shape shape, int64_t first, int64_t step) {
  int width = bitWidth(type).value_or(0) / CHAR_BIT;
  std::string bytes;
  for (int64_t index : llvm::seq(Tensor{.shape = shape}.size()))
    for (int byte : llvm::seq(width))
      bytes += char((first + index * step) >> CHAR_BIT * byte);
  return Tensor::fromBytes(type, std::move(shape), std::move(bytes));
}

Step::Step(Model decoder, int64_t context, std::map<std::string, Shape> encoded,
           mlir::MLIRContext &mlir)
    : model(std::move(decoder)), context(context), mostTokens(encoded.empty() ? context / 2 : 1),
      mlir(mlir), chunk(std::max(kLeastChunk, int64_t(std::bit_ceil(uint64_t(
                                                  llvm::divideCeilSigned(context, kMostChunks)))))),
      capacity(std::max((nn::kFewestChunks + 1) * chunk,
                        llvm::divideCeilSigned(context, chunk) * chunk)),
      fixedShapes(std::move(encoded)) {
  auto output = std::ranges::find(graph().output(), "logits", &onnx::ValueInfoProto::name);
  logits = (output == graph().output().end() ? graph().output(0) : *output).name();
  graph().clear_output();
  graph().add_output()->set_name(logits);
  classifyInputs();
  addLengths();
  model.opsets[kDecodingDomain] = 1;
}

const onnx::ValueInfoProto *Step::findPast(const std::string &name) const {
  const auto &inputs = model.proto.graph().input();
  auto input = std::ranges::find(inputs, name, &onnx::ValueInfoProto::name);
  return input != inputs.end() && mayBeCache(*input) && !fixedShapes.contains(name) ? &*input
                                                                                    : nullptr;
}

void Step::classifyInputs() {
  bool hasTokens = false;
  for (const onnx::ValueInfoProto &input : graph().input()) {
    const std::string &name = input.name();
    DataType type = input.type().tensor_type().elem_type();
    bool isInteger =
        type == TensorProto::INT64 || type == TensorProto::INT32 || type == TensorProto::BOOL;
    if (name == kTokensInput && isInteger) {
      hasTokens = true;
      if (sizesOf(input).size() == 2 && sizesOf(input)[1].dim_value() > 0)
        mostTokens = 1;
    } else if (!findPast(name) && !fixedShapes.contains(name) &&
               !(isInteger && (name == kMask || name == kPositionIds || name == kCachePosition))) {
      refuseDecoder(std::format("the model has the input {}. Beside its cache, a decoder takes "
                                "integers called {}, {}, {} "
                                "and {}",
                                quote(name), kTokensInput, kMask, kPositionIds, kCachePosition));
    }
  }
  if (!hasTokens)
    refuseDecoder(std::format("the model has no input called {}", kTokensInput));
}

/// These are integers, so they stay on the CPU.
void Step::addLengths() {
  for (const char *name : {kPastLengthInput, kTokenNumbers, kReach, kDistances})
    declare(*graph().add_input(), name, TensorProto::INT64);
  Nodes nodes = {
      makeNode("Add", {kTokenNumbers, kPastLengthInput}, kPositions),
      makeNode("Add", {kReach, kPastLengthInput}, "#end"),
      makeNode("Div", {"#end", addConstant(Tensor::fromIntegers({}, chunk))}, "#quotient"),
      makeNode("Max", {"#quotient", addConstant(Tensor::fromIntegers({}, nn::kFewestChunks))},
               "#used")};
  for (auto [from, to, type] : {std::tuple(kPastLengthInput, kRow, TensorProto::INT32),
                                {kPastLengthInput, kPosition, TensorProto::FLOAT},
                                {"#used", kChunks, TensorProto::INT32}})
    setInteger(nodes.emplace_back(makeNode("Cast", {from}, to)), "to", type);
  auto &all = *graph().mutable_node();
  for (onnx::NodeProto &node : nodes)
    (*all.Add() = node).set_name(node.output(0).substr(1));
  std::rotate(all.pointer_begin(), all.pointer_end() - std::ssize(nodes), all.pointer_end());
}

Instance Step::instanceFor(int64_t past, int64_t tokens) const {
  Instance instance{{{{"tokens", tokens}}, fixedShapes}};
  instance.shapes.byInput[kTokensInput] = {1, tokens};
  instance.shapes.byInput[kPastLengthInput] = {};
  for (const onnx::ValueInfoProto &input : model.proto.graph().input()) {
    const std::string &name = input.name();
    DataType type = input.type().tensor_type().elem_type();
    if (name == kMask)
      instance.frozen[name] = counting(type, {1, past + tokens}, 1, 0);
    else if (name == kPositionIds || name == kCachePosition || name == kTokenNumbers)
      instance.frozen[name] =
          counting(type, name == kPositionIds ? Shape{1, tokens} : Shape{tokens},
                   name == kTokenNumbers ? 0 : past, 1);
    else if (name == kReach)
      instance.frozen[name] = Tensor::fromIntegers({}, tokens + chunk - 1);
    else if (findPast(name))
      instance.shapes.byInput[name] = {1, std::max<int64_t>(1, sizesOf(input)[1].dim_value()), past,
                                       std::max<int64_t>(1, sizesOf(input)[3].dim_value())};
  }
  // A bias is a table over the distances from -capacity on.
  std::vector<int64_t> distances;
  int64_t rows = shared.contains(kDistances) ? tokens : 0;
  for (int64_t token : llvm::seq(rows))
    for (int64_t key : llvm::seq(capacity))
      distances.push_back(capacity + token - key);
  instance.frozen[kDistances] = Tensor::fromIntegers({rows, capacity}, distances);
  return instance;
}

Probe Step::probe(int64_t past, int64_t tokens, llvm::ArrayRef<std::string> outputs) const {
  Instance instance = instanceFor(past, tokens);
  Model part = model;
  if (!outputs.empty())
    part.proto.mutable_graph()->clear_output();
  for (const std::string &name : outputs)
    part.proto.mutable_graph()->add_output()->set_name(name);
  prune(*part.proto.mutable_graph());
  try {
    return {analyse(part, instance.shapes, instance.frozen, mlir), past, tokens};
  } catch (const InputError &error) {
    refuseDecoder(
        std::format("the model does not take {} tokens after {}: {}", tokens, past, error.what()));
  }
}

bool Step::readsLengths() {
  onnx::GraphProto copy = graph();
  return llvm::any_of(prune(copy), [&](const std::string &name) {
    return findPast(name) || name == kMask || name == kPositionIds || name == kCachePosition;
  });
}

//===----------------------------------------------------------------------===//
// New nodes
//===----------------------------------------------------------------------===//

void Step::replaceNodes(llvm::function_ref<std::optional<Nodes>(const onnx::NodeProto &)> rewrite) {
  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
  for (const onnx::NodeProto &node : graph().node()) {
    for (onnx::NodeProto &added : rewrite(node).value_or(Nodes{node})) {
      if (added.name().empty())
        added.set_name(node.name());
      nodes.Add(std::move(added));
    }
  }
  graph().mutable_node()->Swap(&nodes);
}

std::string Step::addConstant(Tensor tensor) {
  std::string name = std::format("#constant {}", model.initializers.size());
  model.initializers[name] = std::move(tensor);
  return name;
}

std::string Step::addOnce(const std::string &key, onnx::NodeProto node, Nodes &nodes) {
  node.set_output(0, std::format("#lookup {}", shared.size()));
  node.set_name(node.output(0).substr(1));
  return shared[key] = nodes.emplace_back(std::move(node)).output(0);
}

std::string Step::addTurns(const onnx::NodeProto &user, const std::string &cosines,
                           const std::string &sines, const std::string &positions, Nodes &nodes) {
  std::string key = std::format("{}\n{}\n{}", cosines, sines, positions);
  if (shared.contains(key))
    return shared[key];
  auto tableOf = [&](const std::string &name) {
    auto found = model.initializers.find(name);
    if (found == model.initializers.end() || found->second.shape.size() != 2 ||
        !isFloat(found->second.type))
      refuseDecoder(
          std::format("the sines and cosines of {} are no constant tables", describe(user)));
    if (found->second.shape[0] < context)
      throw InputError("--context is {}, but the model has only {} positions", context,
                       found->second.shape[0]);
    return found->second;
  };
  Tensor cosine = tableOf(cosines), sine = tableOf(sines);
  if (cosine.shape != sine.shape || cosine.size() == 0)
    refuseDecoder(std::format("the sines and cosines of {} differ in shape", describe(user)));
  int64_t half = cosine.shape[1];
  std::vector<float> turns;
  for (int64_t row : llvm::seq(context)) {
    for (auto [table, sign] : {std::pair(&cosine, 1), {&sine, 1}, {&sine, -1}, {&cosine, 1}})
      for (int64_t lane : llvm::seq(half))
        turns.push_back(float(sign * table->number(row * half + lane)));
    for (float factor : {1.0F, 0.0F, 0.0F, 1.0F})
      turns.insert(turns.end(), half, factor);
  }
  std::string table = addConstant(Tensor::fromFloats({context, 2, 4, half}, turns));
  return addOnce(key, makeNode("Gather", {table, positions}, ""), nodes);
}

std::string Step::addBias(const CachedAttention &attention, Nodes &nodes) {
  // The host makes a bias for each query and each row of the cache.
  mostTokens = std::min(mostTokens, kPieces[1]);
  if (!shared.contains(kDistances))
    addOnce(kDistances, makeNode("Add", {kDistances, kPastLengthInput}, ""), nodes);
  std::vector<float> table(attention.heads * 2 * capacity);
  for (int64_t head : llvm::seq(attention.heads))
    llvm::copy(llvm::ArrayRef(attention.bias).slice(head * context, context),
               table.begin() + (2 * head + 1) * capacity);
  Tensor tensor = Tensor::fromFloats({attention.heads, 2 * capacity}, table);
  std::string key(tensor.bytes.begin(), tensor.bytes.end());
  if (shared.contains(key))
    return shared[key];
  onnx::NodeProto lookUp = makeNode("Gather", {addConstant(tensor), shared[kDistances]}, "");
  setInteger(lookUp, "axis", 1);
  return addOnce(key, lookUp, nodes);
}

/// See kAttendCache.
static Shape cacheShapeFor(const CachedAttention &attention, int64_t capacity) {
  auto room = [](int64_t lanes) { return int64_t(llvm::alignTo(lanes, nn::kCacheGranule)); };
  int64_t whole = room(attention.depth) + room(attention.width);
  int64_t halved = room(attention.depth) + attention.width / 2;
  if (whole > nn::kLongestCacheRow && halved <= nn::kLongestCacheRow &&
      attention.width % (2 * nn::kCacheGranule) == 0 && attention.bias.empty())
    return {2 * attention.sharedHeads, capacity, halved};
  return {attention.sharedHeads, capacity, whole};
}

void Step::addAttention(CachedAttention attention, Nodes &nodes) {
  for (const std::string &past : {attention.pastKeys, attention.pastValues})
    if (!replacedPasts.insert(past).second)
      refuseDecoder(std::format("two attentions read the cache {}", quote(past)));
  std::string cache = attention.pastKeys + bundle::kCacheSuffix;
  fixedShapes[cache] = cacheShapeFor(attention, capacity);
  checkedElementCount(fixedShapes[cache], std::format("a cache of {} tokens", context));
  declare(*graph().add_input(), cache, TensorProto::FLOAT);
  graph().add_output()->set_name(caches[cache] = cache + " afterwards");

  auto &inputs = attention.inputs;
  std::tie(inputs[kAttendCache], inputs[kAttendRow], inputs[kAttendPosition],
           inputs[kAttendChunks]) = std::tuple(cache, kRow, kPosition, kChunks);
  if (!attention.bias.empty())
    inputs[kAttendBias] = addBias(attention, nodes);
  onnx::NodeProto &node =
      nodes.emplace_back(makeNode("Attend", {inputs.begin(), inputs.end()}, attention.result));
  node.set_domain(kDecodingDomain);
  node.set_name(attention.name);
  node.add_output(caches[cache]);
  for (auto [name, value] : {std::pair("heads", attention.heads),
                             {"shared_heads", attention.sharedHeads},
                             {"chunk", chunk},
                             {"window", attention.window < context ? attention.window : 0},
                             {"interleaved", attention.isInterleaved}})
    setInteger(node, name, value);
  setReal(node, "cap", attention.cap);
  setReal(node, "epsilon", attention.epsilon);
  if (attention.scale)
    setReal(node, "scale", *attention.scale);
}

void Step::requireCache() const {
  if (caches.empty())
    refuseDecoder(
        "the model has no key-value cache. That is two inputs [batch, heads, length, size] which "
        "are "
        "the past of a GroupQueryAttention or an Attention, or which a Concat extends on their way "
        "into the products on either side of a Softmax. Export the model with its past");
}

void Step::finish(Decoder &decoder) && {
  prune(graph());
  for (int64_t tokens : kPieces)
    if (tokens <= mostTokens)
      decoder.pieces.push_back(instanceFor(1, tokens));
  decoder.state.merge(caches);
  decoder.step = std::move(model);
}

} // namespace deploy::frontend
