// One pass over a model that types every value, folds constants and asks the op rules of each node.
//
// The three cannot be separate passes: a shape can depend on a folded value, and a folded value on
// a shape.

#include "frontend/Analysis.h"

#include "frontend/Fold.h"
#include "frontend/FunctionBuilder.h"
#include "frontend/Inline.h"
#include "frontend/Limits.h"
#include "frontend/OnnxRuntime.h"
#include "frontend/Schema.h"
#include "frontend/rewrites/Rewrites.h"
#include "frontend/rules/Rule.h"
#include "support/Error.h"

#include "llvm/ADT/StringMap.h"

namespace deploy::frontend {
namespace {

/// Where the nodes that are being added come from, and where those that are left to run go.
struct Scope {
  const Opsets &opsets;
  size_t origin;
  int depth;
  std::vector<Node *> &nodes;
};

class Analysis {
public:
  Analysis(const Model &model, mlir::MLIRContext &context)
      : model(model), context(context), folder(model) {
    for (const onnx::FunctionProto &function : model.proto.functions())
      functions[{canonicalDomain(function.domain()), function.name(), function.overload()}] =
          &function;
  }

  Graph run(const InputShapes &shapes, const std::map<std::string, Tensor> &frozen) &&;

private:
  GraphValue &define(const std::string &name);
  void defineConstant(const std::string &name, const Tensor &tensor);
  Node &createNode(onnx::NodeProto proto, const Scope &scope);
  void defineOutputs(Node &node);
  void undefineOutputs(const Node &node);
  void replaceOutput(Node &node, int index, const Tensor &constant);
  void foldEmptyOutputs(Node &node);

  void add(onnx::NodeProto proto, const Scope &scope);
  void addAll(Expansion expansion, const Node &parent, int depth, std::vector<Node *> &nodes);
  std::optional<Expansion> inlined(const Node &node) const;
  void addAsFunction(Node &node, const onnx::FunctionProto &function, bool cpuHasOp,
                     const Scope &scope);

  const Model &model;
  mlir::MLIRContext &context;
  Folder folder;
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto *>
      functions;
  llvm::StringMap<GraphValue *> values;
  Graph graph;
};

} // namespace

GraphValue &Analysis::define(const std::string &name) {
  GraphValue &value = graph.valueStorage.emplace_back(name);
  if (!values.try_emplace(name, &value).second)
    throw InputError("the tensor {} is defined twice", quote(name));
  return value;
}

void Analysis::defineConstant(const std::string &name, const Tensor &tensor) {
  GraphValue &value = define(name);
  value.type = makeTensorType(tensor.type, tensor.shape);
  value.constant = tensor;
}

Node &Analysis::createNode(onnx::NodeProto proto, const Scope &scope) {
  size_t index = graph.nodeStorage.size();
  if (index >= kMaxNodes)
    throw InputError("the model has more than {} nodes once its functions are inlined", kMaxNodes);
  Node &node = graph.nodeStorage.emplace_back(std::move(proto), index, scope.origin, scope.opsets);
  std::vector<std::string> names(node.proto.input().begin(), node.proto.input().end());
  llvm::append_range(names, capturedNames(node.proto));
  for (const std::string &name : names) {
    node.inputs.push_back(name.empty() ? nullptr : values.lookup(name));
    if (!name.empty() && !node.inputs.back())
      throw InputError("{} reads {}, which nothing defines", node.describe(), quote(name));
  }
  return node;
}

void Analysis::defineOutputs(Node &node) {
  for (const std::string &name : node.proto.output()) {
    node.outputs.push_back(name.empty() ? nullptr : &define(name));
    if (node.outputs.back())
      node.outputs.back()->producer = &node;
  }
}

void Analysis::undefineOutputs(const Node &node) {
  for (const std::string &name : node.proto.output())
    values.erase(name);
}

static void checkOutputSizes(const Node &node) {
  for (const GraphValue *output : node.outputs)
    if (std::optional<Shape> shape = output ? output->shape() : std::nullopt)
      checkedElementCount(*shape, "the result of " + node.describe());
}

/// The nodes that replace a call of one of the model's functions, or an If that is decided.
std::optional<Expansion> Analysis::inlined(const Node &node) const {
  auto function = functions.find({node.proto.domain(), node.op(), node.proto.overload()});
  if (function != functions.end())
    return expandCall(node, *function->second);
  if (!node.is("If") || node.proto.input_size() != 1 || !node.inputs.front())
    return std::nullopt;
  const std::optional<Tensor> &condition = node.inputs.front()->constant;
  if (!condition || condition->type != onnx::TensorProto::BOOL || condition->size() != 1)
    return std::nullopt;
  const auto *branch =
      findAttribute(node.proto, condition->integer(0) ? "then_branch" : "else_branch");
  return branch ? std::optional(expandBranch(node, branch->g())) : std::nullopt;
}

void Analysis::addAll(Expansion expansion, const Node &parent, int depth,
                      std::vector<Node *> &nodes) {
  if (depth >= kMaxNesting)
    throw InputError("{} nests functions or branches more than {} deep", parent.describe(),
                     kMaxNesting);
  for (onnx::NodeProto &proto : expansion.nodes) {
    proto.set_name(parent.name());
    add(std::move(proto), {expansion.opsets, parent.origin, depth + 1, nodes});
  }
  for (const std::string &name : parent.proto.output())
    if (!name.empty() && !values.contains(name))
      throw InputError("the function of {} does not compute {}", parent.describe(), quote(name));
}

/// Gives an output's readers a constant. The node keeps the output, under a name that nothing
/// reads.
void Analysis::replaceOutput(Node &node, int index, const Tensor &constant) {
  std::string name = node.proto.output(index);
  values.erase(name);
  defineConstant(name, constant);
  node.outputs[index]->name = *node.proto.mutable_output(index) += "#unused";
}

void Analysis::foldEmptyOutputs(Node &node) {
  for (auto [index, output] : llvm::enumerate(node.outputs))
    if (output && output->isEmpty() && bitWidth(output->elementType()))
      replaceOutput(node, static_cast<int>(index),
                    {output->elementType(), output->shape().value()});
}

/// Whether the parts of a function that need the CPU only prepare side inputs, such as the look-up
/// of positions in RotaryEmbedding, and mean the same there as they do in the function's opset.
static bool onlySideInputsNeedCpu(const Node &call, llvm::ArrayRef<Node *> body) {
  llvm::DenseSet<const GraphValue *> mainPath;
  mainPath.insert_range(llvm::ArrayRef(call.inputs).take_front());
  for (const Node *part : body) {
    bool isOnMainPath = llvm::any_of(
        part->inputs, [&](const GraphValue *input) { return input && mainPath.contains(input); });
    if (isOnMainPath)
      mainPath.insert_range(part->outputs);
    if ((isOnMainPath && !part->cpuReason.empty()) ||
        findSchema(*part) != findSchema({.proto = part->proto, .opsets = call.opsets}))
      return false;
  }
  return true;
}

/// An op without a rule is replaced by its function if the NPU can do the function's main work.
/// Otherwise it stays whole, since ONNX Runtime's own kernel beats the parts.
void Analysis::addAsFunction(Node &node, const onnx::FunctionProto &function, bool cpuHasOp,
                             const Scope &scope) {
  undefineOutputs(node);
  std::vector<Node *> body;
  addAll(expandCall(node, function), node, scope.depth, body);
  for (const Node *part : body) {
    node.work = std::max(node.work, part->work);
    if (node.cpuReason.empty() && !part->cpuReason.empty())
      node.cpuReason =
          std::format("it is defined with {}, and {}", printable(part->op()), part->cpuReason);
  }
  if (!cpuHasOp || body.empty() || (!node.cpuReason.empty() && onlySideInputsNeedCpu(node, body))) {
    llvm::append_range(scope.nodes, body);
    return;
  }
  for (auto [index, output] : llvm::enumerate(node.outputs)) {
    if (!output)
      continue;
    const GraphValue *computed = std::exchange(values[output->name], output);
    // The body's value knows its shape, where inference for the whole op may not.
    if (computed->shape() || output->elementType() == onnx::TensorProto::UNDEFINED)
      output->type = computed->type;
    output->isSmall = computed->isSmall;
    if (computed->constant)
      replaceOutput(node, static_cast<int>(index), *computed->constant);
    else
      node.bodyResults.emplace_back(output, computed);
  }
  node.body = std::move(body);
  scope.nodes.push_back(&node);
}

void Analysis::add(onnx::NodeProto proto, const Scope &scope) {
  Node &node = createNode(std::move(proto), scope);
  if (std::optional<Expansion> expansion = inlined(node))
    return addAll(std::move(*expansion), node, scope.depth, scope.nodes);
  std::string whyNotRewritten;
  try {
    if (std::optional<Expansion> expansion = rewrite(node))
      return addAll(std::move(*expansion), node, scope.depth, scope.nodes);
  } catch (const Unsupported &unsupported) {
    whyNotRewritten = unsupported.what();
  }

  defineOutputs(node);
  node.rule = findRule(node.proto.domain(), node.op());
  const onnx::OpSchema *schema = findSchema(node);
  if (schema ? !inferTypes(node, *schema, model) : !node.rule)
    inferTypesOnCpu(node, model);
  checkOutputSizes(node);
  if (folder.fold(node))
    return;
  if (auto found = findMembers(node); found && node.outputs.front()) {
    node.outputs.front()->members = std::move(found->first);
    addAll(std::move(found->second), node, scope.depth, scope.nodes);
  }

  bool cpuHasOp = !schema || schema->SinceVersion() <= kNewestRuntimeOpset;
  if (node.rule)
    tryRule(node, context);
  else if (auto function = schema ? standardFunction(node, *schema) : std::nullopt)
    return addAsFunction(node, *function, cpuHasOp, scope);
  else
    node.cpuReason = whyNotRewritten.empty()
                         ? std::format("the NPU has no rule for {}", printable(node.op()))
                         : whyNotRewritten;
  if (!schema && node.rule && !node.cpuReason.empty())
    inferTypesOnCpu(node, model);
  foldEmptyOutputs(node);
  node.isDeferred = node.cpuReason.empty() && isConstant(node);
  scope.nodes.push_back(&node);
}

Graph Analysis::run(const InputShapes &shapes, const std::map<std::string, Tensor> &frozen) && {
  const onnx::GraphProto &source = model.proto.graph();
  for (const auto *constants : {&model.initializers, &frozen})
    for (const auto &[name, tensor] : *constants)
      defineConstant(name, tensor);
  for (const onnx::ValueInfoProto &input : source.input()) {
    if (frozen.contains(input.name()))
      continue;
    GraphValue &value = define(input.name());
    const Shape &shape = shapes.byInput.at(input.name());
    value.type = makeTensorType(input.type().tensor_type().elem_type(), shape);
    if (llvm::is_contained(shape, 0))
      value.constant = Tensor{value.elementType(), shape};
    graph.inputs.push_back(&value);
  }
  for (auto [origin, proto] : llvm::enumerate(source.node()))
    add(proto, {model.opsets, origin, 0, graph.nodes});
  for (const onnx::ValueInfoProto &output : source.output()) {
    graph.outputs.push_back(values.lookup(output.name()));
    if (!graph.outputs.back())
      throw InputError("nothing defines the output {}", quote(output.name()));
  }
  return std::move(graph);
}

Graph analyse(const Model &model, const InputShapes &shapes,
              const std::map<std::string, Tensor> &frozen, mlir::MLIRContext &context) {
  context.loadDialect<mlir::func::FuncDialect, nn::NnDialect>();
  return Analysis(model, context).run(shapes, frozen);
}

} // namespace deploy::frontend
