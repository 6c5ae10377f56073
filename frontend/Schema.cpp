// What libonnx knows of an op: its signature, its shape inference and its definition as a function.

#include "frontend/Schema.h"

#include "bundle/ElementType.h"
#include "frontend/Limits.h"
#include "support/Error.h"

#include "onnx/shape_inference/implementation.h"

namespace deploy::frontend {

// Inference reads the data of shapes, axes and scales, and never of anything larger.
constexpr int64_t kMaxInspectedElements = 4096;

const onnx::OpSchema *findSchema(const Node &node) {
  const std::string &domain = node.proto.domain();
  const auto &versions = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  if (!versions.contains(domain))
    return nullptr;
  if (!node.opsets.contains(domain))
    throw InputError("{} is of the domain {}, which the model does not import", node.describe(),
                     quote(domain));
  int64_t version = node.opsets.at(domain);
  int newest = versions.at(domain).second;
  if (version < 1 || version > newest)
    throw InputError("{} is of opset {}, and this compiler knows opsets up to {}", node.describe(),
                     version, newest);
  auto schemaAt = [&](int64_t opset) {
    return onnx::OpSchemaRegistry::Schema(node.op(), static_cast<int>(opset), domain);
  };
  if (domain.empty() && version < kOldestOpset && schemaAt(version) != schemaAt(kOldestOpset))
    throw InputError("{} is of opset {}; convert the model to opset {} or later with "
                     "onnx.version_converter",
                     node.describe(), version, kOldestOpset);
  // ONNX Runtime had some ops before the standard did, and models use them at those opsets.
  for (int64_t opset = version; opset <= newest; ++opset)
    if (const onnx::OpSchema *schema = schemaAt(opset); schema && !schema->Deprecated())
      return schema;
  return nullptr;
}

/// libonnx divides by these attributes, or indexes or allocates with them, without a check.
static void checkAttributes(const onnx::NodeProto &node) {
  for (const onnx::AttributeProto &attribute : node.attribute()) {
    const std::string &name = attribute.name();
    bool isAxis = name == "axis";
    bool isCount = name.ends_with("_num_heads") || name == "blocksize" || name == "group";
    if ((isAxis && (attribute.i() < -kMaxRank || attribute.i() > kMaxRank)) ||
        (isCount && (attribute.i() < 1 || attribute.i() > kMaxTensorElements)) ||
        (name == "num_outputs" && attribute.i() > node.output_size()))
      throw std::out_of_range(std::format("its attribute {} is {}", name, attribute.i()));
  }
}

/// Inference gives the result an axis for each element of a shape, even of one that it cannot read.
static void checkShapeOperands(const Node &node, const onnx::OpSchema &schema) {
  for (auto [formal, input] : llvm::zip(schema.inputs(), node.inputs)) {
    if (!input || !(formal.GetName().ends_with("shape") || node.is("ConstantOfShape")))
      continue;
    if (int64_t axes = Tensor{.shape = input->shape().value_or(Shape())}.size(); axes > kMaxRank)
      throw std::out_of_range(std::format("it asks for {} axes; the limit is {}", axes, kMaxRank));
  }
}

/// Negative axes came with opset 11. Exporters wrote them earlier, and ONNX Runtime takes them.
static void countAxesFromStart(Node &node, const onnx::OpSchema &schema) {
  constexpr int kFirstWithNegativeAxes = 11;
  const GraphValue *first = node.inputs.empty() ? nullptr : node.inputs.front();
  if (schema.SinceVersion() >= kFirstWithNegativeAxes || !first ||
      !first->type.tensor_type().has_shape())
    return;
  int64_t rank = first->type.tensor_type().shape().dim_size() + int64_t(node.is("OneHot"));
  for (onnx::AttributeProto &attribute : *node.proto.mutable_attribute()) {
    if (attribute.name() == "axis" && attribute.i() < 0 && attribute.i() >= -rank)
      attribute.set_i(attribute.i() + rank);
    int64_t axes = rank + (node.is("Unsqueeze") ? attribute.ints_size() : 0);
    for (int64_t &axis : *attribute.mutable_ints())
      axis += attribute.name() == "axes" && axis < 0 && axis >= -axes ? axes : 0;
  }
}

static void runInference(Node &node, const onnx::OpSchema &schema, const Model &model) {
  namespace inference = onnx::shape_inference;
  std::unordered_map<std::string, onnx::TypeProto *> types;
  std::unordered_map<std::string, const onnx::TensorProto *> data;
  std::deque<onnx::TensorProto> protos;
  for (GraphValue *input : node.inputs) {
    if (!input)
      continue;
    if (input->type.value_case() == onnx::TypeProto::VALUE_NOT_SET)
      return;
    types[input->name] = &input->type;
    if (input->constant && input->constant->size() <= kMaxInspectedElements)
      data[input->name] = &protos.emplace_back(input->constant->toProto(input->name));
  }
  inference::ModelLocalFunctionsMap functions;
  if (!subgraphsOf(node.proto).empty())
    for (const onnx::FunctionProto &function : model.proto.functions())
      functions[function.domain() + ":" + function.name()] = &function;
  inference::GraphInferenceContext scope(types, {node.opsets.begin(), node.opsets.end()}, nullptr,
                                         functions);
  const onnx::ShapeInferenceOptions options;
  // Inference writes into subgraphs, which go to ONNX Runtime as the model has them.
  onnx::NodeProto copy = node.proto;
  // Some inference functions have another default than their schema, or none.
  for (const auto &[name, attribute] : schema.attributes())
    if (attribute.default_value.has_type() && !findAttribute(copy, name))
      *copy.add_attribute() = attribute.default_value;
  inference::InferenceContextImpl context(copy, types, data, {}, options, nullptr, &scope);
  schema.GetTypeAndShapeInferenceFunction()(context);
  schema.CheckInputOutputType(context);
  for (auto [output, type] : llvm::zip_equal(node.outputs, context.allOutputTypes_))
    if (output)
      output->type = type;
}

bool inferTypes(Node &node, const onnx::OpSchema &schema, const Model &model) {
  try {
    schema.Verify(node.proto);
    checkAttributes(node.proto);
    checkShapeOperands(node, schema);
    countAxesFromStart(node, schema);
    runInference(node, schema, model);
    return true;
  } catch (const std::exception &error) {
    if (!subgraphsOf(node.proto).empty())
      return false;
    std::string inputs;
    for (const GraphValue *input : node.inputs)
      if (std::optional<Shape> shape = input ? input->shape() : std::nullopt)
        inputs += std::format("{}{} {}", inputs.empty() ? "; its inputs are " : ", ",
                              typeName(input->elementType()), bundle::formatShape(*shape));
    throw InputError("{} is not valid: {}{}", node.describe(), printable(error.what()), inputs);
  }
}

std::optional<onnx::FunctionProto> standardFunction(const Node &node,
                                                    const onnx::OpSchema &schema) {
  int version =
      std::max(static_cast<int>(node.opsets.at(node.proto.domain())), schema.SinceVersion());
  onnx::FunctionProto function;
  if (schema.HasContextDependentFunction()) {
    std::vector<onnx::TypeProto> types;
    types.reserve(node.inputs.size());
    for (const GraphValue *input : node.inputs)
      types.push_back(input ? input->type : onnx::TypeProto());
    try {
      if (!schema.BuildContextDependentFunction(
              onnx::FunctionBodyBuildContextImpl(node.proto, types), function, version))
        return std::nullopt;
    } catch (const std::exception &) {
      // There is no body for this opset.
      return std::nullopt;
    }
  } else if (const onnx::FunctionProto *fixed = schema.GetFunction(version)) {
    function = *fixed;
  } else {
    return std::nullopt;
  }
  for (const auto &[name, attribute] : schema.attributes())
    if (attribute.default_value.has_type())
      *function.add_attribute_proto() = attribute.default_value;
  return function;
}

} // namespace deploy::frontend
