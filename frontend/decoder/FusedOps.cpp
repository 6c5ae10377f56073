// Rewrites the ops in which ONNX Runtime's exporter writes attention and rotary embeddings.

#include "frontend/Limits.h"
#include "frontend/decoder/Rewrites.h"

using onnx::NodeProto;

namespace deploy::frontend {
namespace {

enum GroupQueryInput : uint8_t {
  kPastKeys = 3,
  kPastValues,
  kCosines = 7,
  kSines,
  kPositionIds,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm
};

int64_t lastSizeOf(const onnx::ValueInfoProto &value) {
  const auto &sizes = value.type().tensor_type().shape().dim();
  return sizes.empty() ? 0 : sizes.rbegin()->dim_value();
}

/// A file may give the cache's last size a name, and state only that of the queries.
int64_t headSizeOf(Step &step, const NodeProto &node, const CachedAttention &attention) {
  int64_t size = lastSizeOf(*step.findPast(attention.pastKeys));
  for (const onnx::ValueInfoProto &value : step.graph().value_info())
    if (size <= 0 && value.name() == node.input(0))
      size = lastSizeOf(value) /
             (attention.heads + (inputOf(node, 1).empty() ? 2 * attention.sharedHeads : 0));
  if (size <= 0 || size > kMaxTensorElements)
    refuseDecoder(std::format("the model does not state the size of a head of {}", describe(node)));
  return size;
}

void checkFeatures(const NodeProto &node) {
  for (auto [index, what] : {std::pair(kBias, "a bias"),
                             {kSinks, "sinks"},
                             {kKeyScale, "a quantised cache"},
                             {kValueScale, "a quantised cache"}})
    if (!inputOf(node, index).empty())
      refuseDecoder(
          std::format("{} has {}, which the NPU's attention lacks", describe(node), what));
  if (integerOf(node, "smooth_softmax") > 0 || integerOf(node, "causal", 1) == 0)
    refuseDecoder(std::format("{} has a smooth softmax, or is not causal", describe(node)));
}

Nodes rewriteGroupQuery(Step &step, const NodeProto &node) {
  checkFeatures(node);
  CachedAttention attention{.name = node.name(),
                            .result = node.output(0),
                            .inputs = {inputOf(node, 0), inputOf(node, 1), inputOf(node, 2)},
                            .pastKeys = node.input(kPastKeys),
                            .pastValues = node.input(kPastValues),
                            .heads = integerOf(node, "num_heads"),
                            .sharedHeads = integerOf(node, "kv_num_heads"),
                            .cap = std::max(0.0F, realOf(node, "softcap")),
                            .epsilon = realOf(node, "qk_norm_epsilon", 1e-6F),
                            .window = std::max<int64_t>(0, integerOf(node, "local_window_size")),
                            .isInterleaved = integerOf(node, "rotary_interleaved") != 0};
  if (attention.sharedHeads < 1 || attention.heads < attention.sharedHeads ||
      attention.heads > kMaxTensorElements)
    throw InputError("{} is not valid: it has {} heads for {} of keys", describe(node),
                     attention.heads, attention.sharedHeads);
  attention.depth = attention.width = headSizeOf(step, node, attention);
  if (float scale = realOf(node, "scale"); scale != 0)
    attention.scale = scale;
  attention.inputs[kAttendQueryNorm] = inputOf(node, kQueryNorm);
  attention.inputs[kAttendKeyNorm] = inputOf(node, kKeyNorm);

  Nodes nodes;
  if (integerOf(node, "do_rotary") != 0) {
    std::string positions = Step::kPositions;
    if (!inputOf(node, kPositionIds).empty())
      nodes.push_back(makeNode(
          "Reshape", {node.input(kPositionIds), step.addConstant(Tensor::fromIntegers({1}, -1))},
          positions = node.output(0) + "#positions"));
    attention.inputs[kAttendTurns] =
        step.addTurns(node, inputOf(node, kCosines), inputOf(node, kSines), positions, nodes);
  }
  step.addAttention(std::move(attention), nodes);
  return nodes;
}

/// The standard's op has its positions last, and ONNX Runtime's has them first.
Nodes rewriteRotary(Step &step, const NodeProto &node) {
  int cosines = node.domain().empty() ? 1 : 2;
  Nodes nodes;
  std::string turns = step.addTurns(node, node.input(cosines), node.input(cosines + 1),
                                    node.input(node.domain().empty() ? 3 : 1), nodes);
  NodeProto &rotation =
      nodes.emplace_back(makeNode("Rotate", {node.input(0), turns}, node.output(0)));
  rotation.set_domain(kDecodingDomain);
  setInteger(rotation, "heads", integerOf(node, "num_heads"));
  setInteger(rotation, "interleaved", integerOf(node, "interleaved"));
  return nodes;
}

} // namespace

void rewriteFusedOps(Step &step) {
  step.replaceNodes([&](const NodeProto &node) -> std::optional<Nodes> {
    bool isRuntimes = node.domain() == "com.microsoft";
    if (node.output().empty())
      return std::nullopt;
    if (isRuntimes && node.op_type() == "GroupQueryAttention" &&
        step.findPast(inputOf(node, kPastKeys)) && step.findPast(inputOf(node, kPastValues)))
      return rewriteGroupQuery(step, node);
    if ((isRuntimes || node.domain().empty()) && node.op_type() == "RotaryEmbedding" &&
        !inputOf(node, 3).empty())
      return rewriteRotary(step, node);
    return std::nullopt;
  });
}

} // namespace deploy::frontend
