// Reads an ONNX file, and refuses what is not a well-formed model with a message that says why.

#include "frontend/Model.h"

#include "frontend/Limits.h"
#include "frontend/Protos.h"
#include "support/Error.h"
#include "support/Text.h"

#include "onnx/defs/parser.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MemoryBuffer.h"

#include <fstream>
#include <queue>

namespace fs = std::filesystem;
using namespace std::literals;
using onnx::TensorProto;

namespace deploy::frontend {

//===----------------------------------------------------------------------===//
// What kind of file is it?
//===----------------------------------------------------------------------===//

constexpr size_t kSniffedBytes = 128;

[[noreturn]] static void refuseAsNotOnnx(std::string_view start) {
  constexpr std::string_view kExport = "; export the model to ONNX, as with torch.onnx.export";
  if (start.empty())
    throw InputError("the file is empty");
  if (start.starts_with("version https://git-lfs"))
    throw InputError(
        "this is a Git LFS pointer, not the model; fetch the model with `git lfs pull`");
  if (start.starts_with("PK\x03\x04") && start.find(".npy") != std::string_view::npos)
    throw InputError("this is a NumPy archive, not an ONNX model");
  if (start.starts_with("PK\x03\x04"))
    throw InputError("this is a zip archive such as a PyTorch checkpoint, not an ONNX model{}",
                     kExport);
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)
    throw InputError("this is a Python pickle such as a PyTorch checkpoint, not an ONNX model{}",
                     kExport);
  if (start.size() > 8 && start.substr(5).starts_with("\0\0\0{"sv))
    throw InputError("this is a safetensors file, which holds weights but no graph{}", kExport);
  if (start.starts_with("<!") || start.starts_with("<html"))
    throw InputError("this is a web page, not an ONNX model; download the raw file");
  // A model starts with its field 1, the IR version.
  if (start.front() == '\x08')
    throw InputError("the ONNX model is truncated or damaged; export or download it again");
  throw InputError("this is not an ONNX model");
}

static onnx::ModelProto parseText(std::istream &file) {
  onnx::ModelProto proto;
  std::string text(std::istreambuf_iterator<char>(file), {});
  if (auto status = onnx::OnnxParser::Parse(proto, text.c_str()); !status.IsOK())
    throw InputError("{}", printable(status.ErrorMessage()));
  return proto;
}

static onnx::ModelProto parseBinary(std::istream &file) {
  std::string start(kSniffedBytes, '\0');
  start.resize(file.read(start.data(), kSniffedBytes).gcount());
  file.clear();
  file.seekg(0);
  onnx::ModelProto proto;
  if (!proto.ParseFromIstream(&file) || !proto.has_graph())
    refuseAsNotOnnx(start);
  return proto;
}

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
  for (TensorProto &proto : *graph.mutable_initializer()) {
    std::string name = proto.name();
    if (!names.insert(name).second)
      throw InputError("there are two initializers named {}", quote(name));
    if (proto.data_type() == TensorProto::STRING)
      *graph.add_node() = makeConstantNode(std::move(proto));
    else
      model.initializers[name] = takeTensor(proto, folders);
  }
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

Opsets opsetsOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> &imports) {
  Opsets opsets;
  for (const onnx::OperatorSetIdProto &import : imports)
    opsets[canonicalDomain(import.domain())] = import.version();
  return opsets;
}

static Model prepare(onnx::ModelProto proto, const Folders &folders) {
  Model model{.proto = std::move(proto)};
  onnx::GraphProto &graph = *model.proto.mutable_graph();
  model.opsets = opsetsOf(model.proto.opset_import());
  // The operator sets follow the graph in the file.
  if (model.opsets.empty())
    throw InputError("the model imports no operator set; the file may be truncated");
  if (graph.output().empty())
    throw InputError("the model has no outputs");
  if (static_cast<uint64_t>(graph.node_size()) > kMaxNodes)
    throw InputError("the model has {} nodes; the limit is {}", graph.node_size(), kMaxNodes);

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
  return model;
}

Model loadModel(const fs::path &path) {
  std::error_code error;
  if (fs::is_directory(path, error))
    throw InputError("this is a folder; name the .onnx file in it");
  uint64_t size = fs::file_size(path, error);
  if (error)
    throw InputError("{}", error.message());
  if (size > kMaxModelFileBytes)
    throw InputError("the file has {} bytes, and an ONNX file ends at 2 GiB; save the weights as "
                     "external data",
                     size);
  std::ifstream file(path, std::ios::binary);
  if (!file)
    throw InputError("{}", std::strerror(errno));
  return prepare(path.extension() == ".onnxtxt" ? parseText(file) : parseBinary(file),
                 {fs::absolute(path).parent_path(), fs::canonical(path).parent_path()});
}

Model parseModel(std::string_view bytes, const fs::path &folder) {
  onnx::ModelProto proto;
  if (bytes.size() > kMaxModelFileBytes || !proto.ParseFromString(bytes) || !proto.has_graph())
    refuseAsNotOnnx(bytes.substr(0, kSniffedBytes));
  return prepare(std::move(proto), {fs::absolute(folder), fs::absolute(folder)});
}

} // namespace deploy::frontend
