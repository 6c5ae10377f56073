// Follows each input through the first nodes that it meets, and notes what they expect of it.
#include "runtime/check/InputHints.h"

#include "runtime/check/OnnxTensor.h"
#include "support/Error.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

namespace deploy::runtime {
namespace {

using onnx::NodeProto;

constexpr std::array kCopies = {"Cast", "Identity"};
constexpr std::array kMoves = {"Concat", "Expand",       "Flatten", "Pad",       "Reshape",
                               "Slice",  "SpaceToDepth", "Squeeze", "Transpose", "Unsqueeze"};
constexpr std::array kArithmetic = {"Add", "Sub", "Mul", "Div"};
constexpr std::array kComparisons = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"};
constexpr std::array kEmbeddings = {"EmbedLayerNormalization", "QEmbedLayerNormalization"};
/// Their operands for tokens, segments and positions, each with that of its table.
constexpr std::array<std::pair<int, int>, 3> kEmbeddingTables = {{{0, 2}, {1, 4}, {8, 3}}};
/// Weights that are so much smaller than the largest are dead, and say nothing of their feature.
constexpr double kDeadWeights = 1e-8;

/// Larger constants are not worth reading.
constexpr double kMostElements = 1 << 24;

bool isOneOf(std::string_view op, std::span<const char *const> ops) {
  return std::ranges::find(ops, op) != ops.end();
}

const onnx::AttributeProto &attributeOf(const NodeProto &node, std::string_view name) {
  auto found = std::ranges::find(node.attribute(), name, [](auto &some) { return some.name(); });
  return found == node.attribute().end() ? onnx::AttributeProto::default_instance() : *found;
}

Initializer initializerOf(const onnx::TensorProto &proto) {
  return {{proto.dims().begin(), proto.dims().end()}, [&proto]() -> std::optional<Tensor> {
            try {
              return tensorFromProto(proto);
            } catch (const InputError &) {
              return std::nullopt;
            }
          }};
}

/// Numbers that vary along one axis of a value, or one number for all of it.
struct Features {
  std::vector<double> numbers;
  /// From the end.
  int64_t axis = -1;

  double operator[](size_t index) const { return numbers[index % numbers.size()]; }
};

/// A value that is (x - offset) / scale, for the elements of an input x in some order.
struct Derived {
  std::string input;
  /// For each of its axes, that of the input. Empty once the two have lost step.
  std::vector<int64_t> axes;
  InputHint hint;
  bool isUnchanged = true, isShifted = false;

  /// Lets `change(offset, scale, number)` update each pair. Fails if the axes do not agree.
  template <typename Change>
  bool combine(const Features &features, Change change) {
    if (size_t count = features.numbers.size(); count > 1) {
      if (-features.axis > std::ssize(axes))
        return false;
      int64_t axis = axes.end()[features.axis];
      if (hint.scales.size() > 1 && (hint.axis != axis || hint.scales.size() != count))
        return false;
      hint.axis = axis;
      hint.offsets.resize(count, hint.offsets.front());
      hint.scales.resize(count, hint.scales.front());
    }
    for (size_t index = 0; index < hint.scales.size(); ++index)
      change(hint.offsets[index], hint.scales[index], features[index]);
    isUnchanged = false;
    auto isModest = [](double number) { return std::abs(number) < 1 / kDeadWeights; };
    return std::ranges::all_of(hint.offsets, isModest) &&
           std::ranges::all_of(hint.scales, isModest);
  }
};

/// A value that is an input times at most `gain`, plus anything.
struct Multiple {
  std::string input;
  double gain = 1;
};

class Walk {
public:
  Walk(const onnx::GraphProto &graph, std::map<std::string, Initializer> initializers);

  void visit(const NodeProto &node);

  InputHints hints;

private:
  std::optional<Tensor> floatsOf(const std::string &name) const;
  std::optional<Features> featuresOf(const std::string &name) const;
  void followValues(const NodeProto &node, int operand, Derived value);
  bool followArithmetic(const NodeProto &node, int operand, Derived &value) const;
  bool followWeights(const NodeProto &node, Derived &value) const;
  void followAngles(const NodeProto &node, int operand, Multiple value);
  void noteIndex(const std::string &input, const Shape &shape, int64_t axis);

  std::map<std::string, Initializer> constants;
  std::map<std::string, Shape> shapes;
  std::set<std::string> integers;
  std::map<std::string, Derived> derived;
  std::map<std::string, Multiple> multiples;
};

Walk::Walk(const onnx::GraphProto &graph, std::map<std::string, Initializer> initializers)
    : constants(std::move(initializers)) {
  for (const onnx::ValueInfoProto &input : graph.input()) {
    const std::string &name = input.name();
    const auto &type = input.type().tensor_type();
    if (constants.contains(name))
      continue;
    for (const auto &dim : type.shape().dim())
      shapes[name].push_back(dim.dim_value());
    std::vector<int64_t> axes(type.shape().dim_size());
    std::iota(axes.begin(), axes.end(), 0);
    derived[name] = {name, axes};
    multiples[name] = {name};
    if (auto known = bundle::typeFromOnnx(type.elem_type()); known && !bundle::isFloat(*known))
      integers.insert(name);
  }
  for (const auto &[name, constant] : constants)
    shapes[name] = constant.shape;
}

std::optional<Tensor> Walk::floatsOf(const std::string &name) const {
  auto constant = constants.find(name);
  if (constant == constants.end())
    return std::nullopt;
  const Shape &shape = constant->second.shape;
  if (std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>()) > kMostElements)
    return std::nullopt;
  std::optional<Tensor> tensor = constant->second.read();
  if (!tensor || tensor->size() == 0)
    return std::nullopt;
  return tensor->convert(ElementType::Float32);
}

/// Of a constant that is broadcast to a value.
std::optional<Features> Walk::featuresOf(const std::string &name) const {
  auto isLong = [](int64_t size) { return size > 1; };
  if (!constants.contains(name) || std::ranges::count_if(constants.at(name).shape, isLong) > 1)
    return std::nullopt;
  const std::optional<Tensor> tensor = floatsOf(name);
  if (!tensor)
    return std::nullopt;
  std::span values = tensor->values<float>();
  return Features{{values.begin(), values.end()},
                  std::ranges::find_if(tensor->shape(), isLong) - tensor->shape().end()};
}

bool Walk::followArithmetic(const NodeProto &node, int operand, Derived &value) const {
  const std::string &op = node.op_type();
  std::optional<Features> other = featuresOf(node.input(1 - operand));
  if (!other || (operand == 1 && (op == "Sub" || op == "Div")))
    return false;
  // A second offset is no longer part of bringing the input to its scale.
  bool shifts = op == "Add" || op == "Sub";
  if (shifts && std::exchange(value.isShifted, true))
    return false;
  return value.combine(*other, [&](double &offset, double &scale, double number) {
    if (shifts)
      offset += scale * (op == "Sub" ? number : -number);
    else
      scale *= op == "Div" ? number : 1 / number;
  });
}

/// Training leaves each feature with weights that make it count about as much as the others.
bool Walk::followWeights(const NodeProto &node, Derived &value) const {
  const std::optional<Tensor> weights = floatsOf(node.input(1));
  bool isConv = node.op_type() == "Conv";
  if (!weights || (isConv ? weights->shape().size() < 3 : weights->shape().size() > 2) ||
      weights->shape().empty() || attributeOf(node, "transA").i() != 0)
    return false;
  const Shape &shape = weights->shape();
  size_t axis = shape.size() > 1 && (isConv || attributeOf(node, "transB").i() != 0) ? 1 : 0;
  size_t run = bundle::elementCount(Shape(shape.begin() + axis + 1, shape.end()));
  Features norms = {std::vector<double>(shape[axis]), isConv ? 1 - std::ssize(shape) : -1};
  size_t index = 0;
  for (double weight : weights->values<float>())
    norms.numbers[index++ / run % norms.numbers.size()] += weight * weight;
  double all = std::reduce(norms.numbers.begin(), norms.numbers.end());
  if (!std::isnormal(all))
    return false;
  // A transformer normalises its patches next, so their scale says nothing.
  const auto &strides = attributeOf(node, "strides").ints();
  if (isConv && (strides.empty() || strides[0] < shape[2]))
    value.hint.weightsScale = std::sqrt(double(shape.front()) / all);
  double largest = std::ranges::max(norms.numbers);
  return attributeOf(node, "group").i() > 1 ||
         value.combine(norms, [&](double &, double &scale, double norm) {
           double share = std::sqrt(norm / largest);
           scale /= share < kDeadWeights ? 1 : share;
         });
}

void Walk::followValues(const NodeProto &node, int operand, Derived value) {
  const std::string &op = node.op_type();
  bool isBinary = node.input_size() == 2;
  auto suggest = [&] {
    InputHint &hint = hints[value.input];
    std::tie(hint.offsets, hint.scales, hint.axis, hint.weightsScale) =
        std::tie(value.hint.offsets, value.hint.scales, value.hint.axis, value.hint.weightsScale);
  };
  if (op == "Transpose" && attributeOf(node, "perm").ints_size() == std::ssize(value.axes)) {
    std::vector<int64_t> before = std::exchange(value.axes, {});
    for (uint64_t axis : attributeOf(node, "perm").ints())
      value.axes.push_back(before[axis % before.size()]);
    derived[node.output(0)] = value;
  } else if ((isOneOf(op, kCopies) || isOneOf(op, kMoves)) && operand == 0) {
    if (isOneOf(op, kMoves))
      value.axes.clear();
    derived[node.output(0)] = value;
  } else if (isOneOf(op, kArithmetic) && isBinary) {
    if (followArithmetic(node, operand, value)) {
      suggest();
      derived[node.output(0)] = value;
    }
  } else if ((op == "MatMul" || op == "Gemm" || op == "Conv") && node.input_size() > 1) {
    // The features may be out of step with the input's, and the convolution's scale still hold.
    if (Derived scaled = value; operand == 0 && followWeights(node, scaled))
      value = scaled;
    else
      value.hint.weightsScale = scaled.hint.weightsScale;
    suggest();
  } else if (isOneOf(op, kComparisons) && isBinary && value.isUnchanged) {
    if (std::optional<Features> other = featuresOf(node.input(1 - operand)))
      std::ranges::copy_if(other->numbers, std::back_inserter(hints[value.input].landmarks),
                           [](double number) { return std::isfinite(number); });
  } else if ((op == "Gather" || op == "GatherElements") && operand == 1 && value.isUnchanged) {
    noteIndex(value.input, shapes[node.input(0)], attributeOf(node, "axis").i());
  } else if (isOneOf(op, kEmbeddings) && value.isUnchanged) {
    for (auto [indices, table] : kEmbeddingTables)
      if (operand == indices && table < node.input_size())
        noteIndex(value.input, shapes[node.input(table)], 0);
  }
}

void Walk::noteIndex(const std::string &input, const Shape &shape, int64_t axis) {
  axis += axis < 0 ? std::ssize(shape) : 0;
  // A table of unknown size still has its element 0.
  int64_t size = std::max<int64_t>(axis >= 0 && axis < std::ssize(shape) ? shape[axis] : 1, 1);
  std::optional<int64_t> &bound = hints[input].indexBound;
  bound = std::min(bound.value_or(size), size);
}

void Walk::followAngles(const NodeProto &node, int operand, Multiple value) {
  const std::string &op = node.op_type();
  if (op == "Sin" || op == "Cos") {
    std::optional<double> &frequency = hints[value.input].frequency;
    frequency = std::max(frequency.value_or(0), value.gain);
    return;
  }
  // The product that a position goes through is an outer one.
  bool scales = op == "Mul" || (op == "Div" && operand == 0) ||
                (op == "MatMul" && integers.contains(value.input));
  if (scales && node.input_size() == 2) {
    if (const std::optional<Tensor> factors = floatsOf(node.input(1 - operand))) {
      double largest = 0;
      for (double factor : factors->values<float>())
        largest = std::max(largest, std::abs(op == "Div" ? 1 / factor : factor));
      value.gain *= largest;
    }
  } else if (op != "Add" && op != "Sub" && op != "Concat" &&
             (operand != 0 || (!isOneOf(op, kCopies) && !isOneOf(op, kMoves)))) {
    return;
  }
  if (std::isnormal(value.gain))
    multiples[node.output(0)] = value;
}

void Walk::visit(const NodeProto &node) {
  if (node.output_size() == 0)
    return;
  if (node.op_type() == "Constant" && attributeOf(node, "value").has_t())
    shapes[node.output(0)] =
        (constants[node.output(0)] = initializerOf(attributeOf(node, "value").t())).shape;
  if (node.op_type() == "DequantizeLinear" && node.input_size() > 0)
    shapes[node.output(0)] = shapes[node.input(0)];
  for (int operand = 0; operand < node.input_size(); ++operand) {
    if (auto value = derived.find(node.input(operand)); value != derived.end())
      followValues(node, operand, value->second);
    if (auto value = multiples.find(node.input(operand)); value != multiples.end())
      followAngles(node, operand, value->second);
  }
}

} // namespace

InputHints findInputHints(const onnx::GraphProto &graph,
                          std::map<std::string, Initializer> initializers) {
  Walk walk(graph, std::move(initializers));
  for (const NodeProto &node : graph.node())
    walk.visit(node);
  return std::move(walk.hints);
}

std::map<std::string, Initializer> initializersOf(const onnx::GraphProto &graph) {
  std::map<std::string, Initializer> initializers;
  for (const onnx::TensorProto &proto : graph.initializer())
    initializers[proto.name()] = initializerOf(proto);
  return initializers;
}

} // namespace deploy::runtime
