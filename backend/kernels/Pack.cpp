// kernel.pack: widens each block into an accumulator and pushes it through the converting store.
// An iteration takes four blocks of k from two rows.

#include "backend/kernels/Generator.h"
#include "backend/kernels/Modes.h"
#include "backend/kernels/Panel.h"
#include "midend/kernel/Panels.h"

using namespace mlir;

namespace deploy::backend {
namespace {

// Modes of vshuffle (Xilinx/llvm-aie, clang/lib/Headers/aie2p/aie2p_enums.h). The next mode gives
// the high half of the same result.
constexpr int kTranspose16Bit8x8 = 52;
constexpr int kTranspose32Bit4x8 = 32;
constexpr int kTranspose128Bit2x4 = 12;

constexpr int kVectorBytes = 64;
constexpr int kBf16One = 0x3F80;

struct Variant {
  kernel::Storage storage;
  bool transposed;
  kernel::PackedParts parts;
};

class PackEmitter {
public:
  PackEmitter(aie2p::Builder &b, Variant variant)
      : b(b), isBf16(variant.storage == kernel::Storage::BF16), transposed(variant.transposed),
        parts(variant.parts) {}

  void run();

private:
  /// Each row of a pair has its own pointer. The outermost step of its walk leads back to the
  /// start, so that the loads which run ahead stay within the source.
  struct Row {
    Value pointer;
    aie2p::Walk walk;
  };

  SmallVector<Value> loadBlock(Row &row, StringRef operation, StringRef type);
  std::array<Value, 2> shuffle(Value first, Value second, int mode, StringRef type);
  Value widenBlock(Row &row);
  void makeConstants();

  aie2p::Builder &b;
  bool isBf16;
  bool transposed;
  kernel::PackedParts parts;
  Value ones, elementwise, identity, product;
  std::map<int, Value> modes;
};

SmallVector<Value> PackEmitter::loadBlock(Row &row, StringRef operation, StringRef type) {
  auto [head, tail] = operation.split('.');
  std::string suffix = tail.empty() ? "" : ("." + tail).str();
  SmallVector<Value> pieces(isBf16 ? 2 : 4);
  // The load that walks on comes last.
  for (int index = int(pieces.size()) - 1; index > 0; --index)
    pieces[index] = b.emit(llvm::formatv("{0} {1}, [p, #i]", operation, type).str(),
                           {row.pointer, index * kVectorBytes});
  pieces[0] = b.emit(llvm::formatv("{0}.3d{1} {2}, [p], ds", head, suffix, type).str(),
                     {&row.pointer, &row.walk});
  return pieces;
}

std::array<Value, 2> PackEmitter::shuffle(Value first, Value second, int mode, StringRef type) {
  std::string form = llvm::formatv("vshuffle {0}, x, x, r", type);
  return {b.emit(form, {first, second, modes.at(mode)}),
          b.emit(form, {first, second, modes.at(mode + 1)})};
}

Value PackEmitter::widenBlock(Row &row) {
  if (!transposed)
    return b.join("dm", isBf16 ? loadBlock(row, "vlda.conv.fp32.bf16", "cm")
                               : loadBlock(row, "vlda", "bm"));
  SmallVector<Value> pieces = loadBlock(row, "vldb", "x");
  if (isBf16) {
    // The shuffles fill the slot that could convert, so a product with one does that.
    Value block = b.join("y", shuffle(pieces[0], pieces[1], kTranspose16Bit8x8, "x"));
    return b.emit("vmul.f dm, y, y, r", {block, ones, elementwise});
  }
  auto upper = shuffle(pieces[0], pieces[1], kTranspose32Bit4x8, "x");
  auto lower = shuffle(pieces[2], pieces[3], kTranspose32Bit4x8, "x");
  SmallVector<Value> quarters;
  for (int half : {0, 1})
    llvm::append_range(quarters, shuffle(upper[half], lower[half], kTranspose128Bit2x4, "bm4"));
  return b.join("dm", quarters);
}

/// Those that the variant does not use are removed later.
void PackEmitter::makeConstants() {
  Value one = b.emit("vbcst.16 x, r", {b.constant(kBf16One)});
  ones = b.join("y", {one, one});
  elementwise = b.constant(kElementwiseBf16);
  for (int mode : {kTranspose16Bit8x8, kTranspose32Bit4x8, kTranspose128Bit2x4})
    for (int half : {0, 1})
      modes[mode + half] = b.constant(mode + half);

  identity = diagonalBlock(b, 1);
  product = b.constant(kBfp16Product);
}

void PackEmitter::run() {
  Value groups = b.argument();
  std::array<Row, kernel::kMatmulRowGranule> rows;
  for (Row &row : rows)
    row.pointer = b.argument("p");
  aie2p::Walk walk{b.argument("m"),  b.argument("dn"), b.argument("dj"),   b.constant(0, "dc"),
                   b.argument("dn"), b.argument("dj"), b.constant(0, "dc")};
  PanelWriter panel(b);

  const bool hasBoth = parts == kernel::PackedParts::Both;
  Value toHigh = hasBoth ? b.argument("m") : Value(), toLow = hasBoth ? b.argument("m") : Value();
  makeConstants();

  SmallVector<Value *> carried = panel.carried();
  for (Row &row : rows) {
    row.walk = walk;
    carried.append({&row.pointer, &row.walk.dc, &row.walk.outerDc});
  }
  auto packGroup = [&] {
    SmallVector<Value> highs;
    for (int step = 0; step < kernel::kMatmulKGranule; ++step) {
      for (Row &row : rows) {
        b.setAccess({.unordered = true, .bank = 0});
        Value block = widenBlock(row);
        if (parts != kernel::PackedParts::High) {
          highs.push_back(b.emit("vconv.bfp16ebs8.fp32 ex, dm", {block}));
          block = b.emit("vmsc.f dm, dm, ex, ex, r", {block, highs.back(), identity, product});
        }
        panel.push(block);
      }
    }
    panel.flush();
    // There is one store FIFO, so the first parts wait in registers for their turn.
    if (hasBoth) {
      panel.skip(toHigh);
      panel.copyGroup(highs);
      panel.skip(toLow);
    }
  };
  b.loop(groups, carried, packGroup, {.maxStages = 3});
  b.dispatch();
}

class PackGenerator : public KernelGenerator {
public:
  explicit PackGenerator(kernel::PackOp op)
      : variant{op.getSource(), op.getTransposed(), op.getParts()} {}

  LogicalResult build(OpBuilder &builder, Location location, StringRef name) override {
    aie2p::Builder b(builder, location, name);
    PackEmitter(b, variant).run();
    return success();
  }

  void encodeArguments(const kernel::Call &call, std::vector<uint32_t> &words) const override {
    const kernel::CallOperand &source = call.operands[0];
    auto [rowStride, kStride] = source.strides;
    int64_t pairs = call.sizes[0] / kernel::kMatmulRowGranule, k = call.sizes[1];
    int64_t pairStride = kernel::kMatmulRowGranule * rowStride, rowBytes = (k - 1) * kStride;
    for (int64_t word : std::initializer_list<int64_t>{
             pairs * k / kernel::kMatmulKGranule, corePointer(source.address),
             corePointer(source.address + rowStride), -(pairs - 1) * pairStride - rowBytes, k - 1,
             kStride, pairs - 1, pairStride - rowBytes, corePointer(call.operands.back().address)})
      words.push_back(uint32_t(word));
    if (variant.parts == kernel::PackedParts::Both) {
      const int64_t apart = call.operands[1].address - call.operands[2].address;
      const int64_t group = kernel::panelBytes(kernel::kMatmulRowGranule, kernel::kMatmulKGranule);
      words.insert(words.end(), {uint32_t(apart - group), uint32_t(-apart)});
    }
  }

private:
  Variant variant;
};

} // namespace

std::unique_ptr<KernelGenerator> makeGenerator(kernel::PackOp op) {
  return std::make_unique<PackGenerator>(op);
}

} // namespace deploy::backend
