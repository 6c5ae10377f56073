// Hands nodes to ONNX Runtime: to fold them, to learn their types, or as a segment of a bundle.

#include "frontend/OnnxRuntime.h"

#include "frontend/Limits.h"
#include "frontend/Protos.h"
#include "support/Error.h"
#include "support/onnx/Environment.h"
#include "support/onnx/ExactProducts.h"

#include "llvm/ADT/SetVector.h"

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

using onnx::TensorProto;

namespace deploy::frontend {

constexpr size_t kMaxEmbeddedBytes = 1024;
constexpr size_t kExternalAlignmentBytes = 64;

namespace {
/// A model around some nodes. Its large constants are inputs, so that they need not be copied.
struct Wrapped {
  onnx::ModelProto proto;
  std::vector<std::pair<std::string, Tensor>> largeConstants;
};
} // namespace

static void declare(onnx::ValueInfoProto &info, const std::string &name,
                    const onnx::TypeProto &type) {
  info.set_name(name);
  *info.mutable_type() = type;
}

static void importOpsets(onnx::ModelProto &proto, llvm::ArrayRef<const Node *> nodes) {
  Opsets opsets;
  for (const Node *node : nodes)
    for (const auto &[domain, version] : node->opsets)
      opsets[domain] = std::max(opsets[domain], version);
  opsets[""] = std::clamp(opsets[""], kOldestOpset, kNewestRuntimeOpset);
  for (const auto &[domain, version] : opsets) {
    // Exporters import sets that they never use, at versions that ONNX Runtime may refuse.
    if (!domain.empty() && llvm::none_of(nodes, [&](const Node *node) {
          return node->proto.domain() == domain || !subgraphsOf(node->proto).empty();
        }))
      continue;
    onnx::OperatorSetIdProto &import = *proto.add_opset_import();
    import.set_domain(domain);
    import.set_version(version);
  }
}

static Wrapped wrap(llvm::ArrayRef<const Node *> nodes, llvm::ArrayRef<const GraphValue *> inputs,
                    llvm::ArrayRef<const GraphValue *> outputs, const Model &model) {
  Wrapped wrapped;
  wrapped.proto.set_ir_version(kIrVersion);
  importOpsets(wrapped.proto, nodes);
  onnx::GraphProto &graph = *wrapped.proto.mutable_graph();
  graph.set_name("segment");
  // ONNX Runtime would refuse a branch that does not suit the sizes, even if no run takes it.
  bool hasBranches =
      llvm::any_of(nodes, [](const Node *node) { return !subgraphsOf(node->proto).empty(); });
  for (const GraphValue *input : inputs) {
    onnx::TypeProto type = input->type;
    if (hasBranches && type.has_tensor_type())
      type.mutable_tensor_type()->clear_shape();
    declare(*graph.add_input(), input->name, type);
  }
  // ONNX Runtime infers the outputs' types.
  for (const GraphValue *output : outputs)
    graph.add_output()->set_name(output->name);

  llvm::SetVector<const GraphValue *> constants;
  for (const Node *node : nodes) {
    // ONNX Runtime wants names to be unique.
    (*graph.add_node() = node->proto).set_name(std::format("{} #{}", node->name(), node->index));
    if (!subgraphsOf(node->proto).empty())
      *wrapped.proto.mutable_functions() = model.proto.functions();
    for (const GraphValue *input : node->inputs)
      if (input && input->constant)
        constants.insert(input);
  }
  for (const GraphValue *value : constants) {
    if (value->constant->bytes.size() <= kMaxEmbeddedBytes) {
      *graph.add_initializer() = value->constant->toProto(value->name);
    } else {
      declare(*graph.add_input(), value->name, value->type);
      wrapped.largeConstants.emplace_back(value->name, *value->constant);
    }
  }
  return wrapped;
}

static Wrapped wrap(const Node &node, const Model &model) {
  llvm::SetVector<const GraphValue *> inputs;
  for (const GraphValue *input : node.inputs)
    if (input && !input->constant)
      inputs.insert(input);
  auto outputs =
      llvm::filter_to_vector(node.outputs, [](const GraphValue *output) { return output; });
  return wrap(&node, inputs.getArrayRef(), outputs, model);
}

/// Throws Ort::Exception or InputError.
static Ort::Session open(onnx::ModelProto proto) {
  makeProductsExact(proto);
  Ort::SessionOptions options;
  options.SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetIntraOpNumThreads(1).DisableCpuMemArena();
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  std::string bytes = proto.SerializeAsString();
  return {onnxEnvironment(), bytes.data(), bytes.size(), options};
}

static std::vector<Ort::Value> run(const Wrapped &wrapped) {
  Ort::Session session = open(wrapped.proto);
  auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  std::vector<const char *> inputNames;
  std::vector<Ort::Value> inputs;
  for (const auto &[name, tensor] : wrapped.largeConstants) {
    inputNames.push_back(name.c_str());
    inputs.push_back(Ort::Value::CreateTensor(
        memory, const_cast<char *>(tensor.bytes.data()), tensor.bytes.size(), tensor.shape.data(),
        tensor.shape.size(), static_cast<ONNXTensorElementDataType>(tensor.type)));
  }
  std::vector<const char *> outputNames;
  for (const onnx::ValueInfoProto &output : wrapped.proto.graph().output())
    outputNames.push_back(output.name().c_str());
  return session.Run({}, inputNames.data(), inputs.data(), inputs.size(), outputNames.data(),
                     outputNames.size());
}

std::optional<std::vector<Tensor>> evaluateOnCpu(const Node &node, const Model &model) {
  std::vector<Ort::Value> values;
  try {
    values = run(wrap(node, model));
  } catch (const Ort::Exception &) {
    return std::nullopt;
  }
  std::vector<Tensor> results(node.outputs.size());
  auto next = values.begin();
  for (auto [output, tensor] : llvm::zip_equal(node.outputs, results)) {
    if (!output)
      continue;
    auto value = std::make_shared<Ort::Value>(std::move(*next++));
    if (!value->IsTensor())
      return std::nullopt;
    Ort::TensorTypeAndShapeInfo info = value->GetTensorTypeAndShapeInfo();
    tensor = {info.GetElementType(), info.GetShape(), {}, value};
    if (!bitWidth(tensor.type))
      return std::nullopt;
    tensor.bytes = {static_cast<const char *>(value->GetTensorRawData()), tensor.expectedBytes()};
  }
  return results;
}

void inferTypesOnCpu(Node &node, const Model &model) {
  try {
    Ort::Session session = open(wrap(node, model).proto);
    size_t next = 0;
    for (GraphValue *output : node.outputs) {
      if (!output)
        continue;
      Ort::TypeInfo type = session.GetOutputTypeInfo(next++);
      if (type.GetONNXType() != ONNX_TYPE_TENSOR)
        continue;
      auto info = type.GetTensorTypeAndShapeInfo();
      Shape shape = info.GetShape();
      output->type = makeTensorType(info.GetElementType(), shape);
      // An unknown rank reads as a rank of 0.
      if (shape.empty() || llvm::is_contained(shape, -1))
        output->type.mutable_tensor_type()->clear_shape();
    }
  } catch (const Ort::Exception &error) {
    throw InputError("neither the NPU nor ONNX Runtime can run {}: {}", node.describe(),
                     printable(error.what()));
  }
}

TensorProto ExternalData::add(const Tensor &tensor, const std::string &name) {
  size_t size = tensor.bytes.size();
  auto [first, last] = offsetsBySize.equal_range(size);
  auto entry = std::find_if(first, last, [&](const auto &candidate) {
    return std::memcmp(&contents[candidate.second], tensor.bytes.data(), size) == 0;
  });
  if (entry == last) {
    contents.resize(llvm::alignTo(contents.size(), kExternalAlignmentBytes));
    entry = offsetsBySize.emplace(size, contents.size());
    contents.insert(contents.end(), tensor.bytes.begin(), tensor.bytes.end());
  }
  return makeExternal(tensor, name, kFileName, entry->second);
}

/// ONNX Runtime has few kernels for bf16, so a segment computes in float instead. The runtime
/// converts the values that enter and leave it.
static void widenBfloat16(Wrapped &wrapped) {
  auto widenTensor = [](TensorProto &proto) {
    if (std::string name = proto.name(); proto.data_type() == TensorProto::BFLOAT16)
      proto = Tensor::take(proto).toFloat().toProto(name);
  };
  onnx::GraphProto &graph = *wrapped.proto.mutable_graph();
  for (onnx::ValueInfoProto &input : *graph.mutable_input())
    if (input.type().tensor_type().elem_type() == TensorProto::BFLOAT16)
      input.mutable_type()->mutable_tensor_type()->set_elem_type(TensorProto::FLOAT);
  llvm::for_each(*graph.mutable_initializer(), widenTensor);
  for (auto &[name, tensor] : wrapped.largeConstants)
    if (tensor.type == TensorProto::BFLOAT16)
      tensor = tensor.toFloat();
  for (onnx::NodeProto &node : *graph.mutable_node())
    for (onnx::AttributeProto &attribute : *node.mutable_attribute()) {
      if (attribute.has_t())
        widenTensor(*attribute.mutable_t());
      if (node.op_type() == "Cast" && attribute.name() == "to" &&
          attribute.i() == TensorProto::BFLOAT16)
        attribute.set_i(TensorProto::FLOAT);
    }
}

static std::optional<std::string> whyRefused(const onnx::ModelProto &proto) {
  try {
    open(proto);
    return std::nullopt;
  } catch (const Ort::Exception &error) {
    return printable(error.what());
  }
}

CpuModel buildCpuModel(llvm::ArrayRef<const Node *> nodes,
                       llvm::ArrayRef<const GraphValue *> inputs,
                       llvm::ArrayRef<const GraphValue *> outputs, const Model &model,
                       ExternalData &data) {
  Wrapped wrapped = wrap(nodes, inputs, outputs, model);
  if (std::optional<std::string> reason = whyRefused(wrapped.proto)) {
    widenBfloat16(wrapped);
    if (whyRefused(wrapped.proto))
      throw InputError("ONNX Runtime cannot run the nodes that are left to the CPU: {}", *reason);
  }
  onnx::GraphProto &graph = *wrapped.proto.mutable_graph();
  for (const auto &[name, tensor] : wrapped.largeConstants) {
    graph.mutable_input()->RemoveLast();
    *graph.add_initializer() = data.add(tensor, name);
  }
  makeProductsExact(wrapped.proto);
  return {wrapped.proto.SerializeAsString(), !wrapped.largeConstants.empty()};
}

} // namespace deploy::frontend
