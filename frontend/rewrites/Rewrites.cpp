// Puts the table of rewrites together.

#include "frontend/rewrites/Rewrites.h"

#include "frontend/rewrites/Writer.h"

#include <ranges>

namespace deploy::frontend {

static const RewriteTable &table() {
  static const RewriteTable all = [] {
    RewriteTable joined;
    for (auto *part : {attentionRewrites, fusedRewrites, quantizedRewrites, sequenceRewrites})
      joined.merge(part());
    return joined;
  }();
  return all;
}

static std::string keyOf(const onnx::NodeProto &node) {
  return node.domain().empty() ? node.op_type() : node.domain() + "." + node.op_type();
}

bool hasRewrite(const onnx::NodeProto &node) { return table().contains(keyOf(node)); }

std::optional<Expansion> rewrite(const Node &node) {
  constexpr int64_t kOldestRewritten = 10;
  if (!hasRewrite(node.proto))
    return std::nullopt;
  Writer writer(node);
  if (!node.opsets.contains("") || node.opsets.at("") < kOldestRewritten)
    writer.refuse(std::format("an opset before {}", kOldestRewritten));
  table().at(keyOf(node.proto))(writer);

  Expansion expansion = std::move(writer).finish();
  for (auto [index, name] : llvm::enumerate(node.proto.output()))
    if (!name.empty() &&
        llvm::none_of(expansion.nodes, [&](const auto &part) { return part.output(0) == name; }))
      throw Unsupported(std::format("the NPU does not compute output {} of {}", index, node.op()));
  return expansion;
}

std::vector<std::string> rewrittenOps() {
  auto ops = std::views::keys(table());
  return {ops.begin(), ops.end()};
}

} // namespace deploy::frontend
