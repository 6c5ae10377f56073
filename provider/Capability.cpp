// Which of the host's nodes the provider takes.

#include "provider/Capability.h"

#include "compiler/Compilation.h"
#include "compiler/Summary.h"
#include "frontend/Ancestors.h"
#include "frontend/Effort.h"
#include "frontend/Protos.h"
#include "frontend/split/Offload.h"
#include "provider/ContextNode.h"
#include "provider/HostGraph.h"

#include "llvm/Support/VersionTuple.h"

namespace deploy::provider {

using Group = std::vector<Ort::ConstNode>;

static void reportLeftNodes(const frontend::Model &model, const frontend::Offload &plan,
                            const Settings &settings) {
  std::vector<bundle::Placement> left;
  for (auto [node, reason] : llvm::zip_equal(model.proto.graph().node(), plan.reasons))
    if (!reason.empty())
      left.push_back({.name = node.name(),
                      .op = node.op_type(),
                      .device = bundle::NodeDevice::Cpu,
                      .reason = reason});
  for (const CpuNodes &group : groupCpuNodes(left)) {
    std::string message = std::format("left to the CPU: {}, because {}", group.names, group.reason);
    if (settings.session.compile.npuOnly)
      throw InputError("npu_only is set, but this is {}", message);
    settings.session.log(true, message);
  }
}

/// A node that the model lacks, since a weight's codes stand for it, goes with its first reader.
static std::vector<Group> findHostNodes(const Group &nodes, const frontend::Model &model,
                                        const frontend::Offload &plan) {
  std::map<std::string, size_t> portionOf;
  for (auto [index, portion] : llvm::enumerate(plan.portions))
    for (size_t node : portion.nodes)
      for (const std::string &output : model.proto.graph().node(int(node)).output())
        portionOf[output] = index;

  std::vector<Group> groups(plan.portions.size());
  for (Ort::ConstNode node : llvm::reverse(nodes)) {
    std::vector<std::string> outputs = namesOf(node.GetOutputs());
    auto found = outputs.empty() ? portionOf.end() : portionOf.find(outputs.front());
    if (found == portionOf.end())
      continue;
    size_t own = found->second;
    for (const std::string &input : namesOf(node.GetInputs())) {
      size_t &portion = portionOf.try_emplace(input, own).first->second;
      portion = std::min(portion, own);
    }
    if (plan.portions[own].isOffloaded)
      groups[own].push_back(node);
  }
  std::erase_if(groups, std::ranges::empty);
  return groups;
}

static bool isHostAtLeast(unsigned minor, unsigned patch) {
  llvm::VersionTuple version;
  return version.tryParse(Ort::GetVersionString()) ||
         version >= llvm::VersionTuple(1, minor, patch);
}

static bool passesCaptures() { return isHostAtLeast(27, 0); }

/// Otherwise the host gives the groups of two graphs the same names, and then fails.
static bool takesSeveralGraphs() { return isHostAtLeast(24, 4); }

static bool isThenBranch(Ort::ConstGraph graph, Ort::ConstNode parent) {
  return llvm::any_of(parent.GetSubgraphs(), [&](const Ort::AttrNameSubgraph &branch) {
    return branch.attr_name == "then_branch" &&
           namesOf(branch.sub_graph.GetOutputs()) == namesOf(graph.GetOutputs());
  });
}

/// The host shows subgraphs first, and each goes with its node if it can. Where the host would not
/// pass an If what its branches read, a branch that is a network in itself is taken alone.
static bool isTakenAlone(Ort::ConstGraph graph, Ort::ConstNode parent) {
  auto isHeavy = [](Ort::ConstNode node) {
    return node.GetSubgraphs().empty() &&
           frontend::isHeavy(frontend::makeNode(node.GetOperatorType(), {}, ""));
  };
  return !passesCaptures() && parent.GetOperatorType() == "If" &&
         llvm::count_if(graph.GetNodes(), isHeavy) > 1 &&
         (takesSeveralGraphs() || isThenBranch(graph, parent));
}

std::vector<Group> chooseGroups(Ort::ConstGraph graph, Settings &settings, bool hasCompiled) {
  if (Ort::ConstNode parent = graph.GetParentNode();
      parent && (settings.fixesSizes() || !isTakenAlone(graph, parent)))
    return {};
  if (hasCompiled && !takesSeveralGraphs()) {
    settings.session.log(true, "all but one branch is left to the CPU, because ONNX Runtime before "
                               "1.24.4 lets a provider take nodes of only one graph");
    return {};
  }
  Group nodes = graph.GetNodes();
  std::vector<Group> groups;
  for (Ort::ConstNode node : nodes)
    if (isContextNode(node))
      groups.push_back({node});
  if (!groups.empty())
    return groups;

  frontend::Model model = HostGraph::read(graph, HostGraph::Weights::Borrowed).model;
  // Only the whole graph knows what the sizes of its inputs mean for those within.
  if (settings.fixesSizes() && llvm::none_of(model.proto.graph().node(), frontend::isForeign))
    return {nodes};

  CompileOptions &options = settings.session.compile;
  if (options.precision == Precision::Default)
    llvm::append_range(options.precise, frontend::nodesBeforeRounding(model));
  Compilation scratch(options);
  frontend::Offload plan = scratch.guarded([&] {
    return planOffload(model, {options.cpu, options.npuOnly, passesCaptures()}, scratch.context);
  });
  reportLeftNodes(model, plan, settings);
  return findHostNodes(nodes, model, plan);
}

} // namespace deploy::provider
