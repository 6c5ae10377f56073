// kernel.coded_matmul: multiplies by the codes as they are, and scales the sums of each run of k.
//
// A code is a bfp16 mantissa as it stands, so no weight is rounded. For each 32 steps of k, one
// pipelined loop goes once through the result, in the order in which that lies.

#include "backend/kernels/Generator.h"
#include "backend/kernels/Modes.h"
#include "backend/kernels/Panel.h"
#include "midend/kernel/Codes.h"
#include "xdna/numbers/Bf16.h"

using namespace mlir;
using deploy::kernel::kMatmulKGranule;
using deploy::kernel::kMatmulRowGranule;

namespace deploy::backend {
namespace {

// A bit of a configuration word (Xilinx/llvm-aie, aie2p_vmult.h).
constexpr int kZeroesAccumulator = 1;

constexpr int kVectorBytes = kernel::kBlockAlignmentBytes;
constexpr int kQuarters = kernel::kAccumulatorBlockBytes / kVectorBytes;
constexpr int64_t kPanelGroupBytes = kernel::panelBytes(kMatmulRowGranule, kMatmulKGranule);

class CodedMatmulEmitter {
public:
  CodedMatmulEmitter(aie2p::Builder &b, kernel::CodedProduct product)
      : b(b), product(product), format(product.codes),
        rows(product.isShort ? 1 : kMatmulRowGranule) {}

  void run();

private:
  /// A pointer that moves on with each pair of rows, and in another way after the last.
  struct Cursor {
    Value pointer;
    aie2p::Walk walk;
  };
  struct PanelReader : Cursor {
    Value fifo, level;
  };

  void makeConstants();
  Value filled(float number) { return b.emit("vbcst.16 x, r", {b.constant(xdna::toBf16(number))}); }
  Value loadSixteenBytes(Value pointer, int64_t offset);
  Value loadCodes();
  Value loadZeroPoints(int64_t run);
  Value loadScales(int64_t run, int64_t part);
  Value readPanel(int part, StringRef operation);
  SmallVector<Value, 2> multiplyRun(int64_t run);
  Value narrow(Value sums);
  Value addScaled(Value total, Value sums, ArrayRef<Value> factors, Value mode);
  void step();

  aie2p::Builder &b;
  kernel::CodedProduct product;
  kernel::CodeFormat format;
  int64_t rows;

  SmallVector<PanelReader, 2> panels;
  Cursor codes, scales;
  Value oldSums, newSums;
  /// The mode in which a group of k meets the old sums. The first may have to zero them.
  Value firstMode;
  /// Those by which a mantissa counts ones. Each block needs a register of its own for them.
  std::array<Value, kMatmulKGranule + 1> exponents;
  Value ones, elementwise, matrix, transposition;
};

/// Those that the variant does not use are removed later.
void CodedMatmulEmitter::makeConstants() {
  constexpr float kTopBitOfMantissa = 64;
  Value half = b.emit("vconv.fp32.bf16 cm, x", {filled(kTopBitOfMantissa)});
  Value block = b.join("dm", {half, half});
  for (Value &exponent : exponents)
    exponent = b.part(b.emit("vconv.bfp16ebs8.fp32 ex, dm", {block}), "e", 1);
  ones = b.join("y", {filled(1), filled(1)});
  elementwise = b.constant(kElementwiseBf16);
  matrix = b.constant(kBfp16Product);
  transposition = b.constant(kTranspose8Bit8x8);
}

Value CodedMatmulEmitter::loadSixteenBytes(Value pointer, int64_t offset) {
  return b.join("x", {b.emit("vldb.128 w, [p, #i]", {pointer, offset}), b.undefined("w")});
}

Value CodedMatmulEmitter::loadCodes() {
  return b.emit(format.bits == 4 ? "vldb.unpack x, unpacksign1, [p], #i" : "vldb x, [p], #i",
                {&codes.pointer, format.blockBytes()});
}

/// A block in which each row is its zero point throughout.
Value CodedMatmulEmitter::loadZeroPoints(int64_t run) {
  Value bytes = loadSixteenBytes(scales.pointer, format.zeroPointsOffset() - format.scalesOffset());
  Value columns = b.emit("vextbcst.64 x, x, #i", {bytes, run});
  return b.emit("vshuffle x, x, x, r", {columns, columns, transposition});
}

/// A block in which each row holds the eight scales.
Value CodedMatmulEmitter::loadScales(int64_t run, int64_t part) {
  Value row = loadSixteenBytes(scales.pointer, (run * format.scaleParts() + part) *
                                                   kernel::CodeFormat::kScaleRowBytes);
  return b.join(
      "y", {b.emit("vextbcst.128 x, x, #i", {row, 0}), b.emit("vextbcst.128 x, x, #i", {row, 0})});
}

Value CodedMatmulEmitter::readPanel(int part, StringRef operation) {
  PanelReader &panel = panels[part];
  return b.emit(llvm::formatv("vld{0}.{1} [p{2}, lf{2}, r2{3}]", part == 0 ? 'a' : 'b', operation,
                              part, 4 + part)
                    .str(),
                {&panel.pointer, &panel.fifo, &panel.level});
}

/// For each block of rows, its sums over one run of k, before their scales.
SmallVector<Value, 2> CodedMatmulEmitter::multiplyRun(int64_t run) {
  int64_t blocks = format.run / kernel::kBlockSide;
  Value zeroPoints = format.hasZeroPoints ? loadZeroPoints(run) : nullptr;
  // The difference of two bytes may not fit one, so theirs takes a second product.
  Value subtrahend =
      zeroPoints && format.bits == 8 ? b.join("ex", {zeroPoints, exponents.back()}) : nullptr;
  SmallVector<Value, 2> sums(rows);
  for (int64_t block : llvm::seq(run * blocks, (run + 1) * blocks)) {
    Value mantissas = loadCodes();
    if (zeroPoints && !subtrahend)
      mantissas = b.emit("vsub.8 x, x, x", {mantissas, zeroPoints});
    Value weights = b.join("ex", {mantissas, exponents[block]});
    for (int part : llvm::seq(int(panels.size()))) {
      for (int64_t row : llvm::seq(kMatmulRowGranule)) {
        Value lhs = readPanel(part, "pop.576 ex,");
        if (row >= rows)
          continue;
        Value &sum = sums[row];
        sum = sum ? b.emit("vmac.f dm, dm, ex, ex, r", {sum, lhs, weights, matrix})
                  : b.emit("vmul.f dm, ex, ex, r", {lhs, weights, matrix});
        if (subtrahend)
          sum = b.emit("vmsc.f dm, dm, ex, ex, r", {sum, lhs, subtrahend, matrix});
      }
    }
  }
  return sums;
}

Value CodedMatmulEmitter::narrow(Value sums) {
  return b.join("y", {b.emit("vconv.bf16.fp32 x, cm", {b.part(sums, "cm", 0)}),
                      b.emit("vconv.bf16.fp32 x, cm", {b.part(sums, "cm", 1)})});
}

/// The product of the two second parts is too small to show.
Value CodedMatmulEmitter::addScaled(Value total, Value sums, ArrayRef<Value> factors, Value mode) {
  Value high = narrow(sums);
  for (Value factor : factors)
    total =
        b.emit("vmac.f dm, dm, y, y, r", {total, high, factor, std::exchange(mode, elementwise)});
  if (!product.isFine)
    return total;
  Value low = narrow(b.emit("vmsc.f dm, dm, y, y, r", {sums, high, ones, elementwise}));
  return b.emit("vmac.f dm, dm, y, y, r", {total, low, factors.front(), elementwise});
}

/// Multiplies one pair of rows by one unit.
void CodedMatmulEmitter::step() {
  b.setAccess({.unordered = true});
  for (int part : llvm::seq(int(panels.size())))
    readPanel(part, "fill.512");

  SmallVector<Value, 2> totals(rows);
  for (int64_t run : llvm::seq(format.runs())) {
    SmallVector<Value, 2> sums = multiplyRun(run);
    auto factors = llvm::map_to_vector<2>(llvm::seq(format.scaleParts()),
                                          [&](int64_t part) { return loadScales(run, part); });
    for (auto [total, sum] : llvm::zip_equal(totals, sums)) {
      if (run == 0)
        total = b.join("dm", llvm::map_to_vector(llvm::seq(kQuarters), [&](int) {
                         return b.emit("vlda bm, [p], #i", {&oldSums, kVectorBytes});
                       }));
      total = addScaled(total, sum, factors, run == 0 ? firstMode : elementwise);
    }
  }
  for (Value total : totals)
    for (int quarter : llvm::seq(kQuarters))
      b.emit("vst bm, [p], #i", {b.part(total, "bm", quarter), &newSums, kVectorBytes});

  for (PanelReader &panel : panels)
    b.emit("padds.2d [p], d", {&panel.pointer, &panel.walk});
  for (Cursor *cursor : {&codes, &scales})
    b.emit("padds.2d [p], d", {&cursor->pointer, &cursor->walk});
}

void CodedMatmulEmitter::run() {
  Value groups = b.argument(), steps = b.argument(), lastPair = b.argument();
  firstMode = b.argument();
  Value nextPair = b.argument(), firstPair = b.argument(), nextUnits = b.argument();
  SmallVector<Value, 2> starts = {b.argument()};
  Value units = b.argument();
  if (product.splitsLhs)
    starts.push_back(b.argument());
  Value result = b.argument();

  b.emit("movx crunpacksize, #i", {0});
  makeConstants();
  auto walk = [&](Value afterPair, Value afterLast) {
    return aie2p::Walk{b.move(afterLast, "m"), b.move(lastPair, "dn"), b.move(afterPair, "dj"),
                       b.constant(0, "dc")};
  };
  auto number = [&](int64_t bytes) { return b.constant(int32_t(bytes)); };
  for (size_t part = 0; part < starts.size(); ++part)
    panels.push_back({{.walk = walk(nextPair, firstPair)}});
  codes.walk =
      walk(number(-format.scalesOffset()), number(format.pitchBytes() - format.scalesOffset()));
  scales.walk = walk(number(0), number(format.pitchBytes()));

  SmallVector<Value *> outer = {&units, &firstMode};
  llvm::append_range(outer, llvm::make_pointer_range(starts));
  b.loop(groups, outer, [&] {
    SmallVector<Value *> carried = {&oldSums, &newSums};
    auto begin = [&](Cursor &cursor, Value address) {
      cursor.pointer = b.move(address, "p");
      cursor.walk.dc = b.constant(0, "dc");
      carried.append({&cursor.pointer, &cursor.walk.dc});
    };
    for (auto [panel, start] : llvm::zip_equal(panels, starts)) {
      begin(panel, start);
      std::tie(panel.fifo, panel.level) = std::pair(b.undefined("lf"), b.constant(0));
      carried.append({&panel.fifo, &panel.level});
    }
    begin(codes, units);
    begin(scales, b.emit("add r, r, r", {units, number(format.scalesOffset())}));
    oldSums = b.move(result, "p");
    newSums = b.move(result, "p");
    b.loop(steps, carried, [&] { step(); }, {.maxStages = kernel::kCodedMatmulOverrun + 1});

    for (Value &start : starts)
      start = b.emit("add r, r, r", {start, number(kPanelGroupBytes)});
    units = b.emit("add r, r, r", {units, nextUnits});
    firstMode = b.move(elementwise, "r");
  });
  b.dispatch();
}

class CodedMatmulGenerator : public KernelGenerator {
public:
  explicit CodedMatmulGenerator(kernel::CodedMatmulOp op) : product(op.getProduct()) {}

  LogicalResult build(OpBuilder &builder, Location location, StringRef name) override {
    aie2p::Builder b(builder, location, name);
    CodedMatmulEmitter(b, product).run();
    return success();
  }

  void encodeArguments(const kernel::Call &call, std::vector<uint32_t> &words) const override {
    auto [m, n, k] = call.sizes;
    int64_t pairs = llvm::divideCeilSigned(m, kMatmulRowGranule);
    int64_t pairBytes = kernel::panelBytes(kMatmulRowGranule, k);
    for (int64_t word : std::initializer_list<int64_t>{
             k / kMatmulKGranule, pairs * n, pairs - 1,
             kElementwiseBf16 | (call.accumulate ? 0 : kZeroesAccumulator),
             pairBytes - kPanelGroupBytes, -(pairs - 1) * pairBytes - kPanelGroupBytes,
             n * product.codes.pitchBytes()})
      words.push_back(uint32_t(word));
    for (const kernel::CallOperand &operand : call.operands)
      words.push_back(corePointer(operand.address));
  }

private:
  kernel::CodedProduct product;
};

} // namespace

std::unique_ptr<KernelGenerator> makeGenerator(kernel::CodedMatmulOp op) {
  return std::make_unique<CodedMatmulGenerator>(op);
}

} // namespace deploy::backend
