// Flags of deploy-opt that release 0.1.0 had, as lists of the passes that now do their work.

#include "compiler/FormerPasses.h"

#include "midend/Passes.h"

#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

namespace deploy {
namespace {

struct SetLongestDispatch : PassWrapper<SetLongestDispatch, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SetLongestDispatch)

  explicit SetLongestDispatch(double us) : us(us) {}

  void runOnOperation() override {
    array::Target target = array::Target::of(getOperation());
    target.longestDispatchUs = us;
    target.attachTo(getOperation());
  }

  double us;
};

struct LimitOptions : PassPipelineOptions<LimitOptions> {
  Option<double> layer{*this, "longest-layer-us"}, dispatch{*this, "longest-dispatch-us"};
};

void addAlias(StringRef name, const char *pipeline) {
  PassPipelineRegistration<LimitOptions>(
      name, pipeline, [pipeline](OpPassManager &passes, const LimitOptions &limits) {
        if (double us = std::max(limits.layer.getValue(), limits.dispatch.getValue()); us > 0)
          passes.addPass(std::make_unique<SetLongestDispatch>(us));
        (void)parsePassPipeline(pipeline, passes);
      });
}

} // namespace

void registerFormerPasses() {
  addAlias("array-tile-layers", "tile-select-kernels,tile-choose-tilings");
  addAlias("array-outline-kernels", "to-tiles");
  addAlias("array-plan-dram", "tile-select-kernels,tile-allocate-dram");
  addAlias("array-schedule-layers", "tile-assign-programs,to-phases");
}

} // namespace deploy
