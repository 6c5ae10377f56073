// Reads the host's graph through its C API, which cannot serialise one.

#include "provider/HostGraph.h"

#include "support/Error.h"

#include "llvm/ADT/Sequence.h"

#include <ranges>

using onnx::AttributeProto;
using onnx::TensorProto;

namespace deploy::provider {
namespace {

/// A node that cannot be read gets this domain, and so stays with the host.
constexpr const char *kUnreadDomain = "host";

void readType(Ort::ConstTypeInfo type, onnx::TypeProto &proto) {
  if (type.GetONNXType() == ONNX_TYPE_SEQUENCE) {
    Ort::TypeInfo element = type.GetSequenceTypeInfo().GetSequenceElementType();
    return readType(element.GetConst(), *proto.mutable_sequence_type()->mutable_elem_type());
  }
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) {
    proto.mutable_optional_type(); // It is enough to know that it is no tensor.
    return;
  }
  Ort::ConstTensorTypeAndShapeInfo info = type.GetTensorTypeAndShapeInfo();
  proto.mutable_tensor_type()->set_elem_type(info.GetElementType());
  if (!info.HasShape())
    return;
  onnx::TensorShapeProto &shape = *proto.mutable_tensor_type()->mutable_shape();
  for (auto [size, name] : llvm::zip_equal(info.GetShape(), info.GetSymbolicDimensions())) {
    auto &axis = *shape.add_dim();
    if (size >= 0)
      axis.set_dim_value(size);
    else if (name && *name)
      axis.set_dim_param(name);
  }
}

void declare(Ort::ConstValueInfo value, onnx::ValueInfoProto &proto) {
  proto.set_name(value.GetName());
  const OrtTypeInfo *type = nullptr;
  if (Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &type)).IsOK() && type)
    readType(Ort::ConstTypeInfo(type), *proto.mutable_type());
}

/// The result refers to the value's elements.
frontend::Tensor borrow(Ort::ConstValue value) {
  Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  frontend::Tensor tensor{info.GetElementType(), info.GetShape()};
  if (!frontend::bitWidth(tensor.type))
    throw InputError("a constant has elements of {}", frontend::typeName(tensor.type));
  tensor.bytes = {static_cast<const char *>(value.GetTensorRawData()), tensor.expectedBytes()};
  return tensor;
}

bool holdsStrings(Ort::ConstValue value) {
  return value.GetTensorTypeAndShapeInfo().GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
}

TensorProto toProto(Ort::ConstValue value, const std::string &name) {
  if (!holdsStrings(value))
    return borrow(value).toProto(name);
  Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  TensorProto proto;
  proto.set_name(name);
  proto.set_data_type(TensorProto::STRING);
  for (int64_t size : info.GetShape())
    proto.add_dims(size);
  for (size_t index : llvm::seq(info.GetElementCount()))
    proto.add_string_data(value.GetStringTensorElement(index));
  return proto;
}

Ort::ConstValue initializerOf(Ort::ConstValueInfo info) {
  Ort::ConstValue value;
  Ort::ThrowOnError(info.GetInitializer(value));
  return value;
}

template <typename T>
T valueOf(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <typename T, typename List>
void readList(Ort::ConstOpAttr attribute, List *list) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  list->Add(values.begin(), values.end());
}

/// Returns its kind, which is UNDEFINED for one that the host cannot show.
AttributeProto::AttributeType readValue(Ort::ConstOpAttr attribute, AttributeProto &proto) {
  switch (attribute.GetType()) {
  case ORT_OP_ATTR_INT:
    proto.set_i(valueOf<int64_t>(attribute));
    return AttributeProto::INT;
  case ORT_OP_ATTR_FLOAT:
    proto.set_f(valueOf<float>(attribute));
    return AttributeProto::FLOAT;
  case ORT_OP_ATTR_STRING:
    proto.set_s(valueOf<std::string>(attribute));
    return AttributeProto::STRING;
  case ORT_OP_ATTR_INTS:
    readList<int64_t>(attribute, proto.mutable_ints());
    return AttributeProto::INTS;
  case ORT_OP_ATTR_FLOATS:
    readList<float>(attribute, proto.mutable_floats());
    return AttributeProto::FLOATS;
  case ORT_OP_ATTR_STRINGS:
    readList<std::string>(attribute, proto.mutable_strings());
    return AttributeProto::STRINGS;
  case ORT_OP_ATTR_TENSOR: {
    Ort::Value tensor;
    Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
    *proto.mutable_t() = toProto(tensor.GetConst(), "");
    return AttributeProto::TENSOR;
  }
  case ORT_OP_ATTR_GRAPH:
    return AttributeProto::GRAPH; // The node shows it.
  default:
    return AttributeProto::UNDEFINED;
  }
}

void readStructure(Ort::ConstGraph graph, onnx::GraphProto &proto);

void readNode(Ort::ConstNode node, onnx::NodeProto &proto) {
  // The same in the whole graph as in a group of its nodes.
  proto.set_name(node.GetName().empty() ? std::format("{}_{}", node.GetOperatorType(), node.GetId())
                                        : node.GetName());
  proto.set_op_type(node.GetOperatorType());
  proto.set_domain(node.GetDomain());
  for (Ort::ConstValueInfo input : node.GetInputs())
    proto.add_input(input ? input.GetName() : "");
  for (Ort::ConstValueInfo output : node.GetOutputs())
    proto.add_output(output ? output.GetName() : "");

  // The host keeps them in a hash table, and the cache wants the same bytes each time.
  std::map<std::string, AttributeProto> attributes;
  for (Ort::ConstOpAttr attribute : node.GetAttributes()) {
    AttributeProto &own = attributes[attribute.GetName()];
    own.set_name(attribute.GetName());
    own.set_type(readValue(attribute, own));
    if (own.type() == AttributeProto::UNDEFINED)
      proto.set_domain(kUnreadDomain);
  }
  for (const auto &[name, subgraph] : node.GetSubgraphs()) {
    AttributeProto &attribute = attributes[name];
    readStructure(subgraph, *attribute.mutable_g());
    std::map<std::string, Ort::ConstValue> constants;
    for (Ort::ConstValueInfo constant : subgraph.GetInitializers())
      constants[constant.GetName()] = initializerOf(constant);
    for (const auto &[constant, value] : constants)
      *attribute.mutable_g()->add_initializer() = toProto(value, constant);
  }
  for (AttributeProto &attribute : std::views::values(attributes))
    *proto.add_attribute() = std::move(attribute);
}

void readStructure(Ort::ConstGraph graph, onnx::GraphProto &proto) {
  proto.set_name("graph");
  for (Ort::ConstValueInfo input : graph.GetInputs())
    declare(input, *proto.add_input());
  for (Ort::ConstValueInfo output : graph.GetOutputs())
    declare(output, *proto.add_output());
  for (Ort::ConstNode node : graph.GetNodes())
    readNode(node, *proto.add_node());
}

/// Its inputs and initializers, with those of the graphs around it.
std::map<std::string, Ort::ConstValueInfo> valuesFromOutside(Ort::ConstGraph graph) {
  std::map<std::string, Ort::ConstValueInfo> values;
  auto add = [&](const std::vector<Ort::ConstValueInfo> &read) {
    for (Ort::ConstValueInfo value : read)
      if (value)
        values.emplace(value.GetName(), value);
  };
  add(graph.GetOutputs());
  add(graph.GetInitializers());
  for (Ort::ConstNode node : graph.GetNodes()) {
    add(node.GetInputs());
    add(node.GetImplicitInputs());
  }
  for (Ort::ConstNode node : graph.GetNodes())
    for (const std::string &output : namesOf(node.GetOutputs()))
      values.erase(output);
  return values;
}

} // namespace

HostGraph HostGraph::read(Ort::ConstGraph graph, Weights weights) {
  onnx::ModelProto proto;
  proto.set_ir_version(frontend::kIrVersion);
  std::map<std::string, int64_t> opsets;
  for (const Ort::OperatorSet &set : graph.GetOperatorSets())
    opsets[set.domain] = set.version;
  readStructure(graph, *proto.mutable_graph());
  // The host lists every domain that it knows.
  std::set<std::string> domains = {"", "com.microsoft"};
  for (const onnx::NodeProto &node : proto.graph().node())
    domains.insert(node.domain());
  for (const std::string &domain : domains) {
    onnx::OperatorSetIdProto &import = *proto.add_opset_import();
    import.set_domain(domain);
    import.set_version(opsets.try_emplace(domain, 1).first->second);
  }
  for (Ort::ConstNode node : graph.GetNodes())
    for (Ort::ConstValueInfo output : node.GetOutputs())
      if (output && !output.IsGraphOutput())
        declare(output, *proto.mutable_graph()->add_value_info());

  std::map<std::string, frontend::Tensor> initializers;
  std::set<std::string> defaults;
  for (const auto &[name, info] : valuesFromOutside(graph)) {
    Ort::ConstValue value = initializerOf(info);
    if (!value) {
      if (llvm::none_of(proto.graph().input(), [&](const auto &own) { return own.name() == name; }))
        declare(info, *proto.mutable_graph()->add_input());
      continue;
    }
    if (holdsStrings(value)) {
      *proto.mutable_graph()->add_initializer() = toProto(value, name);
      continue;
    }
    frontend::Tensor tensor = borrow(value);
    if (weights == Weights::Copied)
      tensor = frontend::Tensor::fromBytes(tensor.type, tensor.shape,
                                           {tensor.bytes.begin(), tensor.bytes.end()});
    initializers[name] = std::move(tensor);
    if (!info.IsConstantInitializer())
      defaults.insert(name);
  }
  return {frontend::adoptModel(std::move(proto), std::move(initializers)), std::move(defaults)};
}

std::vector<std::string> namesOf(const std::vector<Ort::ConstValueInfo> &values) {
  std::vector<std::string> names;
  for (Ort::ConstValueInfo value : values)
    if (value)
      names.push_back(value.GetName());
  return names;
}

std::string nameOf(Ort::ConstGraph graph) {
  std::string stem = std::filesystem::path(graph.GetModelPath()).stem();
  return stem.empty() ? "model" : stem;
}

} // namespace deploy::provider
