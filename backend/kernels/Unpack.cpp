// kernel.unpack: gives each block of nibbles the exponents of its high part, and scales it down.

#include "backend/kernels/Generator.h"
#include "backend/kernels/Panel.h"
#include "midend/kernel/Panels.h"

using namespace mlir;

namespace deploy::backend {
namespace {

/// As many as one fill of the load FIFO serves.
constexpr int64_t kGroupBlocks = kernel::kMatmulRowGranule * kernel::kMatmulKGranule;

class UnpackGenerator : public KernelGenerator {
public:
  LogicalResult build(OpBuilder &builder, Location location, StringRef name) override {
    aie2p::Builder b(builder, location, name);
    Value groups = b.argument(), high = b.argument("p"), nibbles = b.argument("p");
    Value fifo = b.undefined("lf"), level = b.constant(0);
    PanelWriter low(b);
    Value scale = diagonalBlock(b, 1.0F / kernel::kNibbleSteps),
          product = b.constant(kBfp16Product);
    b.emit("movx crunpacksize, #i", {0});

    SmallVector<Value *> carried = low.carried();
    carried.append({&high, &fifo, &level, &nibbles});
    auto unpackGroup = [&] {
      b.setAccess({.unordered = true});
      b.emit("vlda.fill.512 [p0, lf0, r24]", {&high, &fifo, &level});
      for (int block = 0; block < kGroupBlocks; ++block) {
        Value old = b.emit("vlda.pop.576 ex, [p0, lf0, r24]", {&high, &fifo, &level});
        Value mantissas =
            b.emit("vldb.unpack x, unpacksign1, [p], #i", {&nibbles, kernel::nibbleBytes(1, 1)});
        Value joined = b.join("ex", {mantissas, b.part(old, "e", 1)});
        low.push(b.emit("vmul.f dm, ex, ex, r", {joined, scale, product}));
      }
      low.flush();
    };
    b.loop(groups, carried, unpackGroup, {.maxStages = 3});
    b.dispatch();
    return success();
  }

  void encodeArguments(const kernel::Call &call, std::vector<uint32_t> &words) const override {
    words.push_back(uint32_t(call.sizes[0] * call.sizes[1] / kGroupBlocks));
    for (const kernel::CallOperand &operand : call.operands)
      words.push_back(corePointer(operand.address));
  }
};

} // namespace

std::unique_ptr<KernelGenerator> makeGenerator(kernel::UnpackOp) {
  return std::make_unique<UnpackGenerator>();
}

} // namespace deploy::backend
