// Fixes the shapes of a model's inputs, and the values of those that decide other shapes.

#include "frontend/Inputs.h"

#include "bundle/ElementType.h"
#include "bundle/Manifest.h"
#include "frontend/Limits.h"
#include "frontend/Protos.h"
#include "frontend/SizeExpression.h"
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

/// The name of a size, and those that it follows from.
static std::vector<std::string> namesIn(const Dimension &size, bool withOwn) {
  std::optional<SizeExpression> expression = SizeExpression::parse(size.dim_param());
  std::vector<std::string> names = expression ? expression->names() : std::vector<std::string>();
  if (isNamed(size) && (withOwn || !expression))
    names.push_back(size.dim_param());
  return names;
}

static std::optional<int64_t> valueOf(const Dimension &size, const Dims &dims) {
  if (isFixed(size))
    return size.dim_value();
  if (auto given = dims.find(size.dim_param()); given != dims.end())
    return given->second;
  std::optional<SizeExpression> expression = SizeExpression::parse(size.dim_param());
  return expression ? expression->evaluate(dims) : std::nullopt;
}

/// The names that a key of `dims` lists. A model's own name may have a comma too.
static std::vector<std::string> namesOfKey(const std::string &key,
                                           const std::set<std::string> &symbols) {
  if (symbols.contains(key))
    return {key};
  std::vector<std::string> names;
  for (llvm::StringRef name : llvm::split(key, ','))
    names.emplace_back(name.trim());
  return names;
}

std::set<std::string> symbolsOf(const Model &model) {
  std::set<std::string> symbols;
  for (const onnx::ValueInfoProto &input : model.proto.graph().input())
    for (const Dimension &size : sizesOf(input))
      llvm::copy(namesIn(size, /*withOwn=*/true), std::inserter(symbols, symbols.end()));
  return symbols;
}

static void checkNames(const onnx::GraphProto &graph, const std::set<std::string> &symbols,
                       const ImportOptions &options) {
  std::set<std::string> inputs;
  for (const onnx::ValueInfoProto &input : graph.input()) {
    if (!input.type().has_tensor_type())
      throw InputError("input {} is not a tensor; a bundle takes only tensors",
                       quote(input.name()));
    DataType type = input.type().tensor_type().elem_type();
    if (!bundle::typeFromOnnx(type))
      throw InputError("input {} has the type {}, which a bundle cannot take", quote(input.name()),
                       typeName(type));
    inputs.insert(input.name());
  }
  for (const auto &[key, values] : options.dims)
    for (const std::string &name : namesOfKey(key, symbols))
      checkNameIsKnown("--dim", "symbolic size", name, symbols);
  for (const auto &[name, shape] : options.shapes)
    checkNameIsKnown("--shape", "input", name, inputs);
}

static std::vector<Dims> combinations(const ImportOptions &options,
                                      const std::set<std::string> &symbols) {
  std::vector<Dims> result(1);
  for (const auto &[key, values] : options.dims) {
    std::vector<std::string> names = namesOfKey(key, symbols);
    if (values.size() % names.size() != 0)
      throw InputError("--dim needs {} sizes at a time for {}", names.size(), quote(key));
    if (result.size() * values.size() / names.size() > kMaxVariants)
      throw InputError(
          "--dim asks for more than {} combinations of sizes; a range such as 1..512 may do",
          kMaxVariants);
    std::vector<Dims> extended;
    for (const Dims &dims : result)
      for (auto [index, value] : llvm::enumerate(values)) {
        const std::string &name = names[index % names.size()];
        Dims &own = index % names.size() == 0 ? extended.emplace_back(dims) : extended.back();
        if (!own.emplace(name, value).second)
          throw InputError("--dim gives {} twice", quote(name));
      }
    if (values.empty() || std::set(extended.begin(), extended.end()).size() != extended.size())
      throw InputError("--dim needs distinct sizes for {}", quote(key));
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

bool isGrowingDecoder(const onnx::GraphProto &graph) {
  auto isTokens = [](const onnx::ValueInfoProto &input) {
    return input.name() == bundle::kTokensInput;
  };
  return llvm::any_of(graph.input(), isTokens) && llvm::count_if(graph.input(), mayBeCache) >= 2;
}

[[noreturn]] static void refuseUnfixed(const onnx::GraphProto &graph,
                                       const onnx::ValueInfoProto &input, const Dimension &size,
                                       const InputShapes &shapes) {
  if (isGrowingDecoder(graph))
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
      for (const std::string &name : namesIn(open, /*withOwn=*/false))
        if (std::string flag = "--dim " + shellWord(name + "=1"); !valueOf(open, shapes.dims) &&
                                                                  !shapes.dims.contains(name) &&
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
    std::optional<int64_t> value = valueOf(size, shapes.dims);
    if (!value)
      refuseUnfixed(graph, input, size, shapes);
    shape.push_back(*value);
  }
  return shape;
}

std::vector<InputShapes> resolveInputShapes(const Model &model, const ImportOptions &options) {
  const onnx::GraphProto &graph = model.proto.graph();
  std::set<std::string> symbols = symbolsOf(model);
  checkNames(graph, symbols, options);
  std::vector<InputShapes> variants;
  for (Dims &dims : combinations(options, symbols)) {
    InputShapes &shapes = variants.emplace_back(std::move(dims));
    for (const onnx::ValueInfoProto &input : graph.input()) {
      auto sample = options.samples.find(input.name());
      if (auto given = options.shapes.find(input.name()); given != options.shapes.end())
        applyShape(input, given->second, shapes);
      else if (auto pin = options.pins.find(input.name()); pin != options.pins.end())
        applyShape(input, pin->second.shape, shapes);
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

std::string describeDims(const InputShapes &shapes) {
  return joinWithCommas(shapes.dims, [](const auto &dim) {
    return std::format("{}={}", printable(dim.first), dim.second);
  });
}

/// The graph's inputs whose values reach one of those that `decides` lists for a node.
static std::set<std::string>
findSources(const Model &model,
            llvm::function_ref<std::vector<int>(const onnx::NodeProto &)> decides) {
  std::set<std::string> deciding, inputs;
  for (const onnx::NodeProto &node : llvm::reverse(model.proto.graph().node())) {
    bool readsOnlyShape = node.op_type() == "Shape" || node.op_type() == "Size";
    if (!readsOnlyShape && llvm::any_of(node.output(), [&](const std::string &name) {
          return deciding.contains(name);
        }))
      deciding.insert(node.input().begin(), node.input().end());
    for (int operand : decides(node))
      deciding.insert(inputOf(node, operand));
    deciding.erase("");
  }
  for (const onnx::ValueInfoProto &input : model.proto.graph().input())
    if (deciding.contains(input.name()))
      inputs.insert(input.name());
  return inputs;
}

std::map<std::string, Tensor> findFrozen(const Model &model, const ImportOptions &options) {
  auto isGiven = [&](const std::string &name) { return options.samples.contains(name); };
  std::set<std::string> ofRules = findSources(model, [&](const onnx::NodeProto &node) {
    const Rule *rule = findRule(node.domain(), node.op_type());
    // A convolution pads with its zero point, and saves a layer if it knows that.
    if (llvm::is_contained({"ConvInteger", "QLinearConv"}, node.op_type()) &&
        isGiven(inputOf(node, 2)))
      return std::vector{2};
    return rule ? rule->constants : std::vector<int>();
  });
  std::set<std::string> ofBranches = findSources(model, [](const onnx::NodeProto &node) {
    return std::vector<int>(node.op_type() == "If", 0);
  });

  std::map<std::string, Tensor> frozen;
  for (const auto &[name, sample] : options.samples)
    if (!options.pins.contains(name) &&
        ((ofRules.contains(name) && sample.size() <= kMaxDecidingElements) ||
         (ofBranches.contains(name) && sample.size() == 1 && !isFloat(sample.type))))
      frozen[name] = sample;
  return frozen;
}

} // namespace deploy::frontend
