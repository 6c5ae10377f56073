// kernel.depthwise: for each vector of lanes, row and group of pixels, one pipelined loop over the
// taps.

#include "backend/kernels/Generator.h"
#include "backend/kernels/map/VectorBuilder.h"

using namespace mlir;
using deploy::kernel::kDepthwisePixels;
using deploy::kernel::Storage;

namespace deploy::backend {
namespace {

/// One of the loops around the taps'.
struct Level {
  Value count, pixelStep, resultStep;
};

class DepthwiseEmitter {
public:
  DepthwiseEmitter(aie2p::Builder &b, size_t pixelParts, size_t weightParts);

  void run();

private:
  /// `pixels` counts from the start of a part, and `result` is an address.
  void walk(ArrayRef<Level> levels, Value pixels, Value result);
  void sumGroup(Value pixels, Value result);

  aie2p::Builder &b;
  Value taps, lastTap, tapStep, wrapStep, weightStep, resultStep;
  /// From a group's first pixel to the others.
  SmallVector<Value> neighbours;
  /// The address of each part of a factor.
  SmallVector<Value, 2> pixelParts, weightParts;
  /// Where the current vector's weights lie in their parts.
  Value weights;
};

DepthwiseEmitter::DepthwiseEmitter(aie2p::Builder &b, size_t pixelCount, size_t weightCount)
    : b(b), taps(b.argument()), lastTap(b.argument()), tapStep(b.argument("dj")),
      wrapStep(b.argument("m")), weightStep(b.argument("m")), resultStep(b.argument("m")) {
  for (int pixel = 1; pixel < kDepthwisePixels; ++pixel)
    neighbours.push_back(b.argument("dj"));
  for (auto [parts, count] :
       {std::pair(&pixelParts, pixelCount), std::pair(&weightParts, weightCount)})
    while (parts->size() < count)
      parts->push_back(b.argument());
}

void DepthwiseEmitter::sumGroup(Value pixels, Value result) {
  Operation *outerLoop = weights.getParentBlock()->getParentOp();
  VectorBuilder v(b, outerLoop);
  std::array<Value, kDepthwisePixels> sums;
  for (Value &sum : sums)
    sum = b.emit("vclr dm");
  SmallVector<Cursor, 2> patches;
  SmallVector<Value, 2> filters;
  for (Value part : pixelParts)
    patches.push_back(
        {b.emit("add.nc p, r, r", {pixels, part}),
         {.m = wrapStep, .dn = b.move(lastTap, "dn"), .dj = tapStep, .dc = b.constant(0, "dc")}});
  for (Value part : weightParts)
    filters.push_back(b.emit("add.nc p, r, r", {weights, part}));

  SmallVector<Value *> carried(llvm::make_pointer_range(sums));
  llvm::append_range(carried, llvm::make_pointer_range(filters));
  for (Cursor &patch : patches)
    carried.append({&patch.pointer, &patch.walk.dc});
  auto addTap = [&] {
    SmallVector<Value, 2> factors;
    for (Value &filter : filters)
      factors.push_back(b.emit("vlda x, [p], m", {&filter, weightStep}));
    for (auto [part, patch] : llvm::enumerate(patches)) {
      // The load that walks on comes last.
      SmallVector<Value> values;
      for (Value offset : neighbours)
        values.push_back(b.emit("vldb x, [p, dj]", {patch.pointer, offset}));
      values.push_back(v.loadShort(patch, Storage::BF16));
      for (Value factor : ArrayRef(factors).take_front(part == 0 ? 2 : 1))
        for (auto [index, value] : llvm::enumerate(values)) {
          Value &sum = sums[(index + 1) % kDepthwisePixels];
          sum = v.multiplyBf16(value, factor, sum, /*subtract=*/false);
        }
    }
  };
  b.setAccess({.unordered = true});
  b.loop(taps, carried, addTap, {.maxStages = kernel::kDepthwiseOverrun + 1});

  Value pointer = b.move(result, "p");
  for (Value sum : sums) {
    b.emit("vst bm, [p, #i]", {b.part(sum, "bm", 1), pointer, kernel::kBlockAlignmentBytes});
    b.emit("vst bm, [p], m", {b.part(sum, "bm", 0), &pointer, resultStep});
  }
  b.setAccess({});
}

void DepthwiseEmitter::walk(ArrayRef<Level> levels, Value pixels, Value result) {
  if (levels.empty())
    return sumGroup(pixels, result);
  b.loop(levels.front().count, {&pixels, &result}, [&] {
    walk(levels.drop_front(), pixels, result);
    pixels = b.emit("add r, r, r", {pixels, levels.front().pixelStep});
    result = b.emit("add r, r, r", {result, levels.front().resultStep});
  });
}

void DepthwiseEmitter::run() {
  std::array<Level, 2> levels;
  for (Level &level : levels)
    level = {b.argument(), b.argument(), b.argument()};
  Value vectors = b.argument(), pixels = b.constant(0), result = b.argument();
  weights = b.constant(0);
  Value narrow = b.constant(kernel::mapRowBytes(Storage::BF16, 1)),
        wide = b.constant(kernel::mapRowBytes(Storage::F32, 1));
  b.loop(vectors, {&pixels, &weights, &result}, [&] {
    walk(levels, pixels, result);
    pixels = b.emit("add r, r, r", {pixels, narrow});
    weights = b.emit("add r, r, r", {weights, narrow});
    result = b.emit("add r, r, r", {result, wide});
  });
  b.dispatch();
}

class DepthwiseGenerator : public KernelGenerator {
public:
  explicit DepthwiseGenerator(kernel::DepthwiseOp op)
      : pixelParts(op.getPixelParts()), weightParts(op.getWeightParts()) {}

  LogicalResult build(OpBuilder &builder, Location location, StringRef name) override {
    aie2p::Builder b(builder, location, name);
    DepthwiseEmitter(b, pixelParts, weightParts).run();
    return success();
  }

  void encodeArguments(const kernel::Call &call, std::vector<uint32_t> &words) const override {
    auto append = [&](std::initializer_list<int64_t> values) {
      for (int64_t value : values)
        words.push_back(uint32_t(value));
    };
    const kernel::CallOperand &pixels = call.operands.front(), &result = call.operands.back();
    auto [columns, taps, lanes] = call.sizes;
    append({taps * call.outerSizes[1], taps - 1, pixels.strides[1],
            pixels.outerStrides[1] - (taps - 1) * pixels.strides[1],
            call.operands[pixelParts].strides[1], result.strides[0]});
    for (int64_t pixel = 1; pixel < kDepthwisePixels; ++pixel)
      append({pixel * pixels.strides[0]});
    for (const kernel::CallOperand &factor : ArrayRef(call.operands).drop_back())
      append({corePointer(factor.address)});
    append({call.outerSizes[0], pixels.outerStrides[0], result.outerStrides[0],
            llvm::divideCeilSigned(columns, kDepthwisePixels), kDepthwisePixels * pixels.strides[0],
            kDepthwisePixels * result.strides[0], llvm::divideCeilSigned(lanes, kernel::kMapLanes),
            corePointer(result.address)});
  }

private:
  size_t pixelParts, weightParts;
};

} // namespace

std::unique_ptr<KernelGenerator> makeGenerator(kernel::DepthwiseOp op) {
  return std::make_unique<DepthwiseGenerator>(op);
}

} // namespace deploy::backend
