// Finds the stored values from the nodes that each layer of the manifest names.
//
// A node *works* if it is on the CPU or a layer names it. The others on the NPU are views, or lie
// within a pattern such as a LayerNorm that is written out, and only pass values on.

#include "compiler/accuracy/StoredValues.h"

#include "support/Error.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

namespace deploy {
namespace {

using bundle::NodeDevice;

class Finder {
public:
  Finder(const Topology &graph, const bundle::Manifest &manifest, const bundle::Variant &variant);

  std::vector<StoredValue> run();

private:
  void readSteps(const bundle::Variant &variant);
  bool works(size_t node) const;
  bool runsOnlyAfter(size_t node, size_t layer) const;
  std::string asStored(const std::string &value) const;
  bool leavesLayer(const std::string &value, size_t layer) const;
  std::vector<size_t> nodesBehind(size_t last) const;

  const Topology &graph;
  std::span<const bundle::Placement> placement;
  llvm::StringMap<size_t> producers;
  llvm::StringMap<std::vector<size_t>> readers;
  /// For the name of a node, the numbers of the layers that name it, in order.
  llvm::StringMap<std::vector<size_t>> layers;
  llvm::StringSet<> stepOutputs, graphOutputs, stored;
};

Finder::Finder(const Topology &graph, const bundle::Manifest &manifest,
               const bundle::Variant &variant)
    : graph(graph), placement(manifest.placement) {
  if (!std::ranges::equal(graph.nodes, placement, {}, &Topology::Node::op, &bundle::Placement::op))
    throw InputError("the bundle was compiled from another model: their nodes differ");
  for (auto [index, node] : llvm::enumerate(graph.nodes)) {
    if (placement[index].device == NodeDevice::Folded)
      continue;
    for (const std::string &input : node.inputs)
      readers[input].push_back(index);
    for (const std::string &output : node.outputs)
      producers[output] = index;
  }
  graphOutputs.insert_range(graph.outputs);
  readSteps(variant);
}

void Finder::readSteps(const bundle::Variant &variant) {
  size_t number = 0;
  for (const bundle::Step &step : variant.steps) {
    if (const auto *cpu = std::get_if<bundle::CpuStep>(&step)) {
      stepOutputs.insert_range(cpu->outputs);
      continue;
    }
    const auto &npu = std::get<bundle::NpuStep>(step);
    for (const bundle::Binding &output : npu.outputs)
      stepOutputs.insert(output.tensor.name);
    for (const bundle::Stream &stream : npu.streams)
      for (const bundle::Layer &layer : stream.layers) {
        for (const std::string &node : layer.nodes)
          layers[node].push_back(number);
        ++number;
      }
  }
}

bool Finder::works(size_t node) const {
  NodeDevice device = placement[node].device;
  return device == NodeDevice::Cpu ||
         (device == NodeDevice::Npu && layers.contains(graph.nodes[node].name));
}

/// A reader that runs earlier has done the value's work itself, as a quantised product does that of
/// a DequantizeLinear.
bool Finder::runsOnlyAfter(size_t node, size_t layer) const {
  std::vector<size_t> own = layers.lookup(graph.nodes[node].name);
  return own.empty() || (own.back() > layer && !llvm::is_contained(own, layer));
}

/// A node that works on the integers of a quantised tensor stores those, and the QuantizeLinear
/// after it only names them.
std::string Finder::asStored(const std::string &value) const {
  std::vector<size_t> users = readers.lookup(value);
  if (users.size() != 1 || works(users[0]) || graph.nodes[users[0]].op != "QuantizeLinear" ||
      stepOutputs.contains(value))
    return value;
  return graph.nodes[users[0]].outputs.front();
}

/// Whether the value, or what is passed on of it, reaches the host or a node after `layer`.
bool Finder::leavesLayer(const std::string &value, size_t layer) const {
  llvm::SetVector<llvm::StringRef> passedOn;
  passedOn.insert(value);
  for (size_t next = 0; next < passedOn.size(); ++next) {
    if (stepOutputs.contains(passedOn[next]))
      return true;
    for (size_t reader : readers.lookup(passedOn[next])) {
      if (!works(reader))
        passedOn.insert_range(graph.nodes[reader].outputs);
      else if (runsOnlyAfter(reader, layer))
        return true;
    }
  }
  return false;
}

std::vector<size_t> Finder::nodesBehind(size_t last) const {
  llvm::SetVector<size_t> nodes;
  nodes.insert(last);
  for (size_t next = 0; next < nodes.size(); ++next)
    for (const std::string &input : graph.nodes[nodes[next]].inputs)
      if (producers.contains(input) && !stored.contains(input) && !stepOutputs.contains(input))
        nodes.insert(producers.lookup(input));
  std::vector<size_t> working;
  llvm::copy_if(nodes, std::back_inserter(working), [&](size_t node) { return works(node); });
  llvm::sort(working);
  return working;
}

std::vector<StoredValue> Finder::run() {
  std::vector<StoredValue> values;
  for (auto [index, node] : llvm::enumerate(graph.nodes)) {
    if (!works(index))
      continue;
    for (const std::string &result : node.outputs) {
      std::string output = asStored(result);
      // An output of the graph that no step gives is state.
      bool isInner = placement[index].device == NodeDevice::Npu && !stepOutputs.contains(output) &&
                     !graphOutputs.contains(output) &&
                     leavesLayer(output, layers.at(node.name).back());
      if (!isInner && !stepOutputs.contains(output))
        continue;
      values.push_back({output, nodesBehind(index), isInner});
      stored.insert(output);
    }
  }
  return values;
}

} // namespace

std::vector<StoredValue> findStoredValues(const Topology &graph, const bundle::Manifest &manifest,
                                          const bundle::Variant &variant) {
  return Finder(graph, manifest, variant).run();
}

} // namespace deploy
