// Rewrites a model so that ONNX Runtime's CPU kernels can run it at full precision.
#include "runtime/check/Reference.h"

#include "runtime/check/OnnxTensor.h"
#include "support/Error.h"
#include "support/File.h"
#include "support/onnx/ExactProducts.h"

#include <algorithm>
#include <set>

namespace deploy::runtime {
namespace {

using onnx::TensorProto;
template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

// The newest that ONNX Runtime 1.24 accepts.
constexpr int64_t kMaxOpset = 25;
constexpr int64_t kMaxIrVersion = 13;
/// From this version on, an initializer need not be listed as an input.
constexpr int64_t kMinIrVersion = 4;

bool isNarrowFloat(int64_t type) {
  return type == TensorProto::FLOAT16 || type == TensorProto::BFLOAT16;
}

void widen(onnx::GraphProto &graph);

void widen(Repeated<onnx::ValueInfoProto> &values) {
  for (onnx::ValueInfoProto &value : values)
    if (isNarrowFloat(value.type().tensor_type().elem_type()))
      value.mutable_type()->mutable_tensor_type()->set_elem_type(TensorProto::FLOAT);
}

void widen(onnx::AttributeProto &attribute) {
  static const std::set<std::string> kTypeAttributes = {
      "to", "dtype", "output_dtype", "precision", "stash_type", "softmax_precision"};
  // A MatMulNBits may allow its input to be rounded to eight bits.
  if (attribute.name() == "accuracy_level")
    attribute.set_i(0);
  if (attribute.has_g())
    widen(*attribute.mutable_g());
  if (kTypeAttributes.contains(attribute.name()) && isNarrowFloat(attribute.i()))
    attribute.set_i(TensorProto::FLOAT);
  if (isNarrowFloat(attribute.t().data_type())) {
    Tensor wide = tensorFromProto(attribute.t()).convert(ElementType::Float32);
    TensorProto &proto = *attribute.mutable_t();
    proto.set_data_type(TensorProto::FLOAT);
    proto.clear_int32_data();
    proto.set_raw_data(wide.bytes().data(), wide.bytes().size());
  }
}

void widen(Repeated<onnx::NodeProto> &nodes) {
  for (onnx::NodeProto &node : nodes)
    for (onnx::AttributeProto &attribute : *node.mutable_attribute())
      widen(attribute);
}

/// Makes every 16-bit float a float32. An initializer gets a Cast, which serves external data too.
void widen(onnx::GraphProto &graph) {
  widen(*graph.mutable_input());
  widen(*graph.mutable_output());
  widen(*graph.mutable_node());
  widen(*graph.mutable_value_info());

  Repeated<onnx::NodeProto> &nodes = *graph.mutable_node();
  int original = nodes.size();
  for (TensorProto &initializer : *graph.mutable_initializer()) {
    if (!isNarrowFloat(initializer.data_type()))
      continue;
    onnx::NodeProto &cast = *nodes.Add();
    cast.set_op_type("Cast");
    cast.add_output(initializer.name());
    initializer.mutable_name()->append(" (before widening)");
    cast.add_input(initializer.name());
    onnx::AttributeProto &to = *cast.add_attribute();
    to.set_name("to");
    to.set_type(onnx::AttributeProto::INT);
    to.set_i(TensorProto::FLOAT);
  }
  std::rotate(nodes.pointer_begin(), nodes.pointer_begin() + original, nodes.pointer_end());
}

void dropInitializersFromInputs(onnx::GraphProto &graph) {
  std::set<std::string> constants;
  for (const TensorProto &initializer : graph.initializer())
    constants.insert(initializer.name());
  Repeated<onnx::ValueInfoProto> &inputs = *graph.mutable_input();
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(),
                              [&](const auto &input) { return constants.contains(input.name()); }),
               inputs.end());
}

/// The compiler takes two nodes of one name, and ONNX Runtime does not.
void dropRepeatedNames(onnx::GraphProto &graph) {
  std::set<std::string> names;
  for (onnx::NodeProto &node : *graph.mutable_node())
    if (!names.insert(node.name()).second)
      node.clear_name();
}

void limitOpsets(Repeated<onnx::OperatorSetIdProto> &opsets) {
  for (onnx::OperatorSetIdProto &opset : opsets)
    if (opset.domain().empty() || opset.domain() == "ai.onnx")
      opset.set_version(std::min(opset.version(), kMaxOpset));
}

void prepare(onnx::ModelProto &model) {
  model.set_ir_version(std::clamp(model.ir_version(), kMinIrVersion, kMaxIrVersion));
  limitOpsets(*model.mutable_opset_import());
  dropInitializersFromInputs(*model.mutable_graph());
  dropRepeatedNames(*model.mutable_graph());
  widen(*model.mutable_graph());
  for (onnx::FunctionProto &function : *model.mutable_functions()) {
    limitOpsets(*function.mutable_opset_import());
    widen(*function.mutable_node());
    widen(*function.mutable_value_info());
  }
}

void expose(onnx::GraphProto &graph, std::span<const std::string> names) {
  std::set<std::string> outputs;
  for (const onnx::ValueInfoProto &output : graph.output())
    outputs.insert(output.name());
  for (const std::string &name : names)
    if (outputs.insert(name).second)
      graph.add_output()->set_name(name);
}

std::string errorInputOf(const std::string &value) { return value + " (its error)"; }

/// Makes each value the sum of what its node gives and of a new input.
void disturb(onnx::GraphProto &graph, const std::set<std::string> &names) {
  Repeated<onnx::NodeProto> nodes;
  for (onnx::NodeProto &original : *graph.mutable_node()) {
    onnx::NodeProto &node = *nodes.Add() = std::move(original);
    for (std::string &output : *node.mutable_output()) {
      if (!names.contains(output))
        continue;
      onnx::ValueInfoProto &error = *graph.add_input();
      error.set_name(errorInputOf(output));
      error.mutable_type()->mutable_tensor_type()->set_elem_type(TensorProto::FLOAT);
      onnx::NodeProto &add = *nodes.Add();
      add.set_op_type("Add");
      add.add_output(output);
      add.add_input(output.append(" (without its error)"));
      add.add_input(error.name());
    }
  }
  graph.mutable_node()->Swap(&nodes);
}

onnx::ModelProto parse(const std::filesystem::path &path, const ReferenceOptions &options) {
  onnx::ModelProto model;
  if (!model.ParseFromString(options.bytes ? *options.bytes : asText(readFile(path))))
    throw InputError("{} is not an ONNX model", path.string());
  return model;
}

} // namespace

Reference::Reference(const std::filesystem::path &path, const ReferenceOptions &options)
    : Reference(parse(path, options), path, options) {}

Reference::Reference(onnx::ModelProto model, const std::filesystem::path &path,
                     const ReferenceOptions &options)
    : disturbed(options.disturbed), frozen(options.frozen) {
  hints = findInputHints(model.graph(), initializersOf(model.graph()));
  try {
    prepare(model);
    for (const onnx::ValueInfoProto &input : model.graph().input())
      graphInputs.push_back(input.name());
    expose(*model.mutable_graph(), options.exposed);
    disturb(*model.mutable_graph(), {disturbed.begin(), disturbed.end()});
    makeProductsExact(model);
    // ONNX Runtime makes two more copies of the weights, so ours goes first.
    const std::string bytes = onnx::ModelProto(std::move(model)).SerializeAsString();
    session.emplace(asBytes(bytes),
                    OnnxSession::Options{.optimize = false,
                                         .dataFile = options.dataFile,
                                         .data = options.data,
                                         .dataFolder = absolute(path).parent_path()});
  } catch (const InputError &error) {
    throw InputError("{}: there is no reference to check against. {}", path.string(), error.what());
  }
}

TensorMap Reference::run(const TensorMap &inputs, const TensorMap &errors) {
  TensorMap values = frozen;
  values.insert(inputs.begin(), inputs.end());
  for (const std::string &name : disturbed) {
    auto error = errors.find(name);
    values[errorInputOf(name)] =
        error == errors.end() ? Tensor(ElementType::Float32, {}) : error->second;
  }
  return session->run(values);
}

} // namespace deploy::runtime
