// Wraps the steps of code generation as passes.

#include "backend/aie2p/Passes.h"

#include "backend/aie2p/Link.h"
#include "backend/aie2p/Spill.h"

using namespace mlir;

namespace deploy::aie2p {

#define GEN_PASS_DEF_AIE2PCOALESCE
#define GEN_PASS_DEF_AIE2PSCHEDULE
#define GEN_PASS_DEF_AIE2PPRINTLISTING
#include "backend/aie2p/Passes.h.inc"

namespace {

struct CoalescePass : impl::Aie2pCoalesceBase<CoalescePass> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      if (failed(fitRegisters(function, {})))
        signalPassFailure();
  }
};

struct SchedulePass : impl::Aie2pScheduleBase<SchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(schedule(getOperation(), stackBytes)))
      signalPassFailure();
  }
};

struct PrintListingPass : impl::Aie2pPrintListingBase<PrintListingPass> {
  void runOnOperation() override {
    FailureOr<Program> program = link(getOperation());
    if (failed(program))
      return signalPassFailure();
    llvm::outs() << program->listing;
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace deploy::aie2p
