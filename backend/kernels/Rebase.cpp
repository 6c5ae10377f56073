// kernel.rebase: a quick look at each row of blocks, and the rest only where a base must move.

#include "backend/kernels/Generator.h"
#include "backend/kernels/map/VectorBuilder.h"
#include "midend/kernel/Arithmetic.h"
#include "midend/kernel/Panels.h"
#include "xdna/numbers/Bf16.h"

using namespace mlir;
using deploy::kernel::Storage;

namespace deploy::backend {
namespace {

constexpr int kVectorBytes = 64, kHalfBytes = 2 * kVectorBytes;
constexpr int32_t kExponentBits = 0x7F800000, kLargestExponent = 255;
constexpr int kStages = 4;

/// The blocks of one row. A walk ends where it began, so loads that run ahead stay within it.
struct Row {
  Value address, count, last, wrap;
};

class RebaseEmitter {
public:
  explicit RebaseEmitter(aie2p::Builder &b) : b(b) {}

  void run();

private:
  void forEachBlock(const Row &row, Value offset, SmallVector<Value *> carried, int stages,
                    function_ref<void(Cursor &)> body);
  void beginRows(Value rows);
  Value isAnyTooFar(VectorBuilder &v);
  Value isBeyond(VectorBuilder &v, Value rise, float limit);
  Halves largestScores(VectorBuilder &v, Value offset);
  Value nearestWhole(VectorBuilder &v, Value number);
  void lowerExponents(VectorBuilder &v, const Row &row, Value offset, Halves amounts);
  void moveHalf(VectorBuilder &v, Value offset);

  aie2p::Builder &b;
  Row scores;
  std::array<Row, 2> sums;
  Value base, step;
  /// A mask: all lanes if the rows have had no scores yet, and else none.
  Value isFirst;
};

Value bf16Constant(VectorBuilder &v, float number) { return v.shortConstant(xdna::toBf16(number)); }

Value isLess(VectorBuilder &v, Value first, Value second) {
  return v.emit("vlt.bf16 rh, x, x", {first, second});
}

void RebaseEmitter::forEachBlock(const Row &row, Value offset, SmallVector<Value *> carried,
                                 int stages, function_ref<void(Cursor &)> body) {
  Cursor cursor{b.emit("add.nc p, r, r", {row.address, offset}),
                {.m = b.move(row.wrap, "m"),
                 .dn = b.move(row.last, "dn"),
                 .dj = b.move(step, "dj"),
                 .dc = b.constant(0, "dc")}};
  carried.append({&cursor.pointer, &cursor.walk.dc});
  b.loop(row.count, carried, [&] { body(cursor); }, {.maxStages = stages});
}

/// Turns kNoBase into zero. All rows have it, or none.
void RebaseEmitter::beginRows(Value rows) {
  Value pointer = b.move(base, "p"), first = b.emit("lda r, [p, #i]", {pointer, 0});
  Value isUnset =
      b.emit("eq r, r, r", {first, b.constant(std::bit_cast<int32_t>(kernel::kNoBase))});
  isFirst = b.emit("sub r, r, r", {b.constant(0), isUnset});
  b.when(isUnset, {}, [&] {
    Value zero = b.emit("vbcst.32 x, r", {b.constant(0)});
    b.loop(rows, {&pointer}, [&] {
      for (int offset = 0; offset < kernel::kAccumulatorBlockBytes; offset += kVectorBytes)
        b.emit("vst x, [p], #i", {zero, &pointer, kVectorBytes});
    });
  });
}

/// A first row passes only if each of its lanes would, which needs no fold.
Value RebaseEmitter::isAnyTooFar(VectorBuilder &v) {
  auto loadQuarters = [&](Value pointer, int first) {
    SmallVector<Value> quarters;
    for (int index = first; index < kernel::kAccumulatorBlockBytes / kVectorBytes; ++index)
      quarters.push_back(b.emit("vlda bm, [p, #i]", {pointer, index * kVectorBytes}));
    return quarters;
  };
  Value old = b.join("dm", loadQuarters(b.move(base, "p"), 0));
  Halves excess = {bf16Constant(v, -kernel::kMaxBf16), bf16Constant(v, -kernel::kMaxBf16)};
  b.setAccess({.unordered = true});
  forEachBlock(scores, v.scalar(0), {&excess[0], &excess[1]}, kStages, [&](Cursor &cursor) {
    // The load that walks on comes last.
    SmallVector<Value> quarters = loadQuarters(cursor.pointer, 1);
    quarters.insert(quarters.begin(),
                    b.emit("vlda.2d bm, [p], d", {&cursor.pointer, &cursor.walk}));
    Value above = v.addFloats("sub", b.join("dm", quarters), old);
    for (auto [half, most] : llvm::enumerate(excess))
      most = b.emit("vmax_lt.bf16 x, r16, x, x",
                    {most, b.emit("vconv.bf16.fp32 x, cm", {b.part(above, "cm", int(half))})});
  });
  b.setAccess({});
  Value first = isBeyond(v, excess[0], kernel::kMostFromBase);
  return b.emit("or r, r, r", {first, isBeyond(v, excess[1], kernel::kMostFromBase)});
}

/// Only a row's first scores can be too low.
Value RebaseEmitter::isBeyond(VectorBuilder &v, Value rise, float limit) {
  Value isLow = b.emit("and r, r, r", {isLess(v, rise, bf16Constant(v, -limit)), isFirst});
  return b.emit("or r, r, r", {isLow, isLess(v, bf16Constant(v, limit), rise)});
}

/// Of floats as integers, the largest signed one if that is not negative, and else the least
/// unsigned one, is the largest float.
Halves RebaseEmitter::largestScores(VectorBuilder &v, Value offset) {
  constexpr std::array kOrders = {"vmax_lt.32 x, r16, x, x, vaddsign1",
                                  "vmin_ge.32 x, r16, x, x, vaddsign0"};
  std::array<Halves, 2> best;
  best.fill(v.halvesConstant(INT32_MIN | kExponentBits));
  b.setAccess({.unordered = true});
  forEachBlock(scores, offset, {&best[0][0], &best[0][1], &best[1][0], &best[1][1]}, /*stages=*/1,
               [&](Cursor &cursor) {
                 Halves next = v.loadHalves(cursor);
                 for (auto [order, halves] : llvm::zip_equal(kOrders, best))
                   halves = v.emitHalves(order, halves, next);
               });
  b.setAccess({});

  // Halves each eight lanes until one is left, and then doubles that until there are eight.
  for (auto [order, halves] : llvm::zip_equal(kOrders, best)) {
    for (int lanes = kernel::kBlockSide; lanes > 1; lanes /= 2) {
      Value even = v.shuffle(halves[0], halves[1], Shuffle::Even32);
      halves.fill(v.emit(order, {even, v.shuffle(halves[0], halves[1], Shuffle::Odd32)}));
    }
  }
  Value isNegative = v.emit("vlt.32 rh, x, x, vaddsign1", {best[0][0], v.shortConstant(0)});
  Value rows = v.emit("vsel.32 x, x, x, rh", {best[0][0], best[1][0], isNegative});
  for (int lanes = 2; lanes < kernel::kBlockSide; lanes *= 2)
    rows = v.shuffle(rows, rows, Shuffle::InterleaveLow32);
  return {v.shuffle(rows, rows, Shuffle::InterleaveLow32),
          v.shuffle(rows, rows, Shuffle::InterleaveHigh32)};
}

/// A number that is too large for the magic one stays as it is.
Value RebaseEmitter::nearestWhole(VectorBuilder &v, Value number) {
  Value size = v.emit("vband x, x, x", {v.roundToBf16(number), v.shortConstant(INT16_MAX)});
  Value isSmall = isLess(v, size, bf16Constant(v, kernel::kRoundingMagic / 3));
  Value magic =
      v.selectShorts(isSmall, bf16Constant(v, kernel::kRoundingMagic), v.shortConstant(0));
  Value one = bf16Constant(v, 1), shifted = v.multiplyBf16(magic, one, number, /*subtract=*/false);
  return v.multiplyBf16(magic, one, shifted, /*subtract=*/true);
}

/// An exponent ends at zero, where a number counts as none.
void RebaseEmitter::lowerExponents(VectorBuilder &v, const Row &row, Value offset, Halves amounts) {
  Halves field = v.halvesConstant(kExponentBits);
  forEachBlock(row, offset, {}, /*stages=*/1, [&](Cursor &cursor) {
    Cursor here{cursor.pointer};
    Halves old = v.loadHalves(here), exponents = v.emitHalves("vband x, x, x", old, field);
    Halves taken = v.emitHalves("vmin_ge.32 x, r16, x, x, vaddsign0", exponents, amounts);
    v.storeHalves(cursor, v.emitHalves("vsub.32 x, x, x", old, taken));
  });
}

/// Each row decides for itself, so that no result depends on what a tile's spare rows hold.
void RebaseEmitter::moveHalf(VectorBuilder &v, Value offset) {
  Value raised = nearestWhole(v, v.toAccumulator(largestScores(v, offset)));
  Cursor place{b.emit("add.nc p, r, r", {base, offset})};
  Value old = v.loadAccumulator(place, Storage::F32);
  Value rise = v.roundToBf16(v.addFloats("sub", raised, old));
  // One more than the quick look allows, since the largest score may have been rounded up.
  Value moves = isBeyond(v, rise, kernel::kMostFromBase + 1);
  Halves kept = v.toHalves(old);
  v.storeHalves(place, v.selectHalves(v.splitMask(moves), v.toHalves(raised), kept));

  Value shrinks = b.emit("sel.eqz r, r, r, r27", {moves, b.constant(0), isFirst});
  b.when(shrinks, {}, [&] {
    Value zero = v.shortConstant(0);
    Value bounded = v.emit("vmin_ge.bf16 x, r16, x, x", {rise, bf16Constant(v, kLargestExponent)});
    Value magic = v.widenBf16(bf16Constant(v, kernel::kRoundingMagic));
    // The exponent field begins at bit 7 of the upper half.
    Value shifted = v.multiplyBf16(v.selectShorts(shrinks, bounded, zero), bf16Constant(v, 1 << 7),
                                   magic, /*subtract=*/false);
    Halves amounts = v.interleave(zero, v.narrowInteger(shifted, 0));
    // A loop takes less code than two of these.
    Row row = sums[0];
    b.loop(b.constant(2), {&row.address, &row.count, &row.last, &row.wrap}, [&] {
      lowerExponents(v, row, offset, amounts);
      row = {b.move(sums[1].address, "r"), b.move(sums[1].count, "r"), b.move(sums[1].last, "r"),
             b.move(sums[1].wrap, "r")};
    });
  });
}

void RebaseEmitter::run() {
  Value rows = b.argument();
  base = b.argument();
  step = b.argument();
  SmallVector<Value *> addresses = {&base};
  for (Row *row : {&scores, &sums[0], &sums[1]}) {
    *row = {b.argument(), b.argument(), b.argument(), b.argument()};
    addresses.push_back(&row->address);
  }
  beginRows(rows);
  Value blockBytes = b.constant(kernel::kAccumulatorBlockBytes);
  b.loop(rows, addresses, [&] {
    VectorBuilder quick(b, base.getParentBlock()->getParentOp());
    b.when(isAnyTooFar(quick), {}, [&] {
      Value offset = b.constant(0), halfBytes = b.constant(kHalfBytes);
      b.loop(b.constant(2), {&offset}, [&] {
        VectorBuilder v(b, offset.getParentBlock()->getParentOp());
        moveHalf(v, offset);
        offset = b.emit("add r, r, r", {offset, halfBytes});
      });
    });
    for (Value *address : addresses)
      *address = b.emit("add r, r, r", {*address, blockBytes});
  });
  b.dispatch();
}

class RebaseGenerator : public KernelGenerator {
public:
  LogicalResult build(OpBuilder &builder, Location location, StringRef name) override {
    aie2p::Builder b(builder, location, name);
    RebaseEmitter(b).run();
    return success();
  }

  void encodeArguments(const kernel::Call &call, std::vector<uint32_t> &words) const override {
    auto [rows, keys, width] = call.sizes;
    const int64_t step = call.operands.front().strides[1];
    words.insert(words.end(),
                 {uint32_t(rows), corePointer(call.operands.back().address), uint32_t(step)});
    for (auto [operand, count] :
         llvm::zip(call.operands, std::array{keys, width, kernel::kMatmulRowGranule}))
      words.insert(words.end(), {corePointer(operand.address), uint32_t(count), uint32_t(count - 1),
                                 uint32_t(-(count - 1) * step)});
  }
};

} // namespace

std::unique_ptr<KernelGenerator> makeGenerator(kernel::RebaseOp) {
  return std::make_unique<RebaseGenerator>();
}

} // namespace deploy::backend
