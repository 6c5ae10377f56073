// kernel.transpose: one shuffle for each 64 bytes.
#include "backend/kernels/Grid.h"
#include "backend/kernels/Modes.h"

using namespace mlir;

namespace deploy::backend {
namespace {

// Modes of vshuffle (Xilinx/llvm-aie, clang/lib/Headers/aie2p/aie2p_enums.h).
constexpr int kTranspose16Bit8x8Low = 52;
constexpr int kTranspose16Bit8x8High = 53;

constexpr int kVectorBytes = 64;

class TransposeGenerator : public KernelGenerator {
public:
  explicit TransposeGenerator(unsigned bits) : bits(bits) {}

  LogicalResult build(OpBuilder &builder, Location location, StringRef name) override {
    aie2p::Builder b(builder, location, name);
    GridWalks grid(b);
    if (bits == 8)
      transposeBytes(b, grid);
    else
      transposeHalfWords(b, grid);
    b.dispatch();
    return success();
  }

  void encodeArguments(const kernel::Call &call, std::vector<uint32_t> &words) const override {
    encodeGrids(call, call.operands[0], call.operands[1], words);
  }

private:
  static void transposeBytes(aie2p::Builder &b, GridWalks &grid) {
    Value mode = b.constant(kTranspose8Bit8x8);
    grid.forEachCell(b, /*maxStages=*/10, [&] {
      Value block = b.emit("vldb.3d x, [p], ds", {&grid.source, &grid.sourceWalk});
      Value transposed = b.emit("vshuffle x, x, x, r", {block, block, mode});
      b.emit("vst.2d x, [p], d", {transposed, &grid.result, &grid.resultWalk});
    });
  }

  static void transposeHalfWords(aie2p::Builder &b, GridWalks &grid) {
    Value lowMode = b.constant(kTranspose16Bit8x8Low);
    Value highMode = b.constant(kTranspose16Bit8x8High);
    grid.forEachCell(b, /*maxStages=*/6, [&] {
      // The halves of a block share a bank, so their loads must not issue together.
      b.setAccess({.unordered = true, .bank = 0});
      Value bottom = b.emit("vldb x, [p, #i]", {grid.source, kVectorBytes});
      Value top = b.emit("vldb.3d x, [p], ds", {&grid.source, &grid.sourceWalk});
      b.setAccess({.unordered = true});
      Value high = b.emit("vshuffle x, x, x, r", {top, bottom, highMode});
      Value low = b.emit("vshuffle x, x, x, r", {top, bottom, lowMode});
      b.emit("vst x, [p, #i]", {high, grid.result, kVectorBytes});
      b.emit("vst.2d x, [p], d", {low, &grid.result, &grid.resultWalk});
    });
  }

  unsigned bits;
};

} // namespace

std::unique_ptr<KernelGenerator> makeGenerator(kernel::TransposeOp op) {
  return std::make_unique<TransposeGenerator>(op.getBits());
}

} // namespace deploy::backend
