// Finds the products that wait for a size or a branch which depends on data.

#include "frontend/split/LateSizes.h"

#include "frontend/Effort.h"
#include "frontend/Fold.h"
#include "frontend/Limits.h"
#include "frontend/rules/Rule.h"

namespace deploy::frontend {

using Values = llvm::SmallVector<const GraphValue *>;

static bool isUnsized(const GraphValue *value) {
  return value && !value->shape() && !value->members;
}

static bool isFew(const GraphValue &value) {
  return value.shape() && Tensor{.shape = *value.shape()}.size() <= kMaxDecidingElements;
}

/// The operands that would give a node's results their shapes, if they were constants.
static Values decidingOperands(const Node &node) {
  std::vector<int> positions = node.rule ? node.rule->constants : std::vector<int>();
  if (node.is("If") || node.is("Range") || node.is("TopK"))
    positions = node.is("If")     ? std::vector{0}
                : node.is("TopK") ? std::vector{1}
                                  : std::vector{0, 1, 2};
  Values operands;
  for (size_t position : positions)
    if (const GraphValue *operand = position < node.inputs.size() ? node.inputs[position] : nullptr;
        operand && !operand->constant && isFew(*operand))
      operands.push_back(operand);
  return operands;
}

/// The nodes that have all their inputs' shapes, and for want of whose results a product has not.
static llvm::SetVector<const Node *> findBlockers(const Graph &graph) {
  llvm::SetVector<const Node *> waiting, blockers;
  for (const Node *node : graph.nodes)
    if (isHeavy(*node) && !node->cpuReason.empty() &&
        (node->is("If") || llvm::any_of(node->inputs, isUnsized)))
      waiting.insert(node);
  for (size_t next = 0; next < waiting.size(); ++next) {
    const Node *node = waiting[next];
    if (llvm::none_of(node->inputs, isUnsized))
      blockers.insert(node);
    for (const GraphValue *input : node->inputs)
      if (isUnsized(input) && input->producer)
        waiting.insert(input->producer);
  }
  return blockers;
}

/// The model's inputs that these values come from, if all are a few integers.
static std::optional<std::set<std::string>> settingsBehind(const Values &values) {
  llvm::SetVector<const GraphValue *> sources(llvm::from_range, values);
  std::set<std::string> settings;
  for (size_t next = 0; next < sources.size(); ++next) {
    const GraphValue &value = *sources[next];
    if (!isFew(value) ||
        (value.producer ? isRandom(value.producer->proto)
                        : value.shape()->size() > 1 || isFloat(value.elementType())))
      return std::nullopt;
    if (!value.producer)
      settings.insert(value.name);
    else
      sources.insert_range(
          llvm::make_filter_range(value.producer->inputs, [](const GraphValue *input) {
            return input && !input->constant;
          }));
  }
  return settings;
}

static void addDescendants(std::set<size_t> &nodes, const Topology &topology) {
  for (size_t node : llvm::seq(topology.size()))
    if (nodes.contains(node))
      nodes.insert(topology.consumers[node].begin(), topology.consumers[node].end());
}

LateWork findLateWork(const Topology &topology, const Graph &graph) {
  LateWork late, bySettings{.areInputs = true};
  for (const Node *blocker : findBlockers(graph)) {
    Values operands = decidingOperands(*blocker);
    if (auto settings = operands.empty() ? std::nullopt : settingsBehind(operands)) {
      bySettings.deciding.merge(*settings);
      bySettings.nodes.insert(blocker->origin);
    } else if (operands.empty()) {
      // Such as NonZero. Its readers get whatever shape it gives.
      llvm::copy(topology.consumers[blocker->origin], std::inserter(late.nodes, late.nodes.end()));
    } else if (llvm::all_of(operands, [&](const GraphValue *operand) {
                 return llvm::is_contained(topology.reads[blocker->origin], operand->name);
               })) {
      late.nodes.insert(blocker->origin);
      for (const GraphValue *operand : operands)
        late.deciding.insert(operand->name);
    }
  }
  if (!bySettings.deciding.empty()) {
    addDescendants(bySettings.nodes, topology);
    return bySettings;
  }

  addDescendants(late.nodes, topology);
  std::set<std::string> entering = topology.inputsOf(late.nodes);
  std::erase_if(late.deciding, [&](const std::string &name) { return !entering.contains(name); });
  // What the first part has folded from its shapes stays a constant too.
  for (const GraphValue &value : graph.valueStorage)
    if (entering.contains(value.name) && value.constant && isFew(value))
      late.deciding.insert(value.name);
  return late;
}

} // namespace deploy::frontend
