// Fixes the shapes of a model's inputs, and the values of those that decide other shapes.

#include "frontend/Inputs.h"

#include "bundle/ElementType.h"
#include "bundle/Manifest.h"
#include "frontend/Limits.h"
#include "frontend/Protos.h"
#include "frontend/rules/Rule.h"
#include "support/Error.h"
#include "support/Suggest.h"

namespace deploy::frontend {

using Dims = std::map<std::string, int64_t>;
using Dimension = onnx::TensorShapeProto::Dimension;

/// Exporters write an unknown size as -1, as no value, or as a name.
static bool isFixed(const Dimension &size) { return size.has_dim_value() && size.dim_value() >= 0; }
static bool isNamed(const Dimension &size) {
  return !size.dim_param().empty() && size.dim_param() != "?";
}

/// Two sizes that a converter has given such a name need not be equal.
static bool isPlaceholder(const Dimension &size) {
  return size.dim_param() == "-1" || size.dim_param() == "None";
}

static const auto &sizesOf(const onnx::ValueInfoProto &input) {
  return input.type().tensor_type().shape().dim();
}

static std::string describeSizes(const onnx::ValueInfoProto &input, const char *forUnknown) {
  auto describe = [&](const Dimension &size) {
    return isFixed(size) ? std::to_string(size.dim_value()) : forUnknown;
  };
  return llvm::join(llvm::map_range(sizesOf(input), describe), "x");
}

static void checkNameIsKnown(const char *flag, const char *kind, const std::string &name,
                             const std::set<std::string> &known) {
  if (known.contains(name))
    return;
  throw InputError("{} names {}, but the model has no such {}; {}{}", flag, quote(name), kind,
                   known.empty() ? "it has none" : "it has " + joinWithCommas(known, quote),
                   didYouMean(name, known));
}

static void checkNames(const onnx::GraphProto &graph, const ImportOptions &options) {
  std::set<std::string> inputs;
  std::set<std::string> symbols;
  for (const onnx::ValueInfoProto &input : graph.input()) {
    if (!input.type().has_tensor_type())
      throw InputError("input {} is not a tensor; a bundle takes only tensors",
                       quote(input.name()));
    DataType type = input.type().tensor_type().elem_type();
    if (!bundle::typeFromOnnx(type))
      throw InputError("input {} has the type {}, which a bundle cannot take", quote(input.name()),
                       typeName(type));
    inputs.insert(input.name());
    for (const Dimension &size : sizesOf(input))
      if (isNamed(size))
        symbols.insert(size.dim_param());
  }
  for (const auto &[name, values] : options.dims)
    checkNameIsKnown("--dim", "symbolic size", name, symbols);
  for (const auto &[name, shape] : options.shapes)
    checkNameIsKnown("--shape", "input", name, inputs);
}

static std::vector<Dims> combinations(const ImportOptions &options) {
  std::vector<Dims> result(1);
  for (const auto &[name, values] : options.dims) {
    if (values.empty() || std::set(values.begin(), values.end()).size() != values.size())
      throw InputError("--dim needs distinct sizes for {}", quote(name));
    if (result.size() * values.size() > kMaxVariants)
      throw InputError("--dim asks for more than {} combinations of sizes", kMaxVariants);
    std::vector<Dims> extended;
    for (const Dims &dims : result)
      for (int64_t value : values)
        extended.emplace_back(dims)[name] = value;
    result = std::move(extended);
  }
  return result;
}

/// Takes a shape that the user gave, which also fixes its symbolic sizes for the other inputs.
static void applyShape(const onnx::ValueInfoProto &input, const Shape &shape, InputShapes &shapes) {
  shapes.byInput[input.name()] = shape;
  if (!input.type().tensor_type().has_shape())
    return;
  auto agrees = [](const Dimension &size, int64_t given) {
    return !isFixed(size) || size.dim_value() == given;
  };
  if (!std::ranges::equal(sizesOf(input), shape, agrees))
    throw InputError("input {} has the shape {} in the model, so it cannot be {}",
                     quote(input.name()), describeSizes(input, "?"), bundle::formatShape(shape));
  for (auto [size, given] : llvm::zip_equal(sizesOf(input), shape))
    if (isNamed(size) && !isPlaceholder(size) &&
        shapes.dims.emplace(size.dim_param(), given).first->second != given)
      throw InputError("the shape of input {} makes {} {}, but it is {} elsewhere",
                       quote(input.name()), quote(size.dim_param()), given,
                       shapes.dims[size.dim_param()]);
}

bool mayBeCache(const onnx::ValueInfoProto &input) {
  return isFloat(input.type().tensor_type().elem_type()) && sizesOf(input).size() == 4 &&
         !isFixed(sizesOf(input)[2]);
}

[[noreturn]] static void refuseUnfixed(const onnx::GraphProto &graph,
                                       const onnx::ValueInfoProto &input, const Dimension &size,
                                       const InputShapes &shapes) {
  auto isTokens = [](const onnx::ValueInfoProto &other) {
    return other.name() == bundle::kTokensInput;
  };
  if (llvm::any_of(graph.input(), isTokens) && llvm::count_if(graph.input(), mayBeCache) >= 2)
    throw InputError(
        "this is a decoder whose key-value cache grows; say how many tokens it is to hold, as "
        "with --context 2048");
  if (!isNamed(size))
    throw InputError("input {} has a size with no value and no name; fix it with --shape {}",
                     quote(input.name()),
                     shellWord(input.name() + "=" + describeSizes(input, "1")));
  // One message names every flag that is missing.
  std::vector<std::string> flags;
  for (const onnx::ValueInfoProto &other : graph.input())
    for (const Dimension &open : sizesOf(other))
      if (isNamed(open) && !shapes.dims.contains(open.dim_param()))
        if (std::string flag = "--dim " + shellWord(open.dim_param() + "=1");
            !llvm::is_contained(flags, flag))
          flags.push_back(flag);
  throw InputError("input {} has the symbolic size {}; fix it with {}{}", quote(input.name()),
                   quote(size.dim_param()), llvm::join(flags, " "),
                   flags.size() > 1 ? ", with your own sizes in place of 1" : "");
}

static Shape declaredShape(const onnx::GraphProto &graph, const onnx::ValueInfoProto &input,
                           const InputShapes &shapes) {
  if (!input.type().tensor_type().has_shape())
    throw InputError("input {} has no shape; give it one, as with --shape {}", quote(input.name()),
                     shellWord(input.name() + "=1x3x224x224"));
  Shape shape;
  for (const Dimension &size : sizesOf(input)) {
    if (!isFixed(size) && !shapes.dims.contains(size.dim_param()))
      refuseUnfixed(graph, input, size, shapes);
    shape.push_back(isFixed(size) ? size.dim_value() : shapes.dims.at(size.dim_param()));
  }
  return shape;
}

std::vector<InputShapes> resolveInputShapes(const Model &model, const ImportOptions &options) {
  const onnx::GraphProto &graph = model.proto.graph();
  checkNames(graph, options);
  std::vector<InputShapes> variants;
  for (Dims &dims : combinations(options)) {
    InputShapes &shapes = variants.emplace_back(std::move(dims));
    for (const onnx::ValueInfoProto &input : graph.input()) {
      auto sample = options.samples.find(input.name());
      if (auto given = options.shapes.find(input.name()); given != options.shapes.end())
        applyShape(input, given->second, shapes);
      else if (sample != options.samples.end() && !staticShapeOf(input.type()))
        applyShape(input, sample->second.shape, shapes);
    }
    for (const onnx::ValueInfoProto &input : graph.input()) {
      if (!shapes.byInput.contains(input.name()))
        shapes.byInput[input.name()] = declaredShape(graph, input, shapes);
      checkedElementCount(shapes.byInput[input.name()], "input " + quote(input.name()));
    }
  }
  return variants;
}

std::set<std::string> findDecidingInputs(const Model &model) {
  std::set<std::string> deciding;
  for (const onnx::NodeProto &node : llvm::reverse(model.proto.graph().node())) {
    bool readsOnlyShape = node.op_type() == "Shape" || node.op_type() == "Size";
    if (!readsOnlyShape && llvm::any_of(node.output(), [&](const std::string &name) {
          return deciding.contains(name);
        }))
      deciding.insert(node.input().begin(), node.input().end());
    // The indices of a Gather are data, such as token ids, although only constant ones suit the
    // NPU.
    if (const Rule *rule = findRule(node.domain(), node.op_type()); rule && rule->op != "Gather")
      for (int operand : rule->constants)
        if (operand < node.input_size())
          deciding.insert(node.input(operand));
    deciding.erase("");
  }
  std::set<std::string> inputs;
  for (const onnx::ValueInfoProto &input : model.proto.graph().input())
    if (deciding.contains(input.name()))
      inputs.insert(input.name());
  return inputs;
}

} // namespace deploy::frontend
