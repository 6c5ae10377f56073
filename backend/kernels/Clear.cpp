// kernel.clear: loads each vector, selects zeros for the masked bytes, and stores it back.
#include "backend/kernels/Grid.h"

using namespace mlir;

namespace deploy::backend {
namespace {

class ClearGenerator : public KernelGenerator {
public:
  LogicalResult build(OpBuilder &builder, Location location, StringRef name) override {
    aie2p::Builder b(builder, location, name);
    GridWalks grid(b);
    Value mask = b.join("l", SmallVector<Value>{b.argument(), b.argument()});
    Value zeros = b.emit("vbcst.32 x, r", {b.constant(0)});
    grid.forEachCell(b, /*maxStages=*/5, [&] {
      b.setAccess({.unordered = true, .bank = 0});
      Value vector = b.emit("vldb.3d x, [p], ds", {&grid.source, &grid.sourceWalk});
      Value cleared = b.emit("vsel.8 x, x, x, l", {vector, zeros, mask});
      b.emit("vst.2d x, [p], d", {cleared, &grid.result, &grid.resultWalk});
    });
    b.dispatch();
    return success();
  }

  void encodeArguments(const kernel::Call &call, std::vector<uint32_t> &words) const override {
    encodeGrids(call, call.operands[0], call.operands[0], words);
    words.push_back(llvm::Lo_32(call.clearMask));
    words.push_back(llvm::Hi_32(call.clearMask));
  }
};

} // namespace

std::unique_ptr<KernelGenerator> makeGenerator(kernel::ClearOp) {
  return std::make_unique<ClearGenerator>();
}

} // namespace deploy::backend
