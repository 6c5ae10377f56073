// The frontend's entry: an ONNX model becomes nn functions, CPU models and a plan that joins them.

#include "frontend/Import.h"

#include "frontend/Analysis.h"
#include "frontend/Effort.h"
#include "frontend/FunctionBuilder.h"
#include "frontend/Limits.h"
#include "frontend/OnnxRuntime.h"
#include "frontend/Partition.h"
#include "frontend/decoder/Decoder.h"
#include "support/Error.h"
#include "support/Suggest.h"

namespace deploy::frontend {

using bundle::NodeDevice;

constexpr size_t kMaxListedNodes = 10;

/// `declared` fills in what inference left open.
static bundle::TensorInfo infoOf(const GraphValue &value, const onnx::TypeProto &declared = {}) {
  DataType dataType =
      value.elementType() ? value.elementType() : declared.tensor_type().elem_type();
  std::optional<bundle::ElementType> type = bundle::typeFromOnnx(dataType);
  if (!type)
    throw InputError("output {} is {}, which a bundle cannot give", quote(value.name),
                     dataType ? "of the type " + typeName(dataType) : "not a tensor");
  bundle::TensorInfo info{value.name, *type};
  const onnx::TypeProto &shaped = value.type.tensor_type().has_shape() ? value.type : declared;
  for (const auto &size : shaped.tensor_type().shape().dim())
    info.shape.push_back(size.has_dim_value() && &shaped != &declared ? size.dim_value()
                                                                      : bundle::kUnknownSize);
  if (!shaped.tensor_type().has_shape())
    info.shape = {bundle::kUnknownSize};
  return info;
}

static std::vector<std::string> namesOf(llvm::ArrayRef<const GraphValue *> values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const GraphValue *value : values)
    names.push_back(value->name);
  return names;
}

/// Lists the nodes that the NPU cannot run, and not those that only follow them to the CPU.
static void refuseCpuNodes(llvm::ArrayRef<Segment> segments) {
  std::string list;
  size_t count = 0;
  for (const Segment &segment : segments)
    for (const Node *node : segment.nodes)
      if (!node->cpuReason.empty() && !node->isLeftToCpu && ++count <= kMaxListedNodes)
        list += std::format("\n  {}: {}", node->describe(), node->cpuReason);
  if (count > kMaxListedNodes)
    list += std::format("\n  and {} more", count - kMaxListedNodes);
  if (count > 0)
    throw InputError("--npu-only was given, but {} the CPU:{}",
                     count == 1 ? "a node needs" : std::format("{} nodes need", count), list);
}

static void checkAmountOfWork(llvm::ArrayRef<Segment> segments) {
  std::vector<const Node *> nodes;
  for (const Segment &segment : segments)
    if (segment.isNpu)
      llvm::append_range(nodes, segment.nodes);
  double multiplyAdds = 0;
  double elementSteps = 0;
  for (size_t next = 0; next < nodes.size(); ++next) {
    const Node &node = *nodes[next];
    llvm::append_range(nodes, node.body);
    multiplyAdds += node.multiplyAdds;
    elementSteps += node.elementSteps;
    if (multiplyAdds > kMaxMultiplyAdds)
      throw InputError("with {} a run takes {:.2g} multiply-adds; the limit is {:.2g}",
                       node.describe(), multiplyAdds, kMaxMultiplyAdds);
    if (elementSteps > kMaxElementSteps)
      throw InputError("with {} a run goes through {:.2g} elements; the limit is {:.2g}",
                       node.describe(), elementSteps, kMaxElementSteps);
  }
}

namespace {
class Importer {
public:
  Importer(const ImportOptions &options, mlir::MLIRContext &context);

  /// Gives its nodes their places in the placement, and returns the first.
  size_t list(const Model &listed);
  /// Which of a model's inputs and outputs a variant has. The two last leave out unread inputs.
  enum class Ends : uint8_t { All, Read, ReadAndNoFirstOutput };
  void addVariant(const Model &model, size_t first, const Instance &instance, Ends ends);
  ImportedModel finish() &&;

private:
  void applyCpuOption(Graph &graph) const;
  void recordPlacement(const Segment &segment);
  bundle::NpuStep buildNpuStep(const Segment &segment);
  bundle::CpuStep buildCpuStep(const Segment &segment, const Model &model);
  std::string addFile(std::string_view stem, std::string_view extension,
                      llvm::ArrayRef<char> bytes);

  const ImportOptions &options;
  mlir::MLIRContext &context;
  ExternalData cpuWeights;
  std::set<size_t> heavyOnNpu;
  size_t functionCount = 0;
  ImportedModel result;
};
} // namespace

std::string Importer::addFile(std::string_view stem, std::string_view extension,
                              llvm::ArrayRef<char> bytes) {
  std::string name = std::format("{}-{}.{}", stem, result.files.size(), extension);
  result.files[name].assign(bytes.begin(), bytes.end());
  return name;
}

static std::string suggestNode(llvm::ArrayRef<bundle::Placement> nodes, std::string_view typed) {
  std::string op = didYouMean(typed, nodes, &bundle::Placement::op);
  return op.empty() ? didYouMean(typed, nodes, &bundle::Placement::name) : op;
}

std::vector<size_t> selectNodes(llvm::ArrayRef<bundle::Placement> nodes, std::string_view flag,
                                std::string_view choice) {
  std::vector<size_t> indices;
  for (auto [index, node] : llvm::enumerate(nodes))
    if (node.name == choice || node.op == choice)
      indices.push_back(index);
  if (indices.empty())
    throw InputError("{} names {}, which is no node and no op type of the model{}", flag,
                     quote(choice), suggestNode(nodes, choice));
  return indices;
}

void Importer::applyCpuOption(Graph &graph) const {
  llvm::DenseSet<size_t> chosen;
  for (const std::string &choice : options.cpu)
    chosen.insert_range(selectNodes(result.placement, "--cpu", choice));
  for (Node *node : graph.nodes)
    if (chosen.contains(node->origin)) {
      node->cpuReason = "--cpu asks for it";
      node->isDeferred = false;
    }
}

void Importer::recordPlacement(const Segment &segment) {
  for (const Node *node : segment.nodes) {
    bundle::Placement &placement = result.placement[node->origin];
    if (node->isDeferred)
      continue;
    std::optional<double> operations = operationsOf(*node);
    (segment.isNpu ? placement.npuOperations : placement.cpuOperations) += operations.value_or(0);
    placement.isHeavyOnCpu |= !segment.isNpu && isHeavy(*node);
    placement.isUncounted |= !operations && isHeavy(*node);
    // A node with parts on both devices counts where its products are, and else as the CPU's.
    if (segment.isNpu && isHeavy(*node))
      heavyOnNpu.insert(node->origin);
    if (heavyOnNpu.contains(node->origin) && !placement.isHeavyOnCpu) {
      placement.device = NodeDevice::Npu;
      placement.reason.clear();
    } else if (placement.reason.empty()) {
      placement.device =
          segment.isNpu && placement.device != NodeDevice::Cpu ? NodeDevice::Npu : NodeDevice::Cpu;
      placement.reason = node->cpuReason;
    }
  }
}

bundle::NpuStep Importer::buildNpuStep(const Segment &segment) {
  FunctionBuilder builder(context, std::format("segment{}", functionCount++));
  for (const Node *node : segment.nodes)
    builder.add(*node);
  result.module->push_back(builder.finish(segment.outputs).release());
  bundle::NpuStep step;
  for (const GraphValue *input : builder.arguments())
    step.inputs.push_back({.tensor = infoOf(*input), .indexLimits = builder.indexLimitsOf(*input)});
  for (const GraphValue *output : segment.outputs)
    step.outputs.push_back({infoOf(*output)});
  return step;
}

bundle::CpuStep Importer::buildCpuStep(const Segment &segment, const Model &model) {
  CpuModel cpu = buildCpuModel(segment.nodes, segment.inputs, segment.outputs, model, cpuWeights);
  return {.file = addFile("cpu", "onnx", {cpu.serialized.data(), cpu.serialized.size()}),
          .dataFile = cpu.usesExternalData ? ExternalData::kFileName : "",
          .inputs = namesOf(segment.inputs),
          .outputs = namesOf(segment.outputs),
          .hasExactProducts = true};
}

void Importer::addVariant(const Model &model, size_t first, const Instance &instance, Ends ends) {
  Graph graph = analyse(model, instance.shapes, instance.frozen, context);
  for (Node &node : graph.nodeStorage)
    node.origin += first;
  size_t skipped = ends == Ends::ReadAndNoFirstOutput;
  graph.outputs.erase(graph.outputs.begin(), graph.outputs.begin() + std::ptrdiff_t(skipped));
  applyCpuOption(graph);
  std::vector<Segment> segments = partition(graph, options.npuOnly);
  for (size_t origin : llvm::seq(first, first + model.proto.graph().node_size()))
    result.placement[origin].npuOperations = result.placement[origin].cpuOperations = 0;
  for (const Segment &segment : segments)
    recordPlacement(segment);
  if (options.npuOnly)
    refuseCpuNodes(segments);
  checkAmountOfWork(segments);

  bundle::Variant &variant = result.variants.emplace_back(instance.shapes.dims);
  llvm::DenseSet<const GraphValue *> listed;
  for (const GraphValue *input : graph.inputs)
    if (ends == Ends::All || llvm::any_of(segments, [&](const Segment &segment) {
          return llvm::is_contained(segment.inputs, input);
        }))
      variant.inputs.push_back(infoOf(*input));
  for (auto [output, declared] :
       llvm::zip_equal(graph.outputs, llvm::drop_begin(model.proto.graph().output(), skipped))) {
    if (!listed.insert(output).second)
      continue;
    variant.outputs.push_back(infoOf(*output, declared.type()));
    if (output->constant && !llvm::is_contained(graph.inputs, output))
      variant.constants.push_back(
          {infoOf(*output), addFile("constant", "bin", output->constant->bytes)});
  }
  for (const Segment &segment : segments)
    variant.steps.push_back(segment.isNpu ? bundle::Step(buildNpuStep(segment))
                                          : buildCpuStep(segment, model));
}

Importer::Importer(const ImportOptions &options, mlir::MLIRContext &context)
    : options(options), context(context) {
  result.module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
}

size_t Importer::list(const Model &listed) {
  size_t first = result.placement.size();
  for (const onnx::NodeProto &node : listed.proto.graph().node())
    result.placement.push_back({node.name(), node.op_type(), NodeDevice::Folded});
  return first;
}

ImportedModel Importer::finish() && {
  if (std::vector<uint8_t> weights = cpuWeights.takeContents(); !weights.empty())
    result.files[ExternalData::kFileName] = std::move(weights);
  return std::move(result);
}

ImportedModel importModel(const Model &model, const ImportOptions &options,
                          mlir::MLIRContext &context) {
  std::map<std::string, Tensor> frozen = findFrozen(model, options), constants = options.pins;
  constants.insert(frozen.begin(), frozen.end());

  Importer importer(options, context);
  size_t first = importer.list(model);
  std::vector<InputShapes> variants = resolveInputShapes(model, options);
  for (const InputShapes &shapes : variants) {
    try {
      importer.addVariant(model, first, {shapes, constants}, Importer::Ends::All);
    } catch (const InputError &error) {
      if (variants.size() == 1)
        throw;
      throw InputError("with {}: {}", describeDims(shapes), error.what());
    }
  }
  ImportedModel result = std::move(importer).finish();
  llvm::append_range(result.frozen, llvm::make_first_range(frozen));
  return result;
}

/// Only a step of one token gives logits. A prompt's last token takes such a step, so the longer
/// ones need neither the last layer's results nor the largest weights.
ImportedModel importDecoder(const Decoder &decoder, const ImportOptions &options,
                            mlir::MLIRContext &context) {
  using enum Importer::Ends;
  Importer importer(options, context);
  size_t ofStep = importer.list(decoder.step);
  size_t ofEncoder = decoder.encoder ? importer.list(*decoder.encoder) : 0;
  for (auto [index, piece] : llvm::enumerate(decoder.pieces))
    importer.addVariant(decoder.step, ofStep, piece, index == 0 ? Read : ReadAndNoFirstOutput);
  if (decoder.encoder)
    importer.addVariant(*decoder.encoder, ofEncoder, decoder.encoding, Read);
  return std::move(importer).finish();
}

} // namespace deploy::frontend
