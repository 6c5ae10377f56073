// All the compiler's dialects and passes, for a tool that runs them on IR.

#include "compiler/Passes.h"

#include "backend/aie2p/Passes.h"
#include "backend/array/Programs.h"
#include "compiler/Assemble.h"
#include "compiler/FormerPasses.h"
#include "midend/Pipeline.h"
#include "midend/nn/Passes.h"
#include "support/Error.h"

using namespace mlir;

namespace deploy {
namespace {

struct WriteBundle : PassWrapper<WriteBundle, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(WriteBundle)

  WriteBundle() = default;
  WriteBundle(const WriteBundle &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "write-bundle"; }
  StringRef getDescription() const override {
    return "Writes the bundle of a module at the stage `steps`";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<aie2p::Aie2pDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<std::vector<backend::CoreProgram>> programs = backend::compilePrograms(module);
    if (failed(programs))
      return signalPassFailure();
    FailureOr<backend::Binaries> binaries = writeBinaries(module, *programs);
    if (failed(binaries) || failed(checkHeap(module, *binaries)))
      return signalPassFailure();
    try {
      if (!folder.empty())
        assembleBundle(Draft::of(module), std::move(*binaries)).save(folder.getValue());
    } catch (const InputError &error) {
      emitError(module.getLoc(), error.what());
      signalPassFailure();
    }
  }

  Option<std::string> folder{*this, "folder", llvm::cl::desc("Where to write it, if anywhere")};
};

} // namespace

void registerDialects(DialectRegistry &registry) {
  registerMidendDialects(registry);
  registry.insert<aie2p::Aie2pDialect>();
}

void registerPasses() {
  registerMidendPasses();
  aie2p::registerAie2pPasses();
  registerPass([] { return backend::createAssignPrograms(); });
  PassRegistration<WriteBundle>();
  registerFormerPasses();
}

void addAllPasses(OpPassManager &passes, LayerOptions options) {
  nn::addSimplification(passes.nest<func::FuncOp>());
  addPassesToLayers(passes, options);
  addPassesToTiles(passes);
  passes.addPass(backend::createAssignPrograms());
  addPassesToPhases(passes);
  addPassesToSteps(passes);
  passes.addPass(std::make_unique<WriteBundle>());
}

} // namespace deploy
