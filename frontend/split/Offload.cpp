// Shares a model's nodes out between this compiler and a host's ONNX Runtime.

#include "frontend/split/Offload.h"

#include "frontend/Analysis.h"
#include "frontend/Effort.h"
#include "frontend/Partition.h"
#include "frontend/Protos.h"
#include "frontend/split/LateSizes.h"
#include "support/Error.h"

#include <ranges>

namespace deploy::frontend {
namespace {

/// Each offloaded portion takes a hardware context, and a change of context takes milliseconds.
constexpr int kMostPortions = 4;

enum class Kind : uint8_t {
  /// It is known once the shapes are, or nothing needs it.
  Folded,
  Npu,
  Cpu,
  /// No portion may hold it.
  Host,
};

/// As in Partition.cpp, the odd stages are the NPU's.
bool isOffloaded(int stage) { return stage % 2 == 1; }

class Planner {
public:
  Planner(const Model &model, const OffloadOptions &options, mlir::MLIRContext &context)
      : model(model), options(options), context(context), topology(model),
        kinds(topology.size(), Kind::Npu),
        result{.reasons = std::vector<std::string>(topology.size())} {
    addTypes(result.types, model);
  }

  Offload run() &&;

private:
  void leave(size_t node, Kind kind, std::string reason) {
    kinds[node] = kind;
    result.reasons[node] = std::move(reason);
  }
  void leaveForeignNodes();
  std::optional<Model> withoutForeignNodes() const;
  void place(const Model &trial, int64_t size);
  std::vector<int> assignStages(bool joinsAll) const;
  bool leaveBlockedEdges();

  const Model &model;
  const OffloadOptions &options;
  mlir::MLIRContext &context;
  Topology topology;
  std::vector<Kind> kinds;
  Offload result;
};

void Planner::leaveForeignNodes() {
  for (size_t node : llvm::seq(topology.size())) {
    auto isOfHost = [&](const std::string &name) {
      auto producer = topology.producerOf.find(name);
      return !model.initializers.contains(name) && !canPass(name, result.types) &&
             (producer == topology.producerOf.end() || kinds[producer->second] == Kind::Host);
    };
    auto isOwnFunction = [&](const onnx::FunctionProto &function) {
      return function.domain() == topology[node].domain();
    };
    if (isForeign(topology[node]) && llvm::none_of(model.proto.functions(), isOwnFunction))
      leave(node, Kind::Host,
            subgraphsOf(topology[node]).empty() ? "the compiler does not know the ops of its domain"
                                                : "");
    else if (llvm::any_of(topology.reads[node], isOfHost))
      leave(node, Kind::Host, "it reads a value that is no tensor of numbers");
  }
}

/// Their results become inputs, and what they read outputs. Each leaves an empty node in its place.
std::optional<Model> Planner::withoutForeignNodes() const {
  if (!llvm::is_contained(kinds, Kind::Host))
    return std::nullopt;
  std::set<size_t> known;
  for (size_t node : llvm::seq(topology.size()))
    if (kinds[node] != Kind::Host)
      known.insert(node);
  Model trial = topology.extract(known, result.types, /*isLast=*/false);
  onnx::GraphProto &graph = *trial.proto.mutable_graph();
  for (onnx::ValueInfoProto &input : *graph.mutable_input())
    for (const auto *values : {&model.proto.graph().input(), &model.proto.graph().value_info()})
      if (auto stated = llvm::find_if(
              *values, [&](const auto &value) { return value.name() == input.name(); });
          stated != values->end())
        input = *stated;
  trial.initializers = model.initializers;
  graph.clear_node();
  for (size_t node : llvm::seq(topology.size()))
    *graph.add_node() =
        known.contains(node)
            ? topology[node]
            : makeConstantNode(Tensor::fromIntegers({}, 0).toProto(std::format("#host {}", node)));
  return trial;
}

/// A first axis is 1, as a batch may be, and any other open size is `size`. Throws InputError.
void Planner::place(const Model &trial, int64_t size) {
  ImportOptions guessed;
  std::map<std::string, int64_t> named;
  for (const onnx::ValueInfoProto &input : trial.proto.graph().input()) {
    if (!input.type().tensor_type().has_shape())
      throw InputError("an input has no rank");
    Shape &shape = guessed.shapes[input.name()];
    for (const auto &axis : input.type().tensor_type().shape().dim()) {
      int64_t guess = shape.empty() ? 1 : size;
      shape.push_back(axis.has_dim_value() && axis.dim_value() >= 0 ? axis.dim_value()
                      : axis.dim_param().empty() || axis.dim_param() == "?"
                          ? guess
                          : named.try_emplace(axis.dim_param(), guess).first->second);
    }
  }
  Graph graph = analyse(trial, resolveInputShapes(trial, guessed).front(), {}, context);
  addTypes(result.types, graph);
  auto isEmpty = [](const GraphValue *value) {
    return value && llvm::is_contained(value->shape().value_or(Shape()), 0);
  };
  for (const Node *node : graph.nodes)
    if (isHeavy(node->proto) && !node->inputs.empty() && isEmpty(node->inputs.front()))
      throw InputError("the size is too small");
  LateWork late = findLateWork(Topology(trial), graph);
  for (Node *node : graph.nodes)
    if (llvm::is_contained(options.cpu, topology[node->origin].name()) ||
        llvm::is_contained(options.cpu, topology[node->origin].op_type())) {
      node->cpuReason = "the option cpu asks for it";
      node->isDeferred = false;
      late.nodes.erase(node->origin);
    }

  std::ranges::replace(kinds, Kind::Npu, Kind::Folded);
  std::vector<Segment> segments = partition(graph, /*shunsCpu=*/options.npuOnly);
  for (const Segment &segment : segments)
    for (const Node *node : segment.nodes)
      if (!node->isDeferred && !segment.isNpu && result.reasons[node->origin].empty())
        leave(node->origin, Kind::Cpu, node->cpuReason);
  // A node with parts on both devices goes whole to where its products are.
  for (const Segment &segment : segments)
    for (const Node *node : segment.nodes)
      if (!node->isDeferred && segment.isNpu &&
          (kinds[node->origin] != Kind::Cpu || isHeavy(*node)))
        leave(node->origin, Kind::Npu, "");
  for (size_t node : late.nodes)
    if (kinds[node] != Kind::Host)
      leave(node, Kind::Npu, "");
}

/// A node for the CPU ends the stage before it. With `joinsAll`, or if only a shape comes from that
/// stage, it lies within the stage instead, provided that the NPU has more to do after it.
std::vector<int> Planner::assignStages(bool joinsAll) const {
  std::vector<bool> feedsNpu(topology.size());
  for (size_t node : llvm::reverse(llvm::seq(topology.size())))
    feedsNpu[node] =
        kinds[node] == Kind::Npu ||
        llvm::any_of(topology.consumers[node], [&](size_t reader) { return feedsNpu[reader]; });

  std::vector<int> stages(topology.size()), ofData(topology.size());
  for (size_t node : llvm::seq(topology.size())) {
    int &stage = stages[node];
    for (size_t producer : topology.producers[node]) {
      stage = std::max(stage, stages[producer]);
      ofData[node] = std::max(ofData[node], kinds[node] == Kind::Folded ? 0 : ofData[producer]);
    }
    bool mayStay = kinds[node] == Kind::Folded || (kinds[node] == Kind::Cpu && feedsNpu[node] &&
                                                   (joinsAll || ofData[node] < stage));
    if (!mayStay)
      ofData[node] = stage += isOffloaded(stage) != (kinds[node] == Kind::Npu);
  }

  // What is folded joins its readers, so that it can be folded there too.
  for (size_t node : llvm::reverse(llvm::seq(topology.size()))) {
    auto ofReaders = llvm::map_to_vector(topology.consumers[node],
                                         [&](size_t reader) { return stages[reader]; });
    if (kinds[node] == Kind::Folded && !ofReaders.empty() && !isOffloaded(stages[node]))
      stages[node] = *llvm::min_element(ofReaders);
  }
  return stages;
}

/// Leaves to the host the nodes whose operands or results cannot enter or leave a portion. Whether
/// there were any.
bool Planner::leaveBlockedEdges() {
  bool found = false;
  for (const Portion &portion : result.portions) {
    std::set<std::string> edges = topology.inputsOf(portion.nodes);
    edges.merge(topology.outputsOf(portion.nodes));
    auto isBlocked = [&](const std::string &name) {
      return edges.contains(name) && result.types.contains(name) &&
                     result.types.at(name) != onnx::TensorProto::UNDEFINED
                 ? !canPass(name, result.types)
                 : edges.contains(name) && result.portions.size() > 1;
    };
    auto unnamed =
        options.passesCaptures ? std::set<std::string>() : topology.inputsOf(portion.nodes);
    for (size_t node : portion.nodes)
      for (const std::string &input : topology[node].input())
        unnamed.erase(input);
    for (size_t node : portion.nodes)
      if (portion.isOffloaded && llvm::any_of(topology.reads[node], [&](const std::string &name) {
            return unnamed.contains(name);
          })) {
        leave(node, Kind::Host,
              "ONNX Runtime before 1.27 does not pass what only a subgraph reads");
        found = true;
      } else if (portion.isOffloaded && (llvm::any_of(topology.reads[node], isBlocked) ||
                                         llvm::any_of(topology[node].output(), isBlocked))) {
        leave(node, Kind::Host, "it shares a value that is no tensor of numbers with the host");
        found = true;
      }
  }
  return found;
}

Offload Planner::run() && {
  if (isGrowingDecoder(model.proto.graph()))
    for (size_t node : llvm::seq(topology.size()))
      leave(node, Kind::Host,
            "a decoder whose cache grows would be compiled anew for each token; "
            "deploy-compile --context compiles it once");
  else
    leaveForeignNodes();

  // If no guess suits the model, all that can be offloaded is.
  std::optional<Model> trial = withoutForeignNodes();
  for (int64_t size : {64, 640, 16000}) {
    try {
      place(trial ? *trial : model, size);
      break;
    } catch (const InputError &) {
      continue;
    }
  }

  do {
    std::vector<int> stages = assignStages(/*joinsAll=*/false);
    if (!stages.empty() && *llvm::max_element(stages) > 2 * kMostPortions)
      stages = assignStages(/*joinsAll=*/true);
    std::map<int, Portion> byStage;
    for (auto [node, stage] : llvm::enumerate(stages)) {
      byStage[stage].isOffloaded = isOffloaded(stage);
      byStage[stage].nodes.insert(node);
    }
    result.portions.clear();
    std::ranges::copy(std::views::values(byStage), std::back_inserter(result.portions));
  } while (leaveBlockedEdges());
  return std::move(result);
}

} // namespace

bool isForeign(const onnx::NodeProto &node) {
  return !llvm::is_contained({"", "ai.onnx.ml", "com.microsoft"}, node.domain()) ||
         node.op_type() == "EPContext" ||
         llvm::any_of(subgraphsOf(node), [](const onnx::GraphProto *graph) {
           return llvm::any_of(graph->node(), isForeign);
         });
}

Offload planOffload(const Model &model, const OffloadOptions &options, mlir::MLIRContext &context) {
  return Planner(model, options, context).run();
}

} // namespace deploy::frontend
