// One run of the compiler, which takes a model through the stages, in order.

#include "compiler/Compilation.h"

#include "compiler/Decoding.h"
#include "compiler/Options.h"
#include "compiler/Passes.h"
#include "compiler/Resources.h"
#include "compiler/Rounding.h"
#include "compiler/sizes/Ranges.h"
#include "frontend/Ancestors.h"
#include "frontend/Protos.h"
#include "midend/Passes.h"
#include "midend/Pipeline.h"
#include "midend/nn/NanFlow.h"
#include "midend/nn/Passes.h"
#include "runtime/check/ManifestOptions.h"
#include "xdna/array/CostsFile.h"
#include "xdna/formats/InstructionStream.h"

#include "mlir/IR/AsmState.h"
#include "llvm/ADT/StringSet.h"

namespace deploy {

constexpr Progress kReading = {"reading the model", 0}, kWriting = {"writing the bundle", 0.95};

frontend::Model loadSource(const ModelSource &source) {
  return source.bytes ? frontend::parseModel(*source.bytes, absolute(source.path).parent_path())
                      : frontend::loadModel(source.path);
}

bundle::ModelMetadata metadataOf(const frontend::Model &model) {
  const onnx::ModelProto &proto = model.proto;
  bundle::ModelMetadata metadata{
      {{"producer_name", proto.producer_name()},
       {"graph_name", proto.graph().name()},
       {"domain", proto.domain()},
       {"description", proto.doc_string()},
       {"graph_description", proto.graph().doc_string()},
       {"version", proto.has_model_version() ? std::to_string(proto.model_version()) : ""}}};
  std::erase_if(metadata.fields, [](const auto &field) { return field.second.empty(); });
  for (const onnx::StringStringEntryProto &entry : proto.metadata_props())
    metadata.custom[entry.key()] = entry.value();
  return metadata;
}

Compilation::Compilation(const CompileOptions &options)
    : options(options), target{xdna::loadCosts(options.costs), options.conservative,
                               options.longestDispatchUs.value_or(array::kLongestDispatchUs)} {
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
  frontend::Model model = loadSource(source);
  for (const std::string &name : options.probes)
    model.proto.mutable_graph()->add_output()->set_name(name);
  scope.stop();
  if (options.context)
    return importDecoder(std::move(model), source, last);
  importModel(model, source.path.stem().string(), KnownInputs::read(model, options),
              last >= Stage::Layers);
}

void Compilation::importModel(const frontend::Model &model, const std::string &name,
                              KnownInputs known, bool takesSamples, std::optional<bool> rounds) {
  begin(kStages[0].second);
  mlir::TimingScope scope = timing.nest("import");
  frontend::ImportOptions chosen = known.forImport(options);
  const std::vector<bundle::SizeRange> ranges = planRanges(model, options, known, chosen);
  adopt(frontend::importModel(model, chosen, context), name);
  draft.manifest.ranges = ranges;
  const std::vector<std::string> frozen = runtime::optionOf(draft.manifest, "frozen");
  std::vector<std::string> inputs;
  for (const onnx::ValueInfoProto &input : model.proto.graph().input())
    inputs.push_back(input.name());
  draft.manifest.options["graph_inputs"] = inputs;
  if (!frozen.empty() && !known.match.empty())
    draft.manifest.options["frozen_match"] = std::vector{known.match};
  recordPinnedInputs(draft.manifest, known.pinned);
  draft.manifest.metadata = metadataOf(model);
  std::erase_if(known.samples,
                [&](const auto &array) { return !llvm::is_contained(frozen, array.first); });
  known.pinned.merge(known.samples);
  auto sourcesIn = [&](const frontend::Model &source) {
    return SampleSources{source, draft, known.pinned, options.samples, 0, known.seen};
  };

  std::optional<frontend::Model> unrounded =
      rounds == true ? std::nullopt : offerWithoutRounding(model, options);
  if (unrounded && (rounds == false || canDoWithoutRounding(sourcesIn(model), *unrounded)))
    importInstead(frontend::importModel(*unrounded, chosen, context));
  else
    unrounded.reset();

  // Given samples are for the variants that they fit.
  if (!ranges.empty() && options.samples.empty())
    (*module)->setAttr(array::kAlikeAttribute, mlir::UnitAttr::get(&context));
  markFunctions(model);
  markState(*module, draft.manifest.variants, options.state);
  if (!takesSamples || !layerOptions.keepsBits)
    return;
  scope = timing.nest("samples");
  attachSamples(*module, sourcesIn(unrounded ? *unrounded : model));
}

/// The manifest goes on naming the ops that the user's file has.
void Compilation::importInstead(frontend::ImportedModel unrounded) {
  for (auto [node, original] : llvm::zip_equal(unrounded.placement, draft.manifest.placement))
    node.op = original.op;
  module = std::move(unrounded.module);
  draft.manifest.variants = std::move(unrounded.variants);
  draft.manifest.placement = std::move(unrounded.placement);
  draft.manifest.options[kUnrounded] = true;
  draft.files = std::move(unrounded.files);
}

void Compilation::importDecoder(frontend::Model model, const ModelSource &source, Stage last) {
  begin(kStages[0].second);
  mlir::TimingScope scope = timing.nest("import");
  checkDecoderOptions(options);
  frontend::Decoder decoder = frontend::rewriteDecoder(
      std::move(model), {*options.context, source.path, options.dims}, context);
  adopt(frontend::importDecoder(decoder, {.cpu = options.cpu, .npuOnly = options.npuOnly}, context),
        source.path.stem().string());
  describeDecoder(draft, decoder, *options.context, source.path);
  markFunctions(decoder.step);
  markDecoderState(*module, draft.manifest.variants, draft.state);
  for (mlir::func::FuncOp function : module->getOps<mlir::func::FuncOp>())
    if (array::variantOf(function) < std::ssize(decoder.pieces))
      function->setAttr(array::kDecoderAttribute, mlir::UnitAttr::get(&context));
  if (decoder.encoder && last >= Stage::Layers && layerOptions.keepsBits)
    attachSamples(*module, {*decoder.encoder, draft, {}, options.samples, decoder.pieces.size()});
}

void Compilation::adopt(frontend::ImportedModel imported, const std::string &name) {
  module = std::move(imported.module);
  draft = {{.name = name,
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
  if (!failures.hasModule())
    freeResourcesBeforePrecision(passes);
  addPassesTo(stage, passes);
  check(passes.run(*module));
  if (!failures.warnings().empty())
    draft.manifest.options["warnings"] = failures.warnings();
}

void Compilation::lowerThrough(Stage last) {
  // A larger reproducer could not be sent, and would keep weights that have been merged.
  constexpr size_t kLargestReproducerBytes = 256 << 20;
  if (resourceBytesIn(context) <= kLargestReproducerBytes)
    failures.keep(*module, layerOptions);
  for (int stage : llvm::seq(static_cast<int>(last)))
    lowerTo(static_cast<Stage>(stage + 1));
}

void Compilation::runTo(Stage last, const ModelSource &source) {
  import(source, last);
  lowerThrough(last);
}

bundle::Bundle Compilation::compileShape(const frontend::Model &model, const std::string &name,
                                         KnownInputs known, array::Lineage &lineage) {
  return guarded([&] {
    const bool leads =
        !known.seen.empty() && llvm::any_of(model.proto.graph().input(), [](const auto &input) {
          return !frontend::staticShapeOf(input.type());
        });
    importModel(model, name, std::move(known), /*takesSamples=*/lineage.empty(),
                lineage.empty() ? std::nullopt : std::optional(!lineage.contains(kUnrounded)));
    lineage.attachTo(*module);
    if (!lineage.empty())
      (*module)->setAttr(array::kFollowsAttribute, mlir::UnitAttr::get(&context));
    if (leads)
      (*module)->setAttr(array::kLeadsAttribute, mlir::UnitAttr::get(&context));
    lowerThrough(Stage::Stream);
    lineage = array::Lineage::of(*module).value_or(lineage);
    if (draft.manifest.options.contains(kUnrounded))
      lineage.try_emplace(kUnrounded);
    draft.manifest.options["shares_context"] = !options.conservative;
    if (binaries.programCount > 1)
      draft.manifest.options["reloads_cores"] = true;
    return assemble(Extras::None);
  });
}

bundle::Bundle Compilation::assemble(Extras extras) {
  check(checkHeap(*module, binaries));
  begin(kWriting);
  mlir::TimingScope scope = timing.nest("write");
  return assembleBundle(std::move(draft), std::move(binaries), extras);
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

} // namespace deploy
