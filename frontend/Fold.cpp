// Computes at compile time the nodes that do not depend on the inputs' values.

#include "frontend/Fold.h"

#include "frontend/OnnxRuntime.h"
#include "frontend/Protos.h"
#include "support/Error.h"

namespace deploy::frontend {

// A result is stored if it is this small, or at most this many times the size of its inputs.
constexpr int64_t kAlwaysFoldedBytes = 16 << 20;
constexpr int64_t kMaxGrowth = 8;
// The NPU takes a uniform tensor as one number, so a larger one is stored only for other folds.
constexpr int64_t kAlwaysExpandedBytes = 256 << 10;
// All results together may take this much, and kMaxGrowth times the model's weights.
constexpr int64_t kBaseBudgetBytes = 256 << 20;
// A second or so of ONNX Runtime's time.
constexpr double kMaxWindowSteps = 0x1p31;
constexpr size_t kMaxSignatureBytes = 1024;

static bool isOneOf(const Node &node, std::initializer_list<std::string_view> ops) {
  return llvm::any_of(ops, [&](std::string_view op) { return node.is(op); });
}

bool isRandom(const onnx::NodeProto &node) {
  const std::string &op = node.op_type();
  return op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial" ||
         (op == "Dropout" && node.input_size() > 2);
}

bool isConstant(const Node &node) {
  return !isRandom(node.proto) && llvm::all_of(node.inputs, [](const GraphValue *input) {
    return !input || input->constant;
  });
}

static std::optional<Tensor> foldShapeQuery(const Node &node) {
  std::optional<Shape> shape = node.inputs.front()->shape();
  if (!shape)
    return std::nullopt;
  if (node.is("Size"))
    return Tensor::fromIntegers({}, Tensor{.shape = *shape}.size());
  auto bound = [&, rank = std::ssize(*shape)](const char *name, int64_t fallback) {
    const onnx::AttributeProto *attribute = findAttribute(node.proto, name);
    int64_t axis = attribute ? attribute->i() : fallback;
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t start = bound("start", 0);
  int64_t count = std::max<int64_t>(bound("end", INT64_MAX) - start, 0);
  return Tensor::fromIntegers({count}, llvm::ArrayRef(*shape).slice(start, count));
}

/// The one output of a node that needs no arithmetic.
static std::optional<Tensor> foldDirectly(Node &node) {
  if (node.outputs.size() != 1 || !node.outputs.front())
    return std::nullopt;
  if (isOneOf(node, {"Shape", "Size"}))
    return foldShapeQuery(node);
  const GraphValue &output = *node.outputs.front();
  std::optional<Shape> shape = output.shape();
  if (!shape || !bitWidth(output.elementType()))
    return std::nullopt;
  if (llvm::is_contained(*shape, 0))
    return Tensor{output.elementType(), *shape};
  if (node.is("Constant") && node.proto.attribute_size() == 1 && node.proto.attribute(0).has_t())
    return Tensor::take(*node.proto.mutable_attribute(0)->mutable_t());
  if (isOneOf(node, {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}) &&
      isConstant(node)) {
    Tensor reshaped = *node.inputs.front()->constant;
    int64_t size = reshaped.size();
    reshaped.shape = *shape;
    if (reshaped.size() == size)
      return reshaped;
  }
  return std::nullopt;
}

Folder::Folder(const Model &model) : model(model), budgetBytes(kBaseBudgetBytes) {
  for (const auto &[name, tensor] : model.initializers)
    budgetBytes += kMaxGrowth * std::ssize(tensor.bytes);
  const onnx::GraphProto &graph = model.proto.graph();
  std::set<std::string> varying, mayFeedConstants;
  for (const onnx::ValueInfoProto &input : graph.input())
    varying.insert(input.name());
  for (const onnx::NodeProto &node : graph.node()) {
    bool varies =
        node.op_type() != "Shape" && node.op_type() != "Size" &&
        llvm::any_of(node.input(), [&](const auto &name) { return varying.contains(name); });
    if (varies)
      varying.insert(node.output().begin(), node.output().end());
    (varies ? readOnlyAtRunTime : mayFeedConstants)
        .insert(node.input().begin(), node.input().end());
    for (std::string &name : capturedNames(node))
      mayFeedConstants.insert(std::move(name));
  }
  for (const onnx::ValueInfoProto &output : graph.output())
    mayFeedConstants.insert(output.name());
  for (const std::string &name : mayFeedConstants)
    readOnlyAtRunTime.erase(name);
}

/// How many elements a convolution or a pool reads for each that it writes; 1 for any other op.
static double windowSize(const Node &node) {
  double size = 1;
  const GraphValue *weights = node.is("QLinearConv") ? node.inputs[3]
                              : isOneOf(node, {"Conv", "ConvInteger", "ConvTranspose"})
                                  ? node.inputs[1]
                                  : nullptr;
  if (weights)
    for (int64_t side :
         llvm::drop_begin(weights->constant->shape, !weights->constant->shape.empty()))
      size *= static_cast<double>(side);
  else if (const onnx::AttributeProto *kernel = findAttribute(node.proto, "kernel_shape"))
    for (int64_t side : kernel->ints())
      size *= static_cast<double>(side);
  return size;
}

bool Folder::isWorthStoring(const Node &node) const {
  // A loop's trip count is the model's to choose, and so would be our compile time.
  if (!subgraphsOf(node.proto).empty())
    return false;
  int64_t inputBytes = 0;
  for (const GraphValue *input : node.inputs)
    inputBytes += input ? std::ssize(input->constant->bytes) : 0;
  // The integer multiplier needs quantised weights as they are.
  if (node.is("DequantizeLinear") && bitWidth(node.inputs.front()->elementType()) == 8 &&
      node.inputs.front()->constant->shape.size() >= 2)
    return false;
  int64_t outputBytes = 0;
  for (const GraphValue *output : node.outputs) {
    if (!output)
      continue;
    // Only the size of a selection is bounded when its shape is not known.
    if (!output->shape() && node.is("NonZero")) {
      const Tensor &input = *node.inputs.front()->constant;
      return input.size() * std::ssize(input.shape) <= kAlwaysFoldedBytes;
    }
    if (!output->shape())
      return isOneOf(node, {"Compress", "Unique"}) && inputBytes <= kAlwaysFoldedBytes;
    Tensor result{output->elementType(), *output->shape()};
    if (static_cast<double>(result.size()) * windowSize(node) > kMaxWindowSteps)
      return false;
    outputBytes += static_cast<int64_t>(result.expectedBytes());
  }
  if (node.is("ConstantOfShape") && outputBytes > kAlwaysExpandedBytes &&
      node.outputs.front()->elementType() == onnx::TensorProto::FLOAT &&
      readOnlyAtRunTime.contains(node.proto.output(0)))
    return false;
  return outputBytes <=
         std::min(budgetBytes, std::max(kAlwaysFoldedBytes, kMaxGrowth * inputBytes));
}

/// ONNX Runtime leaves these two divisions to the processor, which ends the process.
static void checkIntegerDivision(const Node &node) {
  if (!isOneOf(node, {"Div", "Mod"}))
    return;
  const Tensor &dividend = *node.inputs[0]->constant;
  const Tensor &divisor = *node.inputs[1]->constant;
  if (isFloat(divisor.type) || !divisor.isNumeric())
    return;
  int64_t lowest = dividend.type == onnx::TensorProto::INT32 ? INT32_MIN : INT64_MIN;
  if (llvm::is_contained(divisor.integers(), 0))
    throw InputError("{} divides an integer by zero", node.describe());
  if (llvm::is_contained(divisor.integers(), -1) && llvm::is_contained(dividend.integers(), lowest))
    throw InputError("{} divides {} by -1, which overflows", node.describe(), lowest);
}

/// What decides a constant node's outputs, as a string; or nothing if its inputs are large.
static std::optional<std::string> signatureOf(const Node &node) {
  onnx::NodeProto anonymous = node.proto;
  anonymous.clear_doc_string();
  anonymous.clear_metadata_props();
  anonymous.set_name(std::to_string(node.opsets.contains("") ? node.opsets.at("") : 0));
  for (std::string &name : *anonymous.mutable_output())
    name.resize(name.empty() ? 0 : 1);
  for (auto [name, input] : llvm::zip(*anonymous.mutable_input(), node.inputs)) {
    if (input && input->constant->bytes.size() > kMaxSignatureBytes)
      return std::nullopt;
    name = input ? input->constant->toProto("").SerializeAsString() : "";
  }
  return anonymous.SerializeAsString();
}

std::optional<std::vector<Tensor>> Folder::evaluate(const Node &node) {
  checkIntegerDivision(node);
  std::optional<std::string> signature = signatureOf(node);
  if (signature && resultsBySignature.contains(*signature))
    return resultsBySignature[*signature];
  std::optional<std::vector<Tensor>> results = evaluateOnCpu(node, model);
  if (!results)
    return std::nullopt;
  for (const Tensor &result : *results)
    budgetBytes -= std::ssize(result.bytes);
  if (signature)
    resultsBySignature[*signature] = *results;
  return results;
}

bool Folder::fold(Node &node) {
  std::optional<std::vector<Tensor>> results;
  if (std::optional<Tensor> result = foldDirectly(node))
    results = {*result};
  else if (isConstant(node) && isWorthStoring(node))
    results = evaluate(node);
  if (!results)
    return false;
  for (auto [output, tensor] : llvm::zip_equal(node.outputs, *results))
    if (output)
      *output = {output->name, makeTensorType(tensor.type, tensor.shape), tensor};
  return true;
}

} // namespace deploy::frontend
