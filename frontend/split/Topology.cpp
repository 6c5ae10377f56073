// Which nodes of a model's main graph read which, and the models that some of them make.

#include "frontend/split/Topology.h"

#include "bundle/ElementType.h"
#include "frontend/Fold.h"

namespace deploy::frontend {

void addTypes(Types &types, const Model &model) {
  const onnx::GraphProto &graph = model.proto.graph();
  for (const auto *values : {&graph.input(), &graph.value_info(), &graph.output()})
    for (const onnx::ValueInfoProto &value : *values)
      types[value.name()] = value.type().tensor_type().elem_type();
}

void addTypes(Types &types, const Graph &graph) {
  for (const GraphValue &value : graph.valueStorage)
    if (value.elementType() != onnx::TensorProto::UNDEFINED)
      types[value.name] = value.elementType();
}

bool canPass(const std::string &name, const Types &types) {
  return types.contains(name) && bundle::typeFromOnnx(types.at(name));
}

Topology::Topology(const Model &model) : model(model) {
  consumers.resize(model.proto.graph().node_size());
  for (auto [index, node] : llvm::enumerate(model.proto.graph().node())) {
    std::vector<std::string> &names = reads.emplace_back(capturedNames(node));
    llvm::copy_if(node.input(), std::back_inserter(names),
                  [](const std::string &name) { return !name.empty(); });
    producers.emplace_back();
    for (const std::string &name : names)
      if (auto producer = producerOf.find(name); producer != producerOf.end()) {
        producers.back().push_back(producer->second);
        consumers[producer->second].push_back(index);
      }
    isFixed.push_back(!isRandom(node) && llvm::all_of(names, [&](const std::string &name) {
      return isFixedValue(name);
    }));
    for (const std::string &name : node.output())
      if (!name.empty())
        producerOf[name] = index;
  }
}

bool Topology::isFixedValue(const std::string &name) const {
  return model.initializers.contains(name) ||
         (producerOf.contains(name) && isFixed[producerOf.at(name)]);
}

std::set<std::string> Topology::inputsOf(const std::set<size_t> &nodes) const {
  std::set<std::string> names;
  for (size_t node : nodes)
    for (const std::string &name : reads[node])
      if (!isFixedValue(name) &&
          !(producerOf.contains(name) && nodes.contains(producerOf.at(name))))
        names.insert(name);
  return names;
}

std::set<std::string> Topology::outputsOf(const std::set<size_t> &nodes) const {
  std::set<std::string> names;
  auto consider = [&](const std::string &name) {
    if (!isFixedValue(name) && producerOf.contains(name) && nodes.contains(producerOf.at(name)))
      names.insert(name);
  };
  for (size_t node : llvm::seq(size()))
    if (!nodes.contains(node))
      llvm::for_each(reads[node], consider);
  for (const onnx::ValueInfoProto &output : model.proto.graph().output())
    consider(output.name());
  return names;
}

Model Topology::extract(const std::set<size_t> &nodes, const Types &types, bool isLast) const {
  std::set<std::string> inputs = inputsOf(nodes), outputs = outputsOf(nodes);
  for (const onnx::ValueInfoProto &output : model.proto.graph().output())
    if (isLast && isFixedValue(output.name()))
      outputs.insert(output.name());

  Model part{.opsets = model.opsets};
  part.proto.set_ir_version(model.proto.ir_version());
  *part.proto.mutable_opset_import() = model.proto.opset_import();
  *part.proto.mutable_functions() = model.proto.functions();
  onnx::GraphProto &graph = *part.proto.mutable_graph();
  graph.set_name("part");
  for (auto [names, infos] :
       {std::pair(&inputs, graph.mutable_input()), {&outputs, graph.mutable_output()}})
    for (const std::string &name : *names) {
      onnx::ValueInfoProto &info = *infos->Add();
      info.set_name(name);
      if (canPass(name, types))
        info.mutable_type()->mutable_tensor_type()->set_elem_type(types.at(name));
    }
  for (size_t node : llvm::seq(size()))
    if (nodes.contains(node) || isFixed[node])
      *graph.add_node() = (*this)[node];
  for (const std::string &name : prune(graph))
    if (auto weights = model.initializers.find(name); weights != model.initializers.end())
      part.initializers.insert(*weights);
  return part;
}

} // namespace deploy::frontend
