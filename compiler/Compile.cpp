// The whole compiler as a library: takes a model through the stages, in order.

#include "compiler/Compile.h"

#include "backend/array/Programs.h"
#include "compiler/Assemble.h"
#include "compiler/Decoding.h"
#include "compiler/Failures.h"
#include "compiler/Passes.h"
#include "compiler/Samples.h"
#include "frontend/Ancestors.h"
#include "frontend/Import.h"
#include "frontend/rules/Rule.h"
#include "midend/Passes.h"
#include "midend/Pipeline.h"
#include "midend/nn/NanFlow.h"
#include "midend/nn/Passes.h"
#include "runtime/check/ManifestOptions.h"
#include "runtime/check/TensorFiles.h"
#include "support/Text.h"
#include "xdna/array/CostsFile.h"
#include "xdna/formats/InstructionStream.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringSet.h"

namespace deploy {

enum class Stage : uint8_t { Imported, Nn, Layers, Tiles, Asm, Phases, Steps, Stream };

/// By Stage: its name, and what is reported as it begins. The fractions suit a model of some tens
/// of megabytes.
constexpr std::pair<const char *, Progress> kStages[] = {
    {"imported", {"placing nodes", 0.05}},     {"nn", {"simplifying the graph", 0.1}},
    {"layers", {"fusing layers", 0.15}},       {"tiles", {"choosing tiles", 0.2}},
    {"asm", {"generating code", 0.4}},         {"phases", {"scheduling and packing weights", 0.6}},
    {"steps", {"sequencing transfers", 0.85}}, {"stream", {"writing the instruction stream", 0.9}}};
constexpr Progress kReading = {"reading the model", 0}, kWriting = {"writing the bundle", 0.95};

//===----------------------------------------------------------------------===//
// Options
//===----------------------------------------------------------------------===//

namespace {
/// The arrays of `--freeze`.
struct FrozenArrays {
  runtime::TensorMap arrays;
  /// The same, for the frontend.
  std::map<std::string, frontend::Tensor> tensors;
  std::string match; ///< Of the arrays to the inputs, unless their names are the same.
};
} // namespace

static FrozenArrays readFrozenArrays(const frontend::Model &model,
                                     std::span<const std::filesystem::path> files) {
  FrozenArrays samples;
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
  std::vector<runtime::NamedTensor> named = runtime::readTensorFiles(files);
  runtime::TensorMap arrays = matchTensors(named, inputs, "input", runtime::Matching::Lenient);
  samples.match = describeMatch(named, inputs, "input", runtime::Matching::Lenient);
  for (const bundle::TensorInfo &input : inputs) {
    auto tensor = std::make_shared<runtime::Tensor>(arrays.at(input.name).convert(input.type));
    samples.arrays[input.name] = *tensor;
    llvm::ArrayRef bytes(reinterpret_cast<const char *>(tensor->bytes().data()),
                         tensor->bytes().size());
    samples.tensors[input.name] = {static_cast<frontend::DataType>(input.type), tensor->shape(),
                                   bytes, tensor};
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

/// In the order of Precision.
constexpr std::array kPrecisionNames = {"default", "high", "fast"};

std::optional<Precision> precisionNamed(std::string_view name) {
  const auto *found = llvm::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end())
    return std::nullopt;
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

static std::map<std::string, bundle::OptionValue> describe(const CompileOptions &options) {
  return {{"dims", toArguments(options.dims, ",")},
          {"shapes", toArguments(options.shapes, "x")},
          {"precision", kPrecisionNames.at(static_cast<size_t>(options.precision))},
          {"precise", options.precise},
          {"cpu", options.cpu},
          {"state", describeState(options.state)},
          {"npu_only", options.npuOnly},
          {"costs", options.costs},
          {"conservative", options.conservative}};
}

//===----------------------------------------------------------------------===//
// The stages
//===----------------------------------------------------------------------===//

namespace {
/// One run of the compiler.
class Compilation {
public:
  explicit Compilation(const CompileOptions &options);

  void runTo(Stage last, const ModelSource &source);
  /// Each of these needs the stage that it is for to be the last that ran.
  std::string print(Stage stage);
  bundle::Bundle assemble();

  backend::Binaries binaries;
  // Threads gain little on passes this short, and would reorder diagnostics.
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  Failures failures{context};

private:
  void begin(Progress reached);
  bool isCancelled() const { return options.progress && !options.progress(progress); }
  void check(mlir::LogicalResult result) const;
  void import(const ModelSource &source, Stage last);
  void importDecoder(frontend::Model model, const ModelSource &source, Stage last);
  void adopt(frontend::ImportedModel imported, const ModelSource &source);
  void markFunctions(const frontend::Model &model);
  void addPassesTo(Stage stage, mlir::OpPassManager &passes);
  void lowerTo(Stage stage);

  const CompileOptions &options;
  LayerOptions layerOptions = {.precise = options.precision == Precision::High,
                               .keepsBits = options.precision != Precision::Fast};
  array::Target target{xdna::loadCosts(options.costs), options.conservative,
                       options.longestDispatchUs.value_or(array::kLongestDispatchUs)};
  Progress progress;
  InterruptScope cancellation{[this] { return isCancelled(); }};
  mlir::DefaultTimingManager timers;
  mlir::TimingScope timing;
  Draft draft;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::vector<backend::CoreProgram> programs;
};
} // namespace

Compilation::Compilation(const CompileOptions &options) : options(options) {
  timers.setEnabled(options.timing);
  timing = timers.getRootScope();
  mlir::DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  // No exception may pass through MLIR, so the passes that are left are skipped instead.
  context.registerActionHandler(
      [](llvm::function_ref<void()> act, const mlir::tracing::Action &action) {
        if (action.getTag() != mlir::PassExecutionAction::tag || !isInterrupted())
          act();
      });
}

void Compilation::begin(Progress reached) {
  throwIfInterrupted();
  progress = reached;
  if (isCancelled())
    throw Interrupted();
}

void Compilation::check(mlir::LogicalResult result) const {
  throwIfInterrupted();
  if (mlir::failed(result))
    failures.raise();
}

/// The model is freed on return, but for the weights that the module refers to.
void Compilation::import(const ModelSource &source, Stage last) {
  begin(kReading);
  mlir::TimingScope scope = timing.nest("load");
  frontend::Model model =
      source.bytes ? frontend::parseModel(*source.bytes,
                                          std::filesystem::absolute(source.path).parent_path())
                   : frontend::loadModel(source.path);
  for (const std::string &name : options.probes)
    model.proto.mutable_graph()->add_output()->set_name(name);
  begin(kStages[0].second);
  scope = timing.nest("import");
  if (options.context)
    return importDecoder(std::move(model), source, last);
  FrozenArrays samples = readFrozenArrays(model, options.freeze);
  adopt(frontend::importModel(model,
                              {options.dims, options.shapes, std::move(samples.tensors),
                               options.cpu, options.npuOnly},
                              context),
        source);
  const std::vector<std::string> frozen = runtime::optionOf(draft.manifest, "frozen");
  std::vector<std::string> inputs;
  for (const onnx::ValueInfoProto &input : model.proto.graph().input())
    inputs.push_back(input.name());
  draft.manifest.options["graph_inputs"] = inputs;
  if (!frozen.empty() && !samples.match.empty())
    draft.manifest.options["frozen_match"] = std::vector{samples.match};
  markFunctions(model);
  markState(*module, draft.manifest.variants, options.state);
  if (last < Stage::Layers || !layerOptions.keepsBits)
    return;
  scope = timing.nest("samples");
  std::erase_if(samples.arrays,
                [&](const auto &array) { return !llvm::is_contained(frozen, array.first); });
  attachSamples(*module, {model, draft, samples.arrays, options.samples});
}

void Compilation::importDecoder(frontend::Model model, const ModelSource &source, Stage last) {
  checkDecoderOptions(options);
  frontend::Decoder decoder = frontend::rewriteDecoder(
      std::move(model), {*options.context, source.path, options.dims}, context);
  adopt(frontend::importDecoder(decoder, {.cpu = options.cpu, .npuOnly = options.npuOnly}, context),
        source);
  describeDecoder(draft, decoder, *options.context, source.path);
  markFunctions(decoder.step);
  markDecoderState(*module, draft.manifest.variants, draft.state);
  for (mlir::func::FuncOp function : module->getOps<mlir::func::FuncOp>())
    if (array::variantOf(function) < std::ssize(decoder.pieces))
      function->setAttr(array::kDecoderAttribute, mlir::UnitAttr::get(&context));
  if (decoder.encoder && last >= Stage::Layers && layerOptions.keepsBits)
    attachSamples(*module, {*decoder.encoder, draft, {}, options.samples, decoder.pieces.size()});
}

void Compilation::adopt(frontend::ImportedModel imported, const ModelSource &source) {
  module = std::move(imported.module);
  draft = {{.name = source.path.stem().string(),
            .options = describe(options),
            .variants = std::move(imported.variants),
            .placement = std::move(imported.placement)},
           std::move(imported.files),
           options.state};
  draft.manifest.options["frozen"] = imported.frozen;
}

/// Tells the passes what the options and the manifest say about each function, and the host which
/// inputs must not hold NaN.
void Compilation::markFunctions(const frontend::Model &model) {
  mlir::Builder builder(&context);
  std::vector<std::string> rounded;
  if (options.precision == Precision::Default)
    rounded = frontend::nodesBeforeRounding(model);
  llvm::SmallVector<llvm::StringRef> precise(rounded.begin(), rounded.end());
  for (const std::string &choice : options.precise)
    for (size_t index : frontend::selectNodes(draft.manifest.placement, "--precision", choice))
      precise.push_back(draft.manifest.placement[index].name);
  llvm::StringSet<> probes(llvm::from_range, options.probes);

  auto next = module->getOps<mlir::func::FuncOp>().begin();
  for (auto [number, variant] : llvm::enumerate(draft.manifest.variants)) {
    for (bundle::Step &step : variant.steps) {
      auto *npu = std::get_if<bundle::NpuStep>(&step);
      if (!npu)
        continue;
      mlir::func::FuncOp function = *next++;
      for (auto [input, argument] : llvm::zip_equal(npu->inputs, function.getArguments()))
        input.refusesNan = layerOptions.keepsBits && nn::nanReachesProduct(argument);
      if (number > 0)
        function->setAttr(array::kVariantAttribute, builder.getI64IntegerAttr(int64_t(number)));
      if (!precise.empty())
        function->setAttr(array::kPreciseAttribute, builder.getStrArrayAttr(precise));
      for (auto [index, output] : llvm::enumerate(npu->outputs)) {
        if (bundle::isFloat(output.tensor.type) && bundle::elementBytes(output.tensor.type) == 2)
          function.setResultAttr(index, array::kNarrowResultAttribute, builder.getUnitAttr());
        if (probes.contains(output.tensor.name))
          function.setResultAttr(index, array::kProbeAttribute, builder.getUnitAttr());
      }
    }
  }
  target.attachTo(*module);
}

void Compilation::addPassesTo(Stage stage, mlir::OpPassManager &passes) {
  switch (stage) {
  case Stage::Nn:
    return nn::addSimplification(passes.nest<mlir::func::FuncOp>());
  case Stage::Layers:
    return addPassesToLayers(passes, layerOptions);
  case Stage::Tiles:
    return addPassesToTiles(passes);
  case Stage::Asm:
    return passes.addPass(backend::createAssignPrograms(&programs));
  case Stage::Phases:
    return addPassesToPhases(passes);
  case Stage::Steps:
    return addPassesToSteps(passes);
  case Stage::Imported:
  case Stage::Stream:
    return;
  }
}

/// A context keeps every resource for as long as it lives, and so weights that have been packed.
static void freeUnusedResources(mlir::ModuleOp module) {
  llvm::StringSet<> used;
  module->walk([&](mlir::Operation *op) {
    if (llvm::isa<mlir::arith::ConstantOp, array::BuffersOp>(op))
      op->getAttrDictionary().walk([&](mlir::DenseResourceElementsAttr elements) {
        used.insert(elements.getRawHandle().getKey());
      });
  });
  mlir::DialectResourceBlobManager &manager =
      mlir::DenseResourceElementsHandle::getManagerInterface(module.getContext()).getBlobManager();
  std::vector<std::string> keys;
  manager.getBlobMap([&](const auto &blobs) {
    for (llvm::StringRef key : blobs.keys())
      keys.emplace_back(key);
  });
  for (const std::string &key : keys)
    if (!used.contains(key))
      manager.update(key, {});
}

void Compilation::lowerTo(Stage stage) {
  const auto &[name, reached] = kStages[static_cast<int>(stage)];
  begin(reached);
  mlir::TimingScope scope = timing.nest(name);
  if (stage == Stage::Stream) {
    failures.drop();
    freeUnusedResources(*module);
    mlir::FailureOr<backend::Binaries> written = writeBinaries(*module, programs);
    check(written);
    binaries = std::move(*written);
    return;
  }
  mlir::PassManager passes(&context);
  passes.enableTiming(scope);
  addPassesTo(stage, passes);
  check(passes.run(*module));
  if (!failures.warnings().empty())
    draft.manifest.options["warnings"] = failures.warnings();
}

void Compilation::runTo(Stage last, const ModelSource &source) {
  import(source, last);
  failures.keep(*module, layerOptions);
  for (int stage : llvm::seq(static_cast<int>(last)))
    lowerTo(static_cast<Stage>(stage + 1));
}

bundle::Bundle Compilation::assemble() {
  check(checkHeap(*module, binaries));
  begin(kWriting);
  mlir::TimingScope scope = timing.nest("write");
  return assembleBundle(std::move(draft), std::move(binaries));
}

//===----------------------------------------------------------------------===//
// Printing
//===----------------------------------------------------------------------===//

/// Resources are printed after the module, where they are in no reader's way.
static void moveConstantsToResources(mlir::ModuleOp module) {
  module.walk([](mlir::arith::ConstantOp constant) {
    auto dense = llvm::dyn_cast<mlir::DenseElementsAttr>(constant.getValue());
    if (dense && !dense.isSplat())
      constant.setValueAttr(mlir::DenseResourceElementsAttr::get(
          dense.getType(), "data",
          mlir::UnmanagedAsmResourceBlob::allocateWithAlign(dense.getRawData(), alignof(float))));
  });
}

std::string Compilation::print(Stage stage) {
  constexpr int64_t kMaxPrintedElements = 64;
  std::string text;
  if (stage == Stage::Asm) {
    for (const backend::CoreProgram &program : programs)
      text += program.listing();
    return text;
  }
  if (stage == Stage::Stream) {
    for (const backend::CompiledStep &step : binaries.steps)
      for (const backend::Dispatch &dispatch : step.dispatches)
        text += toString(xdna::readInstructionStream(dispatch.stream));
    return text;
  }
  mlir::OpPrintingFlags flags;
  if (stage == Stage::Tiles) {
    // This stage is printed whole, so that deploy-opt can take it on to the bundle.
    draft.attachTo(*module);
    moveConstantsToResources(*module);
  } else if (stage <= Stage::Nn) {
    flags.elideLargeElementsAttrs(kMaxPrintedElements)
        .enableDebugInfo(stage == Stage::Imported)
        .useLocalScope();
  } else {
    flags.elideLargeElementsAttrs().elideLargeResourceString(0);
  }
  llvm::raw_string_ostream stream(text);
  module->print(stream, flags);
  return text.ends_with('\n') ? text : text + '\n';
}

//===----------------------------------------------------------------------===//
// Entry points
//===----------------------------------------------------------------------===//

/// Returns `finish(compilation)`, and puts the model's name before any error.
template <typename Finish>
static auto compileTo(Stage last, const ModelSource &source, const CompileOptions &options,
                      Finish finish) try {
  Compilation compilation(options);
  try {
    compilation.runTo(last, source);
    return finish(compilation);
  } catch (const std::runtime_error &) {
    throw; // Our own errors, an interruption, or the system's.
  } catch (const std::bad_alloc &) {
    throw;
  } catch (const std::exception &unexpected) {
    compilation.failures.raise(unexpected);
  }
} catch (const InputError &error) {
  throw InputError("{}: {}", printable(source.path.string()), error.what());
}

bundle::Bundle compile(const ModelSource &source, const CompileOptions &options) {
  return compileTo(Stage::Stream, source, options, std::mem_fn(&Compilation::assemble));
}

CompileResult compile(const ModelSource &source, const std::filesystem::path &output,
                      const CompileOptions &options) {
  bundle::checkReplaceable(output);
  return compileTo(Stage::Stream, source, options, [&](Compilation &compilation) {
    const backend::Binaries &binaries = compilation.binaries;
    CompileResult result = {{},
                            binaries.programBytes,
                            binaries.programCount,
                            binaries.costs.launchMicroseconds,
                            xdna::kSlowCosts.launchMicroseconds};
    bundle::Bundle bundle = compilation.assemble();
    bundle.save(output);
    result.manifest = bundle.manifest();
    return result;
  });
}

std::string describeOperators() { return frontend::describeRules(); }

std::vector<std::string> stageNames() {
  auto names = llvm::make_first_range(kStages);
  return {names.begin(), names.end()};
}

std::string emitStage(const ModelSource &source, const std::string &name,
                      const CompileOptions &options) {
  std::vector<std::string> names = stageNames();
  auto found = llvm::find(names, name);
  if (found == names.end())
    throw InputError("there is no stage {}; the stages are {}", quote(name),
                     joinWithCommas(names, std::identity()));
  auto stage = static_cast<Stage>(found - names.begin());
  return compileTo(stage, source, options,
                   [&](Compilation &compilation) { return compilation.print(stage); });
}

} // namespace deploy
