// Keeps ONNX Runtime's integer products exact on every processor.
#include "support/onnx/ExactProducts.h"

#include "support/Error.h"
#include "support/Text.h"

#include <onnx/inliner/inliner.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>

namespace deploy {
namespace {

using onnx::TensorProto;
using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

/// The positions of a quantised operand and of its zero point among a node's inputs.
struct Operand {
  int values, zeroPoint;
};

struct Product {
  std::string_view op;
  /// None if the op quantises floats itself, which it does to uint8.
  std::optional<Operand> left;
  Operand right;
};

/// The standard's ops, and then those of the domain com.microsoft.
constexpr auto kProducts = std::to_array<Product>({
    {"MatMulInteger", {{0, 2}}, {1, 3}},
    {"ConvInteger", {{0, 2}}, {1, 3}},
    {"QLinearMatMul", {{0, 2}}, {3, 5}},
    {"QLinearConv", {{0, 2}}, {3, 5}},
    {"QGemm", {{0, 2}}, {3, 5}},
    {"MatMulIntegerToFloat", {{0, 4}}, {1, 5}},
    {"QAttention", {{0, 6}}, {1, 7}},
    {"DynamicQuantizeMatMul", {}, {1, 3}},
    {"DynamicQuantizeLSTM", {}, {1, 9}},
    {"DynamicQuantizeLSTM", {}, {2, 11}},
});

/// With an `accuracy_level`, it rounds its float operand in a way that depends on the processor.
constexpr std::string_view kBlockProduct = "MatMulNBits";

bool hasProducts(const Nodes &nodes) {
  return std::ranges::any_of(nodes, [](const onnx::NodeProto &node) {
    return node.op_type() == kBlockProduct ||
           std::ranges::count(kProducts, node.op_type(), &Product::op) != 0 ||
           std::ranges::any_of(node.attribute(), [](const auto &attribute) {
             return hasProducts(attribute.g().node());
           });
  });
}

/// Rewrites one graph, and with a copy of itself each graph within.
class Rewriter {
public:
  void rewrite(onnx::GraphProto &graph);

private:
  void noteTypes(const onnx::GraphProto &graph);
  bool isInt8(const onnx::NodeProto &node, Operand operand) const;
  void makeUnsigned(onnx::NodeProto &node, Operand operand);
  std::string addShifted(const std::string &value);
  std::string addOffset(TensorProto::DataType type);
  std::string addCast(const std::string &value, TensorProto::DataType type);
  onnx::NodeProto &addNode(const char *op, std::initializer_list<std::string> inputs);

  std::map<std::string, int> elementTypes;
  /// The graph's nodes so far.
  Nodes nodes;
  int nextName = 0;
};

void Rewriter::noteTypes(const onnx::GraphProto &graph) {
  for (const auto *values : {&graph.input(), &graph.output(), &graph.value_info()})
    for (const onnx::ValueInfoProto &value : *values)
      if (int type = value.type().tensor_type().elem_type())
        elementTypes[value.name()] = type;
  for (const TensorProto &initializer : graph.initializer())
    elementTypes[initializer.name()] = initializer.data_type();
}

/// ONNX infers no type for the result of another domain's op, but a zero point has the same one.
bool Rewriter::isInt8(const onnx::NodeProto &node, Operand operand) const {
  return std::ranges::any_of(std::array{operand.values, operand.zeroPoint}, [&](int input) {
    auto type =
        input < node.input_size() ? elementTypes.find(node.input(input)) : elementTypes.end();
    return type != elementTypes.end() && type->second == TensorProto::INT8;
  });
}

onnx::NodeProto &Rewriter::addNode(const char *op, std::initializer_list<std::string> inputs) {
  onnx::NodeProto &node = *nodes.Add();
  node.set_op_type(op);
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.add_output(std::format("unsigned operand #{}", nextName++));
  return node;
}

std::string Rewriter::addOffset(TensorProto::DataType type) {
  constexpr int kOffset = 128;
  onnx::NodeProto &constant = addNode("Constant", {});
  onnx::AttributeProto &value = *constant.add_attribute();
  value.set_name("value");
  value.set_type(onnx::AttributeProto::TENSOR);
  value.mutable_t()->set_data_type(type);
  value.mutable_t()->add_int32_data(kOffset);
  return constant.output(0);
}

std::string Rewriter::addCast(const std::string &value, TensorProto::DataType type) {
  onnx::NodeProto &cast = addNode("Cast", {value});
  onnx::AttributeProto &to = *cast.add_attribute();
  to.set_name("to");
  to.set_type(onnx::AttributeProto::INT);
  to.set_i(type);
  return cast.output(0);
}

std::string Rewriter::addShifted(const std::string &value) {
  const onnx::NodeProto &sum =
      addNode("Add", {addCast(value, TensorProto::INT32), addOffset(TensorProto::INT32)});
  return addCast(sum.output(0), TensorProto::UINT8);
}

void Rewriter::makeUnsigned(onnx::NodeProto &node, Operand operand) {
  while (node.input_size() <= operand.zeroPoint)
    node.add_input();
  const std::string zeroPoint = node.input(operand.zeroPoint);
  node.set_input(operand.values, addShifted(node.input(operand.values)));
  node.set_input(operand.zeroPoint,
                 zeroPoint.empty() ? addOffset(TensorProto::UINT8) : addShifted(zeroPoint));
}

void Rewriter::rewrite(onnx::GraphProto &graph) {
  noteTypes(graph);
  for (onnx::NodeProto &node : *graph.mutable_node()) {
    for (onnx::AttributeProto &attribute : *node.mutable_attribute()) {
      if (node.op_type() == kBlockProduct && attribute.name() == "accuracy_level")
        attribute.set_i(0);
      if (!attribute.has_g())
        continue;
      Rewriter inner;
      inner.elementTypes = elementTypes;
      inner.nextName = nextName;
      inner.rewrite(*attribute.mutable_g());
      nextName = inner.nextName;
    }
    for (const auto &[op, left, right] : kProducts)
      if (op == node.op_type() && isInt8(node, right) && !(left && isInt8(node, *left)))
        makeUnsigned(node, right);
    *nodes.Add() = std::move(node);
  }
  graph.mutable_node()->Swap(&nodes);
}

/// ONNX Runtime infers shapes itself, and refuses a model whose own differ.
void forgetShapes(onnx::GraphProto &graph) {
  for (auto *values : {graph.mutable_value_info(), graph.mutable_output()})
    for (onnx::ValueInfoProto &value : *values)
      if (value.type().has_tensor_type())
        value.mutable_type()->mutable_tensor_type()->clear_shape();
  for (onnx::NodeProto &node : *graph.mutable_node())
    for (onnx::AttributeProto &attribute : *node.mutable_attribute())
      if (attribute.has_g())
        forgetShapes(*attribute.mutable_g());
}

} // namespace

void makeProductsExact(onnx::ModelProto &model) try {
  // A function's operands have types only where it is called.
  if (std::ranges::any_of(model.functions(),
                          [](const auto &function) { return hasProducts(function.node()); }))
    onnx::inliner::InlineLocalFunctions(model);
  if (!hasProducts(model.graph().node()))
    return;
  onnx::shape_inference::InferShapes(model);
  Rewriter().rewrite(*model.mutable_graph());
  forgetShapes(*model.mutable_graph());
} catch (const std::runtime_error &error) {
  throw InputError("the types of a quantised product cannot be inferred: {}",
                   printable(error.what()));
}

} // namespace deploy
