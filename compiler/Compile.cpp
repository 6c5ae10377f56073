// The whole compiler as a library: runs the frontend and the backend, and joins their results.

#include "compiler/Compile.h"

#include "backend/Compile.h"
#include "backend/host/HostCode.h"
#include "compiler/State.h"
#include "compiler/report/Report.h"
#include "frontend/Import.h"
#include "frontend/rules/Rule.h"
#include "midend/Passes.h"
#include "midend/nn/Passes.h"
#include "runtime/check/TensorFiles.h"
#include "support/Error.h"
#include "support/Text.h"
#include "xdna/array/CostsFile.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringSet.h"

namespace deploy {

constexpr const char *kImportedStage = "imported";
constexpr const char *kNnStage = "nn";
constexpr const char *kConstantsFile = "constants.bin";
constexpr int64_t kMaxPrintedElements = 64;

/// What is reported as each stage begins. The fractions suit a model of some tens of megabytes.
constexpr std::pair<std::string_view, Progress> kProgressAt[] = {
    {"load", {"reading the model", 0}},
    {"import", {"placing nodes", 0.05}},
    {kNnStage, {"simplifying the graph", 0.1}},
    {"layers", {"fusing layers", 0.15}},
    {"tiles", {"choosing tiles", 0.2}},
    {"asm", {"generating code", 0.4}},
    {"phases", {"scheduling and packing weights", 0.6}},
    {"steps", {"sequencing transfers", 0.85}},
    {"stream", {"writing the instruction stream", 0.9}},
    {"write", {"writing the bundle", 0.95}}};

//===----------------------------------------------------------------------===//
// Options
//===----------------------------------------------------------------------===//

static std::map<std::string, frontend::Tensor>
readSamples(const frontend::Model &model, std::span<const std::filesystem::path> files) {
  std::map<std::string, frontend::Tensor> samples;
  if (files.empty())
    return samples;
  std::vector<bundle::TensorInfo> inputs;
  for (const onnx::ValueInfoProto &input : model.proto.graph().input()) {
    auto type = bundle::typeFromOnnx(input.type().tensor_type().elem_type());
    // The frontend refuses such a model, and says why.
    if (!type)
      return samples;
    inputs.push_back({input.name(), *type});
  }
  runtime::TensorMap arrays = runtime::matchTensors(runtime::readTensorFiles(files), inputs,
                                                    "input", runtime::Matching::Lenient);
  for (const bundle::TensorInfo &input : inputs) {
    auto tensor = std::make_shared<runtime::Tensor>(arrays.at(input.name).convert(input.type));
    llvm::ArrayRef bytes(reinterpret_cast<const char *>(tensor->bytes().data()),
                         tensor->bytes().size());
    samples[input.name] = {static_cast<frontend::DataType>(input.type), tensor->shape(), bytes,
                           tensor};
  }
  return samples;
}

/// `name=1x3` or `name=32,128` for each entry, as on the command line.
static std::vector<std::string>
toArguments(const std::map<std::string, std::vector<int64_t>> &lists, llvm::StringRef separator) {
  std::vector<std::string> arguments;
  arguments.reserve(lists.size());
  for (const auto &[name, values] : lists)
    arguments.push_back(name + "=" + llvm::join(llvm::map_range(values, llvm::itostr), separator));
  return arguments;
}

static std::map<std::string, bundle::OptionValue> describe(const CompileOptions &options) {
  return {{"dims", toArguments(options.dims, ",")},
          {"shapes", toArguments(options.shapes, "x")},
          {"precision", options.precision == Precision::High ? "high" : "default"},
          {"precise", options.precise},
          {"cpu", options.cpu},
          {"state", describeState(options.state)},
          {"npu_only", options.npuOnly},
          {"costs", options.costs},
          {"conservative", options.conservative}};
}

//===----------------------------------------------------------------------===//
// The pipeline
//===----------------------------------------------------------------------===//

static std::vector<bundle::NpuStep *> npuStepsOf(std::vector<bundle::Variant> &variants) {
  std::vector<bundle::NpuStep *> steps;
  for (bundle::Variant &variant : variants)
    for (bundle::Step &step : variant.steps)
      if (auto *npu = std::get_if<bundle::NpuStep>(&step))
        steps.push_back(npu);
  return steps;
}

namespace {
/// One run of the compiler. Its stages are called in the order in which they are declared.
class Pipeline {
public:
  Pipeline(const ModelSource &source, const CompileOptions &options);

  void simplify();
  backend::Design lower(const std::string &emit = {});
  bundle::Bundle write(backend::Design design);

  std::string printModule(bool withNodeNames);

private:
  void begin(std::string_view stage);
  bool isCancelled() const { return options.progress && !options.progress(progress); }
  void import(const ModelSource &source);
  void markResults();
  void markPreciseNodes();
  void record(mlir::Diagnostic &diagnostic);
  [[noreturn]] void throwDiagnostics() const;

  const CompileOptions &options;
  array::Target target{xdna::loadCosts(options.costs), options.conservative};
  Progress progress;
  InterruptScope cancellation{[this] { return isCancelled(); }};
  // Threads gain little on passes this short, and would reorder diagnostics.
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::DefaultTimingManager timers;
  mlir::TimingScope timing;
  std::string errors;
  frontend::ImportedModel imported;
  bundle::Manifest manifest;
};
} // namespace

Pipeline::Pipeline(const ModelSource &source, const CompileOptions &options) : options(options) {
  timers.setEnabled(options.timing);
  timing = timers.getRootScope();
  mlir::DialectRegistry registry;
  backend::registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler(
      [this](mlir::Diagnostic &diagnostic) { record(diagnostic); });
  // No exception may pass through MLIR, so the passes that are left are skipped instead.
  context.registerActionHandler(
      [](llvm::function_ref<void()> act, const mlir::tracing::Action &action) {
        if (action.getTag() != mlir::PassExecutionAction::tag || !isInterrupted())
          act();
      });
  manifest.name = source.path.stem().string();
  manifest.options = describe(options);
  import(source);
  markResults();
  markState(*imported.module, imported.variants, options.state);
}

void Pipeline::begin(std::string_view stage) {
  throwIfInterrupted();
  for (const auto &[name, reached] : kProgressAt)
    if (name == stage)
      progress = reached;
  if (isCancelled())
    throw Interrupted();
}

void Pipeline::record(mlir::Diagnostic &diagnostic) {
  if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error)
    return;
  if (!errors.empty())
    errors += '\n';
  if (auto node = diagnostic.getLocation()->findInstanceOf<mlir::NameLoc>())
    errors += "node " + quote(node.getName().strref()) + ": ";
  errors += printable(diagnostic.str());
}

void Pipeline::throwDiagnostics() const {
  throwIfInterrupted();
  throw InputError("{}", errors.empty() ? "a pass failed without saying why" : errors);
}

/// The model is freed on return, but for the weights that the module refers to.
void Pipeline::import(const ModelSource &source) {
  begin("load");
  mlir::TimingScope scope = timing.nest("load");
  frontend::Model model =
      source.bytes ? frontend::parseModel(*source.bytes,
                                          std::filesystem::absolute(source.path).parent_path())
                   : frontend::loadModel(source.path);
  for (const std::string &name : options.probes)
    model.proto.mutable_graph()->add_output()->set_name(name);
  begin("import");
  scope = timing.nest("import");
  imported =
      frontend::importModel(model,
                            {options.dims, options.shapes, readSamples(model, options.freeze),
                             options.cpu, options.npuOnly},
                            context);
  std::vector<std::string> inputs;
  for (const onnx::ValueInfoProto &input : model.proto.graph().input())
    inputs.push_back(input.name());
  manifest.options["graph_inputs"] = inputs;
  manifest.options["frozen"] = imported.frozen;
}

void Pipeline::markResults() {
  llvm::StringSet<> probes(llvm::from_range, options.probes);
  auto mark = mlir::UnitAttr::get(&context);
  auto functions = imported.module->getOps<mlir::func::FuncOp>();
  for (auto [function, step] : llvm::zip_equal(functions, npuStepsOf(imported.variants)))
    for (auto [index, output] : llvm::enumerate(step->outputs)) {
      if (bundle::isFloat(output.tensor.type) && bundle::elementBytes(output.tensor.type) == 2)
        function.setResultAttr(index, backend::kNarrowResultAttribute, mark);
      if (probes.contains(output.tensor.name))
        function.setResultAttr(index, array::kProbeAttribute, mark);
    }
}

void Pipeline::markPreciseNodes() {
  llvm::SmallVector<llvm::StringRef> names;
  for (const std::string &choice : options.precise)
    for (size_t index : frontend::selectNodes(imported.placement, "--precision", choice))
      names.push_back(imported.placement[index].name);
  if (names.empty())
    return;
  for (auto function : imported.module->getOps<mlir::func::FuncOp>())
    function->setAttr(array::kPreciseAttribute, mlir::Builder(&context).getStrArrayAttr(names));
}

void Pipeline::simplify() {
  begin(kNnStage);
  mlir::PassManager passes(&context);
  passes.enableTiming(timing);
  nn::addSimplification(passes.nest<mlir::func::FuncOp>());
  if (mlir::failed(passes.run(*imported.module)) || isInterrupted())
    throwDiagnostics();
  markPreciseNodes();
}

backend::Design Pipeline::lower(const std::string &emit) {
  backend::CompileOptions lowering{.highPrecision = options.precision == Precision::High,
                                   .emit = emit,
                                   .target = target,
                                   .longestDispatchUs = options.longestDispatchUs,
                                   .beginStage = [this](llvm::StringRef stage) { begin(stage); }};
  mlir::FailureOr<backend::Design> design = backend::compile(*imported.module, lowering, timing);
  if (mlir::failed(design))
    throwDiagnostics();
  return std::move(*design);
}

/// The backend says where a tensor lies, and the frontend what it is.
static void place(std::vector<bundle::Binding> &bindings, std::vector<bundle::Binding> places) {
  for (auto [binding, placed] : llvm::zip_equal(bindings, places))
    placed.tensor = binding.tensor;
  bindings = std::move(places);
}

bundle::Bundle Pipeline::write(backend::Design design) {
  begin("write");
  mlir::TimingScope scope = timing.nest("write");
  bundle::Files &files = imported.files;
  manifest.variants = std::move(imported.variants);
  manifest.placement = std::move(imported.placement);
  manifest.buffers = design.buffers;
  files[bundle::kXclbinFile] = std::move(design.xclbin);
  if (!design.constants.empty()) {
    manifest.buffer(bundle::BufferId::Constants).file = kConstantsFile;
    files[kConstantsFile] = std::move(design.constants);
  }
  size_t streamCount = 0;
  for (auto [step, segment] : llvm::zip_equal(npuStepsOf(manifest.variants), design.segments)) {
    place(step->inputs, std::move(segment.inputs));
    place(step->outputs, std::move(segment.outputs));
    for (backend::Dispatch &dispatch : segment.dispatches) {
      step->streams.push_back(
          {std::format("stream-{}.bin", streamCount++), std::move(dispatch.layers)});
      files[step->streams.back().file] = std::move(dispatch.stream);
    }
  }
  hideState(manifest.variants, options.state);
  backend::addHostCode(manifest, files);
  std::string report = writeReport(manifest, design);
  files[kReportFile].assign(report.begin(), report.end());
  throwIfInterrupted();
  return bundle::Bundle::assemble(std::move(manifest), std::move(files));
}

std::string Pipeline::printModule(bool withNodeNames) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  imported.module->print(stream, mlir::OpPrintingFlags()
                                     .elideLargeElementsAttrs(kMaxPrintedElements)
                                     .enableDebugInfo(withNodeNames)
                                     .useLocalScope());
  return text + '\n';
}

/// Runs `action`, and puts the model's name before its errors.
template <typename Action>
static auto namingModel(const ModelSource &source, Action action) {
  try {
    return action();
  } catch (const InputError &error) {
    throw InputError("{}: {}", printable(source.path.string()), error.what());
  }
}

CompileResult compile(const ModelSource &source, const std::filesystem::path &output,
                      const CompileOptions &options) {
  bundle::checkReplaceable(output);
  return namingModel(source, [&] {
    Pipeline pipeline(source, options);
    pipeline.simplify();
    backend::Design design = pipeline.lower();
    CompileResult result = {{},
                            design.programBytes,
                            design.programCount,
                            design.costs.launchMicroseconds,
                            xdna::kSlowCosts.launchMicroseconds};
    bundle::Bundle bundle = pipeline.write(std::move(design));
    bundle.save(output);
    result.manifest = bundle.manifest();
    return result;
  });
}

bundle::Bundle compile(const ModelSource &source, const CompileOptions &options) {
  return namingModel(source, [&] {
    Pipeline pipeline(source, options);
    pipeline.simplify();
    return pipeline.write(pipeline.lower());
  });
}

std::string describeOperators() { return frontend::describeRules(); }

std::vector<std::string> stageNames() {
  std::vector<std::string> names = {kImportedStage, kNnStage};
  for (llvm::StringRef name : backend::stageNames())
    names.push_back(name.str());
  return names;
}

std::string emitStage(const ModelSource &source, const std::string &stage,
                      const CompileOptions &options) {
  if (!llvm::is_contained(stageNames(), stage))
    throw InputError("there is no stage {}; the stages are {}", quote(stage),
                     joinWithCommas(stageNames(), std::identity()));
  return namingModel(source, [&] {
    Pipeline pipeline(source, options);
    if (stage != kImportedStage)
      pipeline.simplify();
    return stage == kImportedStage || stage == kNnStage
               ? pipeline.printModule(stage == kImportedStage)
               : pipeline.lower(stage).listing;
  });
}

} // namespace deploy
