// Compiles NPU segments, given as functions of nn ops, to the bytes that the NPU gets.

#include "backend/Compile.h"

#include "backend/array/Configuration.h"
#include "backend/array/Pages.h"
#include "backend/array/Programs.h"
#include "backend/array/Streams.h"
#include "midend/nn/NnOps.h"
#include "midend/nn/Passes.h"
#include "support/Interrupt.h"
#include "xdna/formats/InstructionStream.h"
#include "xdna/formats/Xclbin.h"
#include "xdna/numbers/Bf16.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::backend;
using kernel::Storage;

namespace {

bundle::ElementType convert(Storage storage) {
  switch (storage) {
  case Storage::BF16:
    return bundle::ElementType::BFloat16;
  case Storage::F32:
    return bundle::ElementType::Float32;
  case Storage::I8:
    return bundle::ElementType::Int8;
  case Storage::U8:
    return bundle::ElementType::UInt8;
  case Storage::I32:
    break;
  }
  return bundle::ElementType::Int32;
}

/// A word of elements that all hold a tensor's border value.
uint32_t borderPattern(array::TensorOp tensor) {
  Storage storage = tensor.getStorage();
  if (auto integer = dyn_cast<IntegerAttr>(tensor.getBorderAttr()))
    return storage == Storage::I32 ? uint32_t(integer.getInt())
                                   : uint8_t(integer.getInt()) * 0x01010101U;
  float value = cast<FloatAttr>(tensor.getBorderAttr()).getValue().convertToFloat();
  return storage == Storage::F32 ? std::bit_cast<uint32_t>(value)
                                 : xdna::toBf16(xdna::keepFiniteInBf16(value)) * 0x00010001U;
}

void describeTensors(func::FuncOp function, Segment &segment, Design &design) {
  for (auto bind : function.getOps<array::BindOp>()) {
    auto tensor = bind.getTensor().getDefiningOp<array::TensorOp>();
    bundle::Binding binding{.tensor = {.shape = bind.getShape().vec()},
                            .buffer = static_cast<bundle::BufferId>(tensor.getBuffer()),
                            .offsetBytes = *tensor.getAddress() +
                                           bind.getOffset() * elementBytes(tensor.getStorage()),
                            .storage = convert(tensor.getStorage()),
                            .strides = bind.getStrides().vec()};
    (bind.getResult() ? segment.outputs : segment.inputs).push_back(binding);
  }
  for (auto tensor : function.getOps<array::TensorOp>())
    if (tensor.getBorder() && borderPattern(tensor) != 0)
      design.buffers[static_cast<int>(tensor.getBuffer())].fills.push_back(
          {*tensor.getAddress(), uint64_t(tensor.getBytes()), borderPattern(tensor)});
}

/// The driver keeps the configuration and every stream of an open bundle in one heap.
LogicalResult checkHeap(ModuleOp module, const Design &design) {
  uint64_t bytes = llvm::alignTo(design.xclbin.size(), xdna::kHeapAlignmentBytes), streams = 0;
  for (const Segment &segment : design.segments)
    for (const Dispatch &dispatch : segment.dispatches) {
      bytes += llvm::alignTo(dispatch.stream.size(), xdna::kHeapAlignmentBytes);
      ++streams;
    }
  if (bytes <= xdna::kHeapBytes)
    return success();
  return emitError(
      module.getLoc(),
      std::format(
          "the configuration and {} instruction stream{} would take {:.1f} MiB of the driver's "
          "heap, which has {} MiB; compile fewer or smaller shapes, or fewer dispatches",
          streams, streams == 1 ? "" : "s", double(bytes) / (1 << 20), xdna::kHeapBytes >> 20));
}

class Pipeline {
public:
  Pipeline(ModuleOp module, const CompileOptions &options, TimingScope &timing)
      : module(module), options(options), timing(timing) {}

  FailureOr<Design> run();

private:
  /// Each stage returns whether the compile goes on.
  bool runPasses(StringRef stage, function_ref<void(OpPassManager &)> add);
  bool generateCode();
  bool writeBinaries();
  FailureOr<Design> finish();

  ModuleOp module;
  const CompileOptions &options;
  TimingScope &timing;
  std::vector<CoreProgram> programs;
  Design design;
  bool hasFailed = false;
};

bool Pipeline::runPasses(StringRef stage, function_ref<void(OpPassManager &)> add) {
  options.beginStage(stage);
  PassManager passes(module.getContext(), ModuleOp::getOperationName(),
                     PassManager::Nesting::Implicit);
  passes.enableVerifier(options.verify);
  TimingScope scope = timing.nest(stage);
  passes.enableTiming(scope);
  add(passes);
  hasFailed = failed(passes.run(module)) || isInterrupted();
  if (hasFailed || options.emit != stage)
    return !hasFailed;
  llvm::raw_string_ostream text(design.listing);
  module.print(text, OpPrintingFlags().elideLargeElementsAttrs().elideLargeResourceString(0));
  return false;
}

bool Pipeline::generateCode() {
  options.beginStage("asm");
  TimingScope scope = timing.nest("asm");
  FailureOr<std::vector<CoreProgram>> built = buildPrograms(module);
  hasFailed = failed(built);
  if (hasFailed)
    return false;
  programs = std::move(*built);
  design.programCount = programs.size();
  for (const CoreProgram &program : programs) {
    design.programBytes = std::max<uint32_t>(design.programBytes, program.code().size());
    if (options.emit == "asm")
      design.listing += program.listing();
  }
  return options.emit != "asm";
}

bool Pipeline::writeBinaries() {
  options.beginStage("stream");
  TimingScope scope = timing.nest("stream");
  array::BuffersOp buffers = *module.getOps<array::BuffersOp>().begin();
  for (auto [buffer, bytes] : zip_equal(design.buffers, buffers.getBytes()))
    buffer.bytes = bytes;
  ArrayRef<char> constants = cast<DenseResourceElementsAttr>(buffers.getConstants()).getData();
  design.constants.assign(constants.begin(), constants.end());
  xdna::Cdo configuration = configureArray(programs.front());
  if (!options.target.isConservative)
    llvm::append_range(configuration.commands, startCores().commands);
  design.xclbin = writeXclbin(configuration);

  for (auto [function, segment] : zip_equal(module.getOps<func::FuncOp>(), design.segments)) {
    hasFailed = failed(writePages(function, programs, design.constants));
    if (hasFailed)
      return false;
    segment.dispatches = writeStreams(function, programs);
    describeTensors(function, segment, design);
    if (options.emit == "stream")
      for (const Dispatch &dispatch : segment.dispatches)
        design.listing += toString(xdna::readInstructionStream(dispatch.stream));
  }
  hasFailed = options.emit.empty() && failed(checkHeap(module, design));
  return !hasFailed;
}

FailureOr<Design> Pipeline::run() {
  options.target.attachTo(module);
  design.costs = options.target.costs;
  auto formLayers = [&](OpPassManager &passes) {
    passes.addPass(nn::createDecompose());
    passes.addPass(createCanonicalizerPass());
    passes.addPass(array::createMergeProducts());
    passes.addPass(nn::createFoldConstants());
    passes.addPass(array::createFormLayers({.precise = options.highPrecision}));
    passes.addPass(array::createFuseLayers());
    passes.addPass(array::createSplitOperands());
    passes.addPass(array::createAssignStorage());
    passes.addPass(array::createGroupPixels());
  };
  double longestDispatchUs = options.longestDispatchUs.value_or(array::kLongestDispatchUs);
  auto tile = [&](OpPassManager &passes) {
    // A shorter piece would spend much of its time on its launch.
    constexpr double kShortestPieceUs = 1000;
    passes.addPass(array::createTileLayers({std::max(longestDispatchUs, kShortestPieceUs)}));
    passes.addPass(array::createOutlineKernels());
    passes.addPass(array::createPlanDram());
  };
  auto schedule = [&](OpPassManager &passes) {
    passes.addPass(array::createScheduleLayers({longestDispatchUs}));
  };
  auto sequence = [&](OpPassManager &passes) {
    passes.addPass(array::createSequenceTasks({.reloadPrograms = programs.size() > 1}));
  };
  if (!runPasses("layers", formLayers) || !runPasses("tiles", tile))
    return finish();
  for (auto function : module.getOps<func::FuncOp>())
    design.segments.push_back({.usage = readLayers(function)});
  if (!generateCode() || !runPasses("phases", schedule))
    return finish();
  for (auto [function, segment] : zip_equal(module.getOps<func::FuncOp>(), design.segments))
    readPhases(function, segment.usage);
  if (runPasses("steps", sequence))
    writeBinaries();
  return finish();
}

FailureOr<Design> Pipeline::finish() {
  if (hasFailed)
    return failure();
  return std::move(design);
}

} // namespace

ArrayRef<StringRef> backend::stageNames() {
  static constexpr StringRef kNames[] = {"layers", "tiles", "asm", "phases", "steps", "stream"};
  return kNames;
}

void backend::registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, func::FuncDialect, math::MathDialect, nn::NnDialect,
                  array::ArrayDialect, kernel::KernelDialect>();
}

FailureOr<Design> backend::compile(ModuleOp module, const CompileOptions &options,
                                   TimingScope &timing) {
  return Pipeline(module, options, timing).run();
}
