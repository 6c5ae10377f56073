// Turns what a decoder computes from its tokens' positions into look-ups in tables.
//
// With the positions known, such a value folds. It shows itself by folding to other numbers
// elsewhere in the context, and a step that takes the whole context gives its table.

#include "frontend/decoder/Rewrites.h"

namespace deploy::frontend {

static bool areEqual(const Tensor &lhs, const Tensor &rhs) {
  return lhs.shape == rhs.shape && (lhs.bytes.data() == rhs.bytes.data() || lhs.bytes == rhs.bytes);
}

/// The constants that the nodes which are left to run read, and that differ between two probes.
static std::vector<std::string> findChanging(const Probe &early, const Probe &late) {
  std::set<std::string> names;
  llvm::DenseSet<const GraphValue *> live(llvm::from_range, early.graph().outputs);
  for (const Node *node : llvm::reverse(early.graph().nodes)) {
    if (llvm::none_of(node->outputs,
                      [&](const GraphValue *output) { return output && live.contains(output); }))
      continue;
    live.insert_range(node->inputs);
    for (const GraphValue *input : node->inputs) {
      const Tensor *first = input ? early.constant(input->name) : nullptr;
      if (!first)
        continue;
      const Tensor *second = late.constant(input->name);
      if (!second)
        throw InputError("--context is {}, but the model has fewer positions: {} cannot be "
                         "computed for the last",
                         late.past + late.tokens, quote(input->name));
      if (!areEqual(*first, *second))
        names.insert(input->name);
    }
  }
  return {names.begin(), names.end()};
}

/// The axis along which a table has its positions, if it holds what a probe found.
static std::optional<int64_t> axisOf(const Tensor &table, const Tensor &part, const Probe &probe) {
  constexpr double kTolerance = 1e-3;
  auto [mine, other] = std::ranges::mismatch(table.shape, part.shape);
  if (table.shape.size() != part.shape.size() || mine == table.shape.end() ||
      *other != probe.tokens || *mine < probe.past + probe.tokens ||
      !std::equal(mine + 1, table.shape.end(), other + 1))
    return std::nullopt;
  int64_t inner = Tensor{.shape = {mine + 1, table.shape.end()}}.size(), run = probe.tokens * inner;
  for (int64_t index : llvm::seq(part.size())) {
    double wanted = part.number(index);
    double found = table.number((index / run * *mine + probe.past) * inner + index % run);
    if (std::abs(found - wanted) > kTolerance * std::max(1.0, std::abs(wanted)))
      return std::nullopt;
  }
  return mine - table.shape.begin();
}

void tabulatePositions(Step &step) {
  if (!step.readsLengths())
    return;
  const Probe early = step.probe(1, 1), late = step.probe(step.context - 1, 1);
  std::vector<std::string> names = findChanging(early, late);
  if (names.empty())
    return;
  const Probe whole = step.probe(0, step.context, names);
  std::map<std::string, onnx::NodeProto> lookUps;
  for (const std::string &name : names) {
    const Tensor *table = whole.constant(name);
    std::optional<int64_t> axis =
        table ? axisOf(*table, *early.constant(name), early) : std::nullopt;
    if (!axis || axis != axisOf(*table, *late.constant(name), late))
      refuseDecoder(std::format(
          "{} changes as the cache grows, and not with a token's position alone", quote(name)));
    onnx::NodeProto &lookUp = lookUps[name] =
        makeNode("Gather", {step.addConstant(*table), Step::kPositions}, name + "#by position");
    setInteger(lookUp, "axis", *axis);
    lookUp.set_name(name);
  }
  std::set<std::string> added;
  step.replaceNodes([&](onnx::NodeProto node) -> std::optional<Nodes> {
    Nodes nodes;
    for (std::string &input : *node.mutable_input()) {
      auto lookUp = lookUps.find(input);
      // What folds may still give a shape.
      if (lookUp == lookUps.end() || (!node.output().empty() && early.constant(node.output(0))))
        continue;
      if (added.insert(input).second)
        nodes.push_back(lookUp->second);
      input = lookUp->second.output(0);
    }
    nodes.push_back(std::move(node));
    return nodes;
  });
}

} // namespace deploy::frontend
