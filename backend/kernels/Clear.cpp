// kernel.clear: loads each vector, selects the filling for the masked bytes, and stores it back.
#include "backend/kernels/Grid.h"

using namespace mlir;

namespace deploy::backend {
namespace {

class ClearGenerator : public KernelGenerator {
public:
  explicit ClearGenerator(float filling) : filling(filling) {}

  LogicalResult build(OpBuilder &builder, Location location, StringRef name) override {
    aie2p::Builder b(builder, location, name);
    GridWalks grid(b);
    Value mask = b.join("l", SmallVector<Value>{b.argument(), b.argument()});
    Value filled = b.emit("vbcst.32 x, r", {b.constant(std::bit_cast<int32_t>(filling))});
    grid.forEachCell(b, /*maxStages=*/5, [&] {
      b.setAccess({.unordered = true, .bank = 0});
      Value vector = b.emit("vldb.3d x, [p], ds", {&grid.source, &grid.sourceWalk});
      Value cleared = b.emit("vsel.8 x, x, x, l", {vector, filled, mask});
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

private:
  float filling;
};

} // namespace

std::unique_ptr<KernelGenerator> makeGenerator(kernel::ClearOp op) {
  return std::make_unique<ClearGenerator>(op.getLowest() ? -INFINITY : 0);
}

} // namespace deploy::backend
