// Takes a model's weights apart and sorts its nodes, and refuses one that is not well formed.

#include "frontend/Model.h"

#include "frontend/BlockedWeights.h"
#include "frontend/InlinedSize.h"
#include "frontend/Limits.h"
#include "frontend/ModelFile.h"
#include "frontend/Protos.h"
#include "frontend/rules/Decoding.h"
#include "frontend/rules/Rule.h"
#include "support/Error.h"
#include "support/Text.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MemoryBuffer.h"

#include <queue>

namespace fs = std::filesystem;
using onnx::TensorProto;

namespace deploy::frontend {

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

/// Hugging Face's cache links a model and its data into another folder, so the folder that the
/// model's own link leads to counts as the model's too.
namespace {
struct Folders {
  fs::path named;
  fs::path resolved;
};
} // namespace

static bool liesWithin(const fs::path &file, const fs::path &folder) {
  std::error_code error;
  fs::path relative = fs::relative(file, folder, error);
  return !error && !relative.empty() && *relative.begin() != "..";
}

static Tensor readExternal(const TensorProto &proto, const Folders &folders) {
  std::string what = "the tensor " + quote(proto.name());
  Tensor tensor{proto.data_type(), Shape(proto.dims().begin(), proto.dims().end())};
  checkedElementCount(tensor.shape, what);
  std::string location;
  uint64_t offset = 0;
  uint64_t length = tensor.expectedBytes();
  for (const onnx::StringStringEntryProto &entry : proto.external_data()) {
    llvm::StringRef text = entry.value();
    if (entry.key() == "location")
      location = text;
    else if ((entry.key() == "offset" && text.getAsInteger(10, offset)) ||
             (entry.key() == "length" && text.getAsInteger(10, length)))
      throw InputError("{} has the external {} {}, which is no number", what, entry.key(),
                       quote(text));
  }
  if (!bitWidth(tensor.type) || length != tensor.expectedBytes())
    throw InputError("{} has {} bytes of external data, but its elements of {} need {}", what,
                     length, typeName(tensor.type), tensor.expectedBytes());

  fs::path file = folders.named / location;
  if (fs::path(location).is_absolute() || location.find('\0') != std::string::npos ||
      !(liesWithin(file, folders.named) || liesWithin(file, folders.resolved)))
    throw InputError("{} has its data in {}, outside the model's folder", what, quote(location));
  std::error_code error;
  uint64_t size = fs::file_size(file, error);
  if (error)
    throw InputError("{} has its data in {}, which must lie beside the model: {}", what,
                     quote(location), error.message());
  if (offset > size || length > size - offset)
    throw InputError("{} needs {} bytes at offset {} of {}, which has only {} bytes", what, length,
                     offset, quote(location), size);
  auto buffer = llvm::MemoryBuffer::getFileSlice(file.string(), length, offset);
  if (!buffer)
    throw InputError("cannot read {}: {}", quote(location), buffer.getError().message());
  tensor.bytes = {(*buffer)->getBufferStart(), length};
  tensor.owner = std::move(*buffer);
  return tensor;
}

static Tensor takeTensor(TensorProto &proto, const Folders &folders) {
  return proto.data_location() == TensorProto::EXTERNAL ? readExternal(proto, folders)
                                                        : Tensor::take(proto);
}

/// Checks a tensor that stays in the graph, and moves its external data into it.
static void internalize(TensorProto &proto, const Folders &folders) {
  if (proto.data_type() == TensorProto::STRING && proto.data_location() != TensorProto::EXTERNAL)
    return;
  std::string name = proto.name();
  proto = takeTensor(proto, folders).toProto(name);
}

static void internalize(onnx::SparseTensorProto &proto, const Folders &folders) {
  internalize(*proto.mutable_values(), folders);
  internalize(*proto.mutable_indices(), folders);
}

static void internalize(onnx::NodeProto &node, const Folders &folders) {
  node.set_domain(canonicalDomain(node.domain()));
  if (node.domain() == kDecodingDomain && findRule(node.domain(), node.op_type()))
    throw InputError("{} is of the domain {}, which is the compiler's own", describe(node),
                     quote(node.domain()));
  auto internalizeAll = [&](auto *items) {
    for (auto &item : *items)
      internalize(item, folders);
  };
  for (onnx::AttributeProto &attribute : *node.mutable_attribute()) {
    if (attribute.has_t())
      internalize(*attribute.mutable_t(), folders);
    if (attribute.has_sparse_tensor())
      internalize(*attribute.mutable_sparse_tensor(), folders);
    internalizeAll(attribute.mutable_tensors());
    internalizeAll(attribute.mutable_sparse_tensors());
  }
  for (onnx::GraphProto *graph : subgraphsOf(node)) {
    internalizeAll(graph->mutable_initializer());
    internalizeAll(graph->mutable_sparse_initializer());
    internalizeAll(graph->mutable_node());
  }
}

static void takeInitializers(Model &model, const Folders &folders) {
  onnx::GraphProto &graph = *model.proto.mutable_graph();
  if (!graph.sparse_initializer().empty())
    throw InputError("the initializer {} is sparse; store it dense",
                     quote(graph.sparse_initializer(0).values().name()));
  std::set<std::string> names;
  for (const auto &[name, tensor] : model.initializers)
    names.insert(name);
  for (TensorProto &proto : *graph.mutable_initializer()) {
    std::string name = proto.name();
    if (!names.insert(name).second)
      throw InputError("there are two initializers named {}", quote(name));
    if (proto.data_type() == TensorProto::STRING)
      *graph.add_node() = makeConstantNode(std::move(proto));
    else
      model.initializers[name] = takeTensor(proto, folders);
  }
  for (auto &[name, tensor] : model.initializers)
    tensor.floats = std::make_shared<std::weak_ptr<std::vector<float>>>();
  graph.clear_initializer();
  // Up to IR version 3 every initializer had to be listed as an input.
  auto &inputs = *graph.mutable_input();
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(),
                              [&](const auto &input) { return names.contains(input.name()); }),
               inputs.end());
}

//===----------------------------------------------------------------------===//
// Nodes
//===----------------------------------------------------------------------===//

/// Kahn's algorithm, taking the earliest ready node so that a sorted graph keeps its order.
static void sortNodes(onnx::GraphProto &graph) {
  llvm::StringMap<int> producers;
  for (int index : llvm::seq(graph.node_size()))
    for (const std::string &output : graph.node(index).output())
      producers[output] = index;
  producers.erase("");

  std::vector<int> waitsFor(graph.node_size());
  std::vector<std::vector<int>> readers(graph.node_size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index : llvm::seq(graph.node_size())) {
    std::vector<std::string> names = capturedNames(graph.node(index));
    llvm::append_range(names, graph.node(index).input());
    for (const std::string &name : names)
      if (auto producer = producers.find(name); producer != producers.end()) {
        readers[producer->second].push_back(index);
        ++waitsFor[index];
      }
    if (waitsFor[index] == 0)
      ready.push(index);
  }

  google::protobuf::RepeatedPtrField<onnx::NodeProto> sorted;
  while (!ready.empty()) {
    int index = ready.top();
    ready.pop();
    sorted.Add(std::move(*graph.mutable_node(index)));
    for (int reader : readers[index])
      if (--waitsFor[reader] == 0)
        ready.push(reader);
  }
  for (int index : llvm::seq(graph.node_size()))
    if (waitsFor[index] != 0)
      throw InputError("the graph has a cycle, which node {} is in or depends on",
                       quote(graph.node(index).name()));
  graph.mutable_node()->Swap(&sorted);
}

/// JSON holds only UTF-8, and ONNX Runtime ends a name at a zero byte.
static std::string toText(const std::string &name) {
  return escaped(name, [](char32_t code) { return code == 0; });
}

/// Otherwise two names could become one on their way into the bundle.
static void makeNamesText(onnx::ModelProto &model) {
  onnx::GraphProto &graph = *model.mutable_graph();
  std::set<std::string> constants;
  for (TensorProto &initializer : *graph.mutable_initializer()) {
    constants.insert(initializer.name());
    initializer.set_name(toText(initializer.name()));
  }
  for (auto *infos : {graph.mutable_input(), graph.mutable_output()})
    for (onnx::ValueInfoProto &info : *infos) {
      if (toText(info.name()) != info.name() && !constants.contains(info.name()))
        throw InputError("the name {} of an input or output is not UTF-8 text; rename it",
                         quote(info.name()));
      info.set_name(toText(info.name()));
    }
  for (onnx::NodeProto &node : *graph.mutable_node()) {
    node.set_name(toText(node.name()));
    renameValues(node, toText);
  }
  for (onnx::FunctionProto &function : *model.mutable_functions()) {
    for (auto *names : {function.mutable_input(), function.mutable_output()})
      std::ranges::transform(*names, names->begin(), toText);
    for (onnx::NodeProto &node : *function.mutable_node())
      renameValues(node, toText);
  }
}

Opsets opsetsOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> &imports) {
  Opsets opsets;
  for (const onnx::OperatorSetIdProto &import : imports)
    opsets[canonicalDomain(import.domain())] = import.version();
  return opsets;
}

static Model prepare(onnx::ModelProto proto, const Folders &folders,
                     std::map<std::string, Tensor> initializers = {}) {
  Model model{std::move(proto), std::move(initializers)};
  onnx::GraphProto &graph = *model.proto.mutable_graph();
  model.opsets = opsetsOf(model.proto.opset_import());
  // The operator sets follow the graph in the file.
  if (model.opsets.empty())
    throw InputError("the model imports no operator set; the file may be truncated");
  if (graph.output().empty())
    throw InputError("the model has no outputs");
  checkInlinedSize(model.proto);
  makeNamesText(model.proto);

  takeInitializers(model, folders);
  for (auto [index, node] : llvm::enumerate(*graph.mutable_node())) {
    if (node.name().empty())
      node.set_name(std::format("{}_{}", node.op_type(), index));
    internalize(node, folders);
  }
  for (onnx::FunctionProto &function : *model.proto.mutable_functions()) {
    for (onnx::NodeProto &node : *function.mutable_node())
      internalize(node, folders);
    for (onnx::AttributeProto &fallback : *function.mutable_attribute_proto())
      if (fallback.has_t())
        internalize(*fallback.mutable_t(), folders);
  }
  sortNodes(graph);
  codeBlockedWeights(model);
  return model;
}

Model loadModel(const fs::path &path) {
  onnx::ModelProto proto = readModelFile(path);
  return prepare(std::move(proto),
                 {fs::absolute(path).parent_path(), fs::canonical(path).parent_path()});
}

Model adoptModel(onnx::ModelProto proto, std::map<std::string, Tensor> initializers) {
  return prepare(std::move(proto), {}, std::move(initializers));
}

onnx::ModelProto withWeights(const Model &model) {
  onnx::ModelProto proto = model.proto;
  proto.set_ir_version(kIrVersion);
  uint64_t bytes = proto.ByteSizeLong();
  for (const auto &[name, tensor] : model.initializers) {
    bytes += tensor.bytes.size();
    if (bytes > kMaxModelFileBytes)
      throw InputError("ONNX Runtime would need the model as one file, which cannot hold 2 GiB");
    *proto.mutable_graph()->add_initializer() = tensor.toProto(name);
  }
  return proto;
}

Model parseModel(std::string_view bytes, const fs::path &folder) {
  return prepare(parseModelBytes(bytes), {fs::absolute(folder), fs::absolute(folder)});
}

} // namespace deploy::frontend
