// Cuts a graph into segments for the NPU and the CPU, with as few for the NPU as can be.
//
// Nodes are given *stages*, which run in order: the even ones on the CPU, the odd ones on the NPU.
// A node is bound to the CPU if it has a reason, and to the NPU if it does the graph's heaviest
// kind of work. The others are free, and never add a dispatch. A forward pass finds the fewest
// stages that the bound nodes allow, a backward pass finds how late each node may then run, and a
// last pass puts each free node on the NPU if that is early enough. Each pass is linear.

#include "frontend/Partition.h"

#include "bundle/ElementType.h"
#include "frontend/Effort.h"

#include "llvm/ADT/SetVector.h"

namespace deploy::frontend {

using Stages = llvm::DenseMap<const Node *, int>;

static bool isNpuStage(int stage) { return stage % 2 == 1; }

/// The nodes whose results `node` reads, but for deferred ones, which have no stage of their own.
static llvm::SmallVector<const Node *> producersOf(const Node &node) {
  llvm::SmallVector<const Node *> producers;
  for (const GraphValue *input : node.inputs)
    if (input && input->producer && !input->producer->isDeferred)
      producers.push_back(input->producer);
  return producers;
}

static std::vector<Node *> liveNodes(Graph &graph) {
  llvm::DenseSet<const Node *> live;
  for (const GraphValue *output : graph.outputs)
    if (output->producer) {
      output->producer->isDeferred = false;
      live.insert(output->producer);
    }
  std::vector<Node *> nodes;
  for (Node *node : llvm::reverse(graph.nodes))
    if (live.contains(node)) {
      nodes.push_back(node);
      live.insert_range(producersOf(*node));
    }
  std::ranges::reverse(nodes);
  return nodes;
}

static void leaveToCpu(Node &node, const char *reason) {
  if (!node.cpuReason.empty())
    return;
  node.cpuReason = reason;
  node.isLeftToCpu = true;
}

/// An outer product sums nothing. It is how exporters multiply positions by rotary frequencies.
static bool sumsProducts(const Node &node) {
  if (node.op() != "MatMul")
    return node.work == Work::Products;
  std::optional<Shape> shape = node.inputs.front()->shape();
  return !shape || shape->empty() || shape->back() != 1;
}

static bool looksUp(const Node &node) {
  return node.op().starts_with("Gather") && !node.inputs.empty() && node.inputs.front() &&
         node.inputs.front()->constant;
}

/// The CPU reads only the rows that are wanted, and the NPU all of a table. So a look-up that no
/// product comes before stays on the CPU, where it adds no dispatch.
static void keepLookUpsOnCpu(llvm::ArrayRef<Node *> nodes) {
  llvm::DenseSet<const Node *> late;
  for (Node *node : nodes) {
    if (node->work == Work::Products || llvm::any_of(producersOf(*node), [&](const Node *producer) {
          return late.contains(producer);
        }))
      late.insert(node);
    else if (looksUp(*node))
      leaveToCpu(*node, "it reads only a few rows of its table, and the NPU would read all");
  }
}

/// What is computed from int64 inputs alone, without a look-up in a table, is an attention mask or
/// a position. It is small, and it holds values that bf16 would round or overflow.
static void keepMasksOnCpu(const Graph &graph, llvm::ArrayRef<Node *> nodes) {
  llvm::DenseSet<const GraphValue *> masks;
  for (const GraphValue *input : graph.inputs)
    if (input->elementType() == onnx::TensorProto::INT64)
      masks.insert(input);
  for (Node *node : nodes) {
    bool readsMask =
        llvm::any_of(node->inputs, [&](const GraphValue *v) { return masks.contains(v); });
    bool readsOther = llvm::any_of(
        node->inputs, [&](const GraphValue *v) { return v && !v->constant && !masks.contains(v); });
    if (!readsMask || readsOther || looksUp(*node) || node->is("OneHot") || sumsProducts(*node))
      continue;
    masks.insert_range(
        llvm::make_filter_range(node->outputs, [](const GraphValue *v) { return v; }));
    leaveToCpu(*node, "it prepares a mask or a position from an int64 input");
  }
}

static int stageAfterProducers(const Node &node, const Stages &stages) {
  int stage = 0;
  for (const Node *producer : producersOf(node))
    stage = std::max(stage, stages.lookup(producer));
  return stage;
}

static Stages assignStages(const Graph &graph, llvm::ArrayRef<Node *> nodes) {
  auto couldUseNpu = [](const Node *node) { return node->cpuReason.empty(); };
  // Moving data is worth a dispatch only where that keeps a whole model on the NPU.
  Work heaviest = llvm::all_of(nodes, couldUseNpu) ? Work::Movement : Work::Arithmetic;
  for (const Node *node : llvm::make_filter_range(nodes, couldUseNpu))
    heaviest = std::max(heaviest, node->work);
  if (llvm::any_of(nodes, [](const Node *node) { return isHeavy(*node); }))
    heaviest = Work::Products;
  if (heaviest == Work::Products)
    keepMasksOnCpu(graph, nodes);
  auto forbids = [&](const Node *node, int stage) {
    return isNpuStage(stage) ? !couldUseNpu(node) : couldUseNpu(node) && node->work == heaviest;
  };

  Stages stages;
  int last = 0;
  for (const Node *node : nodes) {
    int stage = stageAfterProducers(*node, stages);
    stages[node] = stage += forbids(node, stage);
    last = std::max(last, stage + isNpuStage(stage));
  }

  Stages latest;
  for (const Node *node : llvm::reverse(nodes)) {
    int stage = latest.try_emplace(node, last).first->second;
    latest[node] = stage -= forbids(node, stage);
    for (const Node *producer : producersOf(*node))
      latest[producer] = std::min(stage, latest.try_emplace(producer, last).first->second);
  }

  for (Node *node : nodes) {
    int stage = stageAfterProducers(*node, stages);
    bool canWaitForNpu = couldUseNpu(node) && !isNpuStage(stage) && stage < latest[node];
    stages[node] = stage += forbids(node, stage) || canWaitForNpu;
    if (!isNpuStage(stage))
      leaveToCpu(*node, "on the NPU it would need a dispatch of its own");
  }
  return stages;
}

/// Only tensors of the bundle's types pass from one segment to another.
static bool isRecomputed(const GraphValue &value) {
  return value.producer &&
         (value.producer->isDeferred || !bundle::typeFromOnnx(value.elementType()));
}

static void findInputs(Segment &segment) {
  llvm::SetVector<const Node *> nodes(segment.nodes.begin(), segment.nodes.end());
  for (size_t next = 0; next < nodes.size(); ++next)
    for (const GraphValue *input : nodes[next]->inputs)
      if (input && isRecomputed(*input))
        nodes.insert(input->producer);
  segment.nodes.assign(nodes.begin(), nodes.end());
  std::ranges::sort(segment.nodes, {}, &Node::index);

  llvm::SetVector<const GraphValue *> inputs;
  for (const Node *node : segment.nodes)
    for (const GraphValue *input : node->inputs)
      if (input && !input->constant && !nodes.contains(input->producer))
        inputs.insert(input);
  segment.inputs.assign(inputs.begin(), inputs.end());
}

std::vector<Segment> partition(Graph &graph, bool shunsCpu) {
  std::vector<Node *> nodes = liveNodes(graph);
  if (!shunsCpu)
    keepLookUpsOnCpu(nodes);
  Stages stages = assignStages(graph, nodes);

  std::map<int, Segment> byStage;
  for (const Node *node : nodes)
    byStage[stages[node]].nodes.push_back(node);
  llvm::DenseSet<const GraphValue *> needed(graph.outputs.begin(), graph.outputs.end());
  std::vector<Segment> segments;
  for (auto &[stage, segment] : llvm::reverse(byStage)) {
    segment.isNpu = isNpuStage(stage);
    for (const Node *node : segment.nodes)
      llvm::copy_if(node->outputs, std::back_inserter(segment.outputs),
                    [&](const GraphValue *output) { return needed.contains(output); });
    if (segment.outputs.empty())
      continue;
    findInputs(segment);
    needed.insert_range(segment.inputs);
    segments.push_back(std::move(segment));
  }
  std::ranges::reverse(segments);
  return segments;
}

} // namespace deploy::frontend
