// Cuts out the part of a model that computes some of its values, to be run on made-up inputs.

#include "frontend/Part.h"

#include "frontend/Fold.h"
#include "frontend/Protos.h"

#include "onnx/shape_inference/implementation.h"

namespace deploy::frontend {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using Names = std::set<std::string>;

/// ONNX Runtime leaves a division of integers to the processor, which ends the process at a zero.
bool isSafeDivisor(const Tensor &divisor) {
  return isFloat(divisor.type) ||
         (divisor.isNumeric() &&
          llvm::none_of(divisor.integers(), [](int64_t x) { return x == 0 || x == -1; }));
}

/// Whether no node loops, and each divides only by one of `safe`, by a float or by a safe constant.
bool areSafe(const Nodes &nodes, Names safe);

bool isSafe(const onnx::GraphProto &graph, Names safe) {
  for (const auto *values : {&graph.input(), &graph.value_info(), &graph.output()})
    for (const onnx::ValueInfoProto &value : *values)
      if (isFloat(value.type().tensor_type().elem_type()))
        safe.insert(value.name());
  return areSafe(graph.node(), std::move(safe));
}

bool areSafe(const Nodes &nodes, Names safe) {
  for (const onnx::NodeProto &node : nodes) {
    const std::string &op = node.op_type();
    if (const onnx::AttributeProto *value =
            op == "Constant" ? findAttribute(node, "value") : nullptr;
        value && node.output_size() == 1 && value->t().dims().size() <= 1 &&
        bitWidth(value->t().data_type()))
      if (onnx::TensorProto copy = value->t(); isSafeDivisor(Tensor::take(copy)))
        safe.insert(node.output(0));
    bool divides = (op == "Div" || op == "Mod") && node.input_size() == 2;
    if (op == "Loop" || (divides && !safe.contains(node.input(1))) ||
        !llvm::all_of(subgraphsOf(node), [&](const auto *graph) { return isSafe(*graph, safe); }))
      return false;
  }
  return true;
}

bool isSafe(onnx::ModelProto &part, const Names &safeConstants) {
  if (!llvm::all_of(part.functions(), [](auto &function) { return areSafe(function.node(), {}); }))
    return false;
  if (isSafe(part.graph(), safeConstants))
    return true;
  try {
    onnx::shape_inference::InferShapes(part);
  } catch (const std::exception &) {
    return false;
  }
  return isSafe(part.graph(), safeConstants);
}

void seed(onnx::NodeProto &node) {
  if (!isRandom(node) || node.op_type() == "Dropout" || findAttribute(node, "seed"))
    return;
  onnx::AttributeProto &attribute = *node.add_attribute();
  attribute.set_name("seed");
  attribute.set_type(onnx::AttributeProto::FLOAT);
  attribute.set_f(1);
}

} // namespace

std::optional<Part> extractPart(const Model &model, const Names &values) {
  onnx::ModelProto part;
  part.set_ir_version(model.proto.ir_version());
  *part.mutable_opset_import() = model.proto.opset_import();
  *part.mutable_functions() = model.proto.functions();
  onnx::GraphProto &graph = *part.mutable_graph();
  *graph.mutable_input() = model.proto.graph().input();
  Names needed = values;
  for (const onnx::NodeProto &node : llvm::reverse(model.proto.graph().node())) {
    auto isNeeded = [&](const std::string &name) { return !name.empty() && needed.contains(name); };
    if (llvm::none_of(node.output(), isNeeded))
      continue;
    seed(*graph.add_node() = node);
    needed.insert(node.input().begin(), node.input().end());
    llvm::copy(capturedNames(node), std::inserter(needed, needed.end()));
    for (const std::string &name : node.output())
      if (values.contains(name))
        graph.add_output()->set_name(name);
  }
  std::reverse(graph.mutable_node()->pointer_begin(), graph.mutable_node()->pointer_end());

  size_t bytes = part.ByteSizeLong();
  constexpr size_t kLargeTableBytes = 1 << 20;
  llvm::ArrayRef<char> table;
  Names safeConstants;
  for (const auto &[name, tensor] : model.initializers) {
    if (!needed.contains(name))
      continue;
    // The reference widens some of them.
    if (bytes += tensor.bytes.size(); bytes > INT32_MAX / 2)
      return std::nullopt;
    bool isLent = table.empty() && isFloat(tensor.type) && tensor.bytes.size() >= kLargeTableBytes;
    table = isLent ? tensor.bytes : table;
    *graph.add_initializer() =
        isLent ? makeExternal(tensor, name, Part::kDataFile, 0) : tensor.toProto(name);
    if (tensor.shape.size() <= 1 ? isSafeDivisor(tensor) : isFloat(tensor.type))
      safeConstants.insert(name);
  }
  if (graph.output().empty() || !isSafe(part, safeConstants))
    return std::nullopt;
  return Part{std::move(part), table};
}

} // namespace deploy::frontend
