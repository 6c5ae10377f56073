// A dynamically quantised model as a float one.
#include "frontend/Unrounded.h"

#include "frontend/Protos.h"

#include "llvm/ADT/StringMap.h"

namespace deploy::frontend {
namespace {

using onnx::NodeProto;

constexpr const char *kDomain = "deploy.unrounded", *kMicrosoft = "com.microsoft";

/// Which inputs of a product are its activation's scale and zero point, and its weights'. The
/// activation and the weights come first.
struct Form {
  int scale, zero, weightScale, weightZero;
  /// The op that takes floats, and those of the further inputs that it keeps.
  const char *domain, *op;
  std::vector<int> kept;
};
constexpr int kNone = -1;

const Form *formOf(const NodeProto &node) {
  static const std::map<std::pair<std::string, std::string>, Form> kForms = {
      {{"", "MatMulInteger"}, {kNone, 2, kNone, 3, "", "MatMul"}},
      {{"", "ConvInteger"}, {kNone, 2, kNone, 3, "", "Conv"}},
      {{kMicrosoft, "MatMulIntegerToFloat"}, {2, 4, 3, 5, kDomain, "Linear", {6}}},
      {{kMicrosoft, "DynamicQuantizeMatMul"}, {kNone, kNone, 2, 3, kDomain, "Linear", {4}}},
      {{kMicrosoft, "QAttention"}, {3, 6, 4, 7, kMicrosoft, "Attention", {2, 5, 8}}}};
  auto form = kForms.find({canonicalDomain(node.domain()), node.op_type()});
  return form == kForms.end() ? nullptr : &form->second;
}

std::string inputOrNone(const NodeProto &node, int index) {
  return index == kNone ? "" : inputOf(node, index);
}

bool is(const NodeProto *node, std::string_view op) {
  return node && canonicalDomain(node->domain()).empty() && node->op_type() == op;
}

bool rounds(const NodeProto &node) {
  return (is(&node, "DynamicQuantizeLinear") && node.output_size() == 3) ||
         (formOf(node) && formOf(node)->zero == kNone);
}

void passOn(NodeProto &node, const std::string &value) {
  NodeProto identity = makeNode("Identity", {value}, node.output(0));
  identity.set_name(node.name());
  node = std::move(identity);
}

/// A product with a bias, as one node.
void addLinear(Model &model) {
  onnx::FunctionProto &function = *model.proto.add_functions();
  function.set_domain(kDomain);
  function.set_name("Linear");
  for (const char *input : {"x", "w", "bias"})
    function.add_input(input);
  function.add_output("y");
  *function.add_node() = makeNode("MatMul", {"x", "w"}, "product");
  *function.add_node() = makeNode("Add", {"product", "bias"}, "y");
  function.add_opset_import()->set_version(model.opsets[""]);

  onnx::OperatorSetIdProto &import = *model.proto.add_opset_import();
  import.set_domain(kDomain);
  import.set_version(model.opsets[kDomain] = 1);
  model.proto.set_ir_version(kIrVersion);
}

class Unrounder {
public:
  explicit Unrounder(Model &model);

  /// Returns whether the node, which rounds, could do without.
  bool unround(NodeProto &node);

private:
  struct Product {
    NodeProto *node = nullptr;
    std::string weightScale;
    /// For a product that gives integers: what multiplies the two scales, and the sums by that.
    NodeProto *scales = nullptr, *scaling = nullptr;
  };

  NodeProto *onlyReader(const NodeProto &node) const;
  std::optional<Product> match(NodeProto &node, const std::string &scale) const;
  bool hasWeights(const Product &product) const;
  void convert(const Product &product);

  Model &model;
  /// Null stands for an output of the graph, and for a subgraph.
  llvm::StringMap<std::vector<NodeProto *>> readers;
  llvm::StringMap<NodeProto *> writers;
};

Unrounder::Unrounder(Model &model) : model(model) {
  for (NodeProto &node : *model.proto.mutable_graph()->mutable_node()) {
    for (const std::string &input : node.input())
      readers[input].push_back(&node);
    for (const std::string &captured : capturedNames(node))
      readers[captured].push_back(nullptr);
    for (const std::string &output : node.output())
      writers[output] = &node;
  }
  for (const onnx::ValueInfoProto &output : model.proto.graph().output())
    readers[output.name()].push_back(nullptr);
}

NodeProto *Unrounder::onlyReader(const NodeProto &node) const {
  std::vector<NodeProto *> all =
      node.output().empty() ? std::vector<NodeProto *>() : readers.lookup(node.output(0));
  return all.size() == 1 ? all.front() : nullptr;
}

/// The other input of a Mul, or nothing.
std::string factorBeside(const NodeProto *node, const std::string &value) {
  if (!is(node, "Mul") || node->input_size() != 2 || !llvm::is_contained(node->input(), value))
    return "";
  return node->input(node->input(0) == value ? 1 : 0);
}

std::optional<Unrounder::Product> Unrounder::match(NodeProto &node,
                                                   const std::string &scale) const {
  const Form &form = *formOf(node);
  Product product{&node, inputOrNone(node, form.weightScale)};
  if (form.weightScale == kNone) {
    const NodeProto *cast = onlyReader(node);
    if (!is(cast, "Cast") || integerOf(*cast, "to") != onnx::TensorProto::FLOAT)
      return std::nullopt;
    if (product.scaling = onlyReader(*cast); !product.scaling)
      return std::nullopt;
    product.scales = writers.lookup(factorBeside(product.scaling, cast->output(0)));
    if (!product.scales || onlyReader(*product.scales) != product.scaling)
      return std::nullopt;
    product.weightScale = factorBeside(product.scales, scale);
  } else if (inputOrNone(node, form.scale) != scale) {
    return std::nullopt;
  }
  return hasWeights(product) ? std::optional(product) : std::nullopt;
}

/// Whether they are constant, with a scale and a zero point for all or for each column.
bool Unrounder::hasWeights(const Product &product) const {
  auto constant = [&](const std::string &name) {
    auto entry = model.initializers.find(name);
    return entry != model.initializers.end() && entry->second.isNumeric() ? &entry->second
                                                                          : nullptr;
  };
  const NodeProto &node = *product.node;
  const Tensor *weights = constant(inputOf(node, 1)), *scale = constant(product.weightScale);
  auto suits = [&](const Tensor *part) {
    return part && part->shape.size() <= 1 &&
           (part->size() == 1 || (weights->shape.size() == 2 && part->size() == weights->shape[1]));
  };
  const std::string zero = inputOf(node, formOf(node)->weightZero);
  return weights && bitWidth(weights->type) == 8 && suits(scale) &&
         scale->type == onnx::TensorProto::FLOAT && (zero.empty() || suits(constant(zero)));
}

void Unrounder::convert(const Product &product) {
  NodeProto &node = *product.node;
  const Form &form = *formOf(node);
  const Tensor codes = model.initializers.at(node.input(1));
  const Tensor &scale = model.initializers.at(product.weightScale);
  const std::string zeroName = inputOf(node, form.weightZero);
  const Tensor zero =
      zeroName.empty() ? Tensor::fromFloats({}, 0.0F) : model.initializers.at(zeroName);
  std::vector<float> values(codes.size());
  const int64_t columns = std::max(scale.size(), zero.size());
  for (int64_t column : llvm::seq(columns)) {
    const double step = scale.number(column % scale.size()),
                 offset = zero.number(column % zero.size());
    for (int64_t index = column; index < std::ssize(values); index += columns)
      values[index] = float((codes.number(index) - offset) * step);
  }
  std::string name = node.input(1);
  while (model.initializers.contains(name) || readers.contains(name) || writers.contains(name))
    name += "_float";
  model.initializers[name] = Tensor::fromFloats(codes.shape, values);

  std::vector<std::string> inputs = {node.input(0), name};
  for (int index : form.kept)
    inputs.push_back(inputOf(node, index));
  while (inputs.back().empty())
    inputs.pop_back();
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  const bool lacksBias = form.domain == std::string_view(kDomain) && inputs.size() == 2;
  node.set_domain(lacksBias ? "" : form.domain);
  node.set_op_type(lacksBias ? "MatMul" : form.op);
  if (node.domain() == kDomain && !model.opsets.contains(kDomain))
    addLinear(model);
  if (product.scaling) {
    passOn(*product.scaling, factorBeside(product.scaling, product.scales->output(0)));
    passOn(*product.scales, product.weightScale);
  }
}

bool Unrounder::unround(NodeProto &node) {
  if (formOf(node)) {
    std::optional<Product> product = match(node, "");
    if (product)
      convert(*product);
    return product.has_value();
  }
  const std::string bytes = node.output(0), scale = node.output(1), zero = node.output(2);
  std::vector<Product> products;
  for (NodeProto *reader : readers.lookup(bytes)) {
    const Form *form = reader ? formOf(*reader) : nullptr;
    if (!form || zero.empty() || scale.empty() || inputOf(*reader, 0) != bytes ||
        inputOrNone(*reader, form->zero) != zero)
      return false;
    std::optional<Product> product = match(*reader, scale);
    if (!product)
      return false;
    products.push_back(*product);
  }
  // Each product reads both once, so nothing else does.
  if (products.empty() || readers.lookup(scale).size() != products.size() ||
      readers.lookup(zero).size() != products.size())
    return false;
  for (const Product &product : products)
    convert(product);
  passOn(node, inputOf(node, 0));
  return true;
}

} // namespace

std::optional<Model> withoutRounding(const Model &model) {
  if (llvm::none_of(model.proto.graph().node(), rounds) || model.opsets.contains(kDomain))
    return std::nullopt;
  Model result = model;
  result.proto.mutable_graph()->clear_value_info();
  Unrounder unrounder(result);
  bool hasChanged = false;
  for (NodeProto &node : *result.proto.mutable_graph()->mutable_node())
    hasChanged |= rounds(node) && unrounder.unround(node);
  return hasChanged ? std::optional(std::move(result)) : std::nullopt;
}

std::optional<Model> withErrorsBeforeRounding(const Model &model, float error) {
  Model result = model;
  onnx::GraphProto &graph = *result.proto.mutable_graph();
  graph.clear_node();
  int count = 0;
  for (NodeProto node : model.proto.graph().node()) {
    if (rounds(node) && !node.input().empty() && count++ > 0) {
      const std::string factors = std::format("{}.factors{}", kDomain, count);
      NodeProto &draw = *graph.add_node() = makeNode("RandomUniformLike", {node.input(0)}, factors);
      setReal(draw, "low", 1 - error);
      setReal(draw, "high", 1 + error);
      *graph.add_node() = makeNode("Mul", {node.input(0), factors}, factors + ".applied");
      node.set_input(0, factors + ".applied");
    }
    *graph.add_node() = std::move(node);
  }
  return count > 1 ? std::optional(std::move(result)) : std::nullopt;
}

} // namespace deploy::frontend
