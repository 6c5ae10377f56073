// Declares the kernels that the layers call.

#include "midend/Passes.h"
#include "midend/tiling/Tiling.h"

namespace deploy::array {
#define GEN_PASS_DEF_OUTLINEKERNELS
#include "midend/Passes.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy::array;

namespace {

bool everRuns(const TiledLayer &layer, const Stage &stage) {
  Shape lastStep = map_to_vector(layer.steps, [](int64_t steps) { return steps - 1; });
  return !layer.callsOf(stage, layer.extentAt(lastStep)).empty();
}

struct OutlineKernelsPass : deploy::array::impl::OutlineKernelsBase<OutlineKernelsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto builder = OpBuilder::atBlockBegin(module.getBody());
    llvm::StringMap<Attribute> symbols;
    auto declare = [&](Operation *kernel) {
      std::string text;
      llvm::raw_string_ostream stream(text);
      kernel->print(stream, OpPrintingFlags().assumeVerified());
      Attribute &symbol = symbols[text];
      if (!symbol) {
        Operation *copy = builder.clone(*kernel);
        SymbolTable::setSymbolName(
            copy, (kernel->getName().stripDialect() + Twine(symbols.size())).str());
        symbol = FlatSymbolRefAttr::get(copy);
      }
      return symbol;
    };
    module.walk([&](LayerOp op) {
      Plan plan(op);
      TiledLayer layer(plan, Tiling::from(op.getTilingAttr()));
      SmallVector<Attribute> kernels;
      auto add = [&](bool isCalled, Operation *kernel) {
        kernels.push_back(isCalled ? declare(kernel) : builder.getUnitAttr());
      };
      for (const Stage &stage : plan.stages)
        add(everRuns(layer, stage), stage.kernel.get());
      add(any_of(plan.slots, [&](const Slot &slot) { return layer.hasSpareRoom(slot); }),
          plan.clearKernel.get());
      op.setKernelsAttr(builder.getArrayAttr(kernels));
    });
  }
};

} // namespace
