// The models of the kernels that work on blocks alone, and the choice of a kernel's model.

#include "midend/tiles/ir/KernelModel.h"

#include "midend/tiles/ir/RowModels.h"

using namespace mlir;

namespace deploy::tile {
namespace {

/// A call of kernel.clear or kernel.transpose with its command (docs/scripts.md), and a vector of a
/// transposition: between the 1 of 8-bit blocks and the 1.5 of 16-bit ones, with bank conflicts.
constexpr double kGridCallCycles = 40, kTransposeCyclesPerVector = 1.5;

/// Where `tap` is 0, and each index has a position of its own.
Axis withoutWindow(Axis axis) {
  axis.window = {};
  return axis;
}

/// Whether `to` has the axes of `from`, perhaps the other way round.
bool hasAxesOf(const Layout &to, const Layout &from, bool isTransposed) {
  return to.axes[0] == from.axes[isTransposed] && to.axes[1] == from.axes[!isTransposed];
}

bool isBfp16(const Layout &layout) {
  return layout.encoding == Encoding::Panel || layout.encoding == Encoding::LowPanel;
}

/// Zeroes an operand from the end of k to the end of the blocks that the product takes. Eight
/// values share an exponent, and whatever lies there might be huge, or NaN.
struct ClearModel : KernelModel {
  static bool isAlongRows(const CallSite &site) { return site.result().axes[1].dims != site.along; }
  static const Axis &axisOf(const CallSite &site) { return site.result().axes[!isAlongRows(site)]; }

  /// The bytes of a vector that lie at `start` or later within each `period`.
  static uint64_t maskFrom(int64_t start, int64_t period) {
    uint64_t mask = 0;
    for (int64_t byte = 0; byte < kVectorBytes; ++byte)
      mask |= uint64_t{byte % period >= start} << byte;
    return mask;
  }

  Wanted whatItTakes(const CallSite &site) const override {
    return unless(site.operands.size() == 1 && isBlocks(site.result()) &&
                      axisOf(site).dims == site.along,
                  "only a result, in blocks, along one of its axes");
  }

  Calls calls(const CallSite &site, Sizes tile, Sizes extent) const override {
    const Layout &buffer = site.result();
    bool alongRows = isAlongRows(site);
    int64_t element = elementBytes(buffer.storage), row = kBlockSide * element;
    int64_t blockColumn = buffer.blockStrides(tile)[1];
    Calls calls;
    auto clear = [&](int64_t begin, int64_t end, uint64_t mask) {
      if (begin < end)
        calls.push_back(
            {.sizes = {alongRows ? buffer.grid(tile)[1] : 1, (end - begin) / kVectorBytes, 1},
             .operands = {{begin, {blockColumn, kVectorBytes}}},
             .clearMask = mask});
    };
    int64_t valid = axisOf(site).extent(extent), unit = alongRows ? kVectorBytes : blockColumn;
    int64_t perUnit = alongRows ? kVectorBytes / row : kBlockSide;
    uint64_t partial = alongRows ? maskFrom(valid % perUnit * row, kVectorBytes)
                                 : maskFrom(valid % perUnit * element, row);
    clear(valid / perUnit * unit, divideUp(valid, perUnit) * unit, partial);
    clear(divideUp(valid, perUnit) * unit, axisOf(site).padded(extent) / perUnit * unit,
          ~uint64_t{0});
    return calls;
  }

  double cycles(const CallSite &site, Sizes tile) const override {
    return axisOf(site).extent(tile) == axisOf(site).padded(tile) ? 0 : 2 * kGridCallCycles;
  }
};

struct TransposeModel : KernelModel {
  explicit TransposeModel(kernel::TransposeOp op) : bits(op.getBits()) {}

  Wanted whatItTakes(const CallSite &site) const override {
    return unless(site.operands.size() == 2 && all_of(site.operands, isBlocks) &&
                      hasAxesOf(site.result(), site.operands[0], /*isTransposed=*/true) &&
                      site.operands[0].storage == site.result().storage &&
                      8 * elementBytes(site.result().storage) == bits,
                  "blocks of its width, and gives the same with the axes swapped");
  }

  Calls calls(const CallSite &site, Sizes tile, Sizes extent) const override {
    auto [rows, columns] = site.operands[0].grid(extent);
    return {{.sizes = {rows, columns, 1},
             .operands = {{0, site.operands[0].blockStrides(tile)},
                          {0, swapped(site.result().blockStrides(tile))}}}};
  }

  double cycles(const CallSite &site, Sizes tile) const override {
    return kGridCallCycles +
           kTransposeCyclesPerVector * double(site.result().bytes(tile)) / kVectorBytes;
  }

  int64_t bits;
};

struct PackModel : KernelModel {
  explicit PackModel(kernel::PackOp op)
      : source(op.getSource()), isTransposed(op.getTransposed()), parts(op.getParts()) {}

  Wanted whatItTakes(const CallSite &site) const override {
    const bool hasBoth = parts == kernel::PackedParts::Both;
    return unless(
        site.operands.size() == (hasBoth ? 3 : 2) && isBlocks(site.operands[0]) &&
            site.operands[0].storage == source &&
            site.result().encoding ==
                (parts == kernel::PackedParts::High ? Encoding::Panel : Encoding::LowPanel) &&
            (!hasBoth || (site.operands[1].encoding == Encoding::Panel &&
                          site.operands[1].axes == site.result().axes)) &&
            (site.along.empty() ? hasAxesOf(site.result(), site.operands[0], isTransposed)
                                : site.result().axes[isTransposed] == site.operands[0].axes[0]),
        "blocks of its source's type, and gives a panel of its part with their axes");
  }

  Calls calls(const CallSite &site, Sizes tile, Sizes extent) const override {
    auto [rows, depth] = site.result().grid(extent);
    std::array<int64_t, 2> strides = site.operands[0].blockStrides(tile);
    int64_t skipped =
        site.along.empty() || site.along[0] < 0 ? 0 : tile[site.along[0]] / kBlockSide;
    Call call{.sizes = {rows, depth, 1},
              .operands = {{skipped * strides[1], isTransposed ? swapped(strides) : strides}}};
    call.operands.resize(site.operands.size());
    return {call};
  }

  double cycles(const CallSite &site, Sizes tile) const override {
    auto [rows, depth] = site.result().grid(tile);
    return double(estimatePackCycles(source, isTransposed, rows, depth, parts));
  }

  /// A core stores once in a cycle at most.
  double coincidence(const CallSite &, size_t first, size_t second) const override {
    return first == 0 || second == 0 ? 1 : 0;
  }

  Storage source;
  bool isTransposed;
  kernel::PackedParts parts;
};

struct UnpackModel : KernelModel {
  Wanted whatItTakes(const CallSite &site) const override {
    constexpr std::array kEncodings = {Encoding::Panel, Encoding::Nibbles, Encoding::LowPanel};
    return unless(llvm::equal(site.operands, kEncodings,
                              [&](const Layout &layout, Encoding wanted) {
                                return layout.encoding == wanted &&
                                       layout.axes == site.result().axes;
                              }),
                  "a panel and its nibbles, and gives a low panel with their axes");
  }

  /// Matrices that are as deep as their room follow each other without a gap, and take one run.
  Calls calls(const CallSite &site, Sizes tile, Sizes extent) const override {
    auto [rows, depth] = site.result().grid(extent);
    int64_t matrices = site.result().matrices().extent(tile);
    int64_t runs = site.result().grid(extent) == site.result().grid(tile) ? 1 : matrices;
    Calls calls;
    for (int64_t run : seq(runs)) {
      Call &call = calls.emplace_back(Call{.sizes = {rows * matrices / runs, depth, 1}});
      for (const Layout &operand : site.operands)
        call.operands.push_back({run * operand.bytes(tile) / matrices});
    }
    return calls;
  }

  double cycles(const CallSite &site, Sizes tile) const override {
    auto [rows, depth] = site.result().grid(tile);
    return double(
        kernel::estimateUnpackCycles(rows * site.result().matrices().extent(tile), depth));
  }

  /// A block of nibbles takes an access too, though it is half a vector.
  double accessRate(const CallSite &site, size_t, Sizes tile) const override {
    return KernelModel::accessRate(site, 0, tile);
  }

  int64_t overrunBytes(const CallSite &, size_t, Sizes) const override {
    return kernel::kUnpackOverrunBytes;
  }
};

struct RebaseModel : KernelModel {
  Wanted whatItTakes(const CallSite &site) const override {
    ArrayRef<Layout> operands = site.operands;
    auto isAlike = [&](const Layout &layout) {
      return isBlocks(layout) && layout.storage == Storage::F32 && layout.axes.size() == 2 &&
             layout.axes[0] == operands[0].axes[0] &&
             layout.axes[1].repeats == (&layout == &operands.back());
    };
    return unless(
        operands.size() == 4 && all_of(operands, isAlike) &&
            operands[2].axes[1] == Axis{.granule = kernel::kMatmulRowGranule * kBlockSide},
        "scores, sums, totals by 16 and bases that repeat, in f32 blocks of the same rows");
  }

  /// A row of blocks that only fills a pair was never written.
  static std::array<int64_t, 3> sizesOf(const CallSite &site, Sizes extent) {
    return {divideUp(site.result().axes[0].extent(extent), kBlockSide),
            site.operands[0].grid(extent)[1], site.operands[1].grid(extent)[1]};
  }

  Calls calls(const CallSite &site, Sizes tile, Sizes extent) const override {
    Call call{.sizes = sizesOf(site, extent)};
    for (const Layout &operand : site.operands)
      call.operands.push_back({0, operand.blockStrides(tile)});
    return {call};
  }

  double cycles(const CallSite &site, Sizes tile) const override {
    auto [rows, keys, width] = sizesOf(site, tile);
    return double(kernel::estimateRebaseCycles(rows, keys));
  }

  double accessRate(const CallSite &, size_t, Sizes) const override { return 0; }
};

struct MatmulModel : KernelModel {
  static constexpr int64_t kRows = kernel::kMatmulRowGranule * kBlockSide;

  static Window windowOf(const CallSite &site) { return site.operands[0].axes[0].window; }
  /// It runs for each tap, and for each row of the image too if a stride skips some.
  static std::array<int64_t, 2> runsOf(const CallSite &site, Sizes tile) {
    Window window = windowOf(site);
    return {window ? tile[window.tap] : 1,
            window.stride > 1 ? tile[site.result().axes[0].dims[0]] : 1};
  }

  explicit MatmulModel(kernel::MatmulOp op) : isInt8(op.getElement() == kernel::MatmulType::Int8) {}

  Wanted whatItTakes(const CallSite &site) const override {
    auto isFactor = [&](const Layout &layout) {
      return isInt8 ? isBlocks(layout) && elementBytes(layout.storage) == 1 : isBfp16(layout);
    };
    if ((site.operands.size() != 3 && (isInt8 || site.operands.size() != 5)) ||
        !all_of(ArrayRef(site.operands).drop_back(), isFactor) || !isBlocks(site.result()) ||
        site.result().storage != (isInt8 ? Storage::I32 : Storage::F32))
      return isInt8 ? "two operands in 8-bit blocks, and gives i32 blocks"
                    : "two panels, and gives f32 blocks";
    if (productsAt(site) > 1 && (site.operands[2].axes != site.operands[0].axes ||
                                 site.operands[3].axes != site.operands[1].axes))
      return "the same axes in both pairs of panels";
    const Axis &m = site.result().axes[0], &n = site.result().axes[1];
    const Axis &k = site.operands[0].axes[1];
    Window window = windowOf(site);
    if (window ? m.dims.size() != 2 || site.operands[1].matrices() != Axis{{window.tap}}
               : site.operands[1].matrices() != Axis())
      return "a window only over the rows of an image, and a matrix for each of its taps";
    // A panel is dense even where it repeats.
    Axis columns = site.operands[1].axes[isInt8];
    columns.repeats &= isInt8;
    return unless(withoutWindow(site.operands[0].axes[0]) == m && columns == n &&
                      site.operands[1].axes[!isInt8] == k && m.granule % kRows == 0 &&
                      n.granule % kRows == 0 &&
                      k.granule % (kernel::kMatmulKGranule * kBlockSide) == 0,
                  "axes m and n by 16, and k by 32, that its operands agree on");
  }

  /// A tap shifts a panel by whole rows of the image, which must be whole pairs of blocks.
  bool suits(const CallSite &site, Sizes tile) const override {
    return !windowOf(site) || tile[site.result().axes[0].dims[1]] % kRows == 0;
  }

  Calls calls(const CallSite &site, Sizes tile, Sizes extent) const override {
    auto [m, n] = site.result().grid(extent);
    auto [taps, strips] = runsOf(site, tile);
    Call call{.sizes = {m / strips, n, site.operands[0].grid(extent)[1]},
              .lhsSigned = site.operands[0].storage != Storage::U8,
              .rhsSigned = site.operands[1].storage != Storage::U8};
    for (const Layout &operand : site.operands)
      call.operands.push_back({0, operand.blockStrides(tile)});
    Window window = windowOf(site);
    if (!window)
      return {call};

    int64_t width = tile[site.result().axes[0].dims[1]] / kBlockSide;
    int64_t imageRow =
        isInt8 ? width * call.operands[0].strides[0] : kernel::panelBytes(width, call.sizes[2]);
    Calls calls;
    for (int64_t strip : seq(strips)) {
      for (int64_t tap : seq(extent[window.tap])) {
        for (int64_t product : seq(productsAt(site))) {
          call.operands[2 * product].address =
              (strip * window.stride + tap * window.dilation) * imageRow;
          call.operands[2 * product + 1].address = tap * site.operands[1].bytes(tile) / taps;
        }
        call.operands.back().address = strip * width * call.operands.back().strides[0];
        call.accumulate = tap > 0;
        calls.push_back(call);
      }
    }
    return calls;
  }

  double cycles(const CallSite &site, Sizes tile) const override {
    auto [m, n] = site.result().grid(tile);
    auto [taps, strips] = runsOf(site, tile);
    return double(taps * strips *
                  kernel::estimateMatmulCycles(m / strips, n,
                                               productsAt(site) * site.operands[0].grid(tile)[1],
                                               /*accumulate=*/true));
  }

  /// It takes two blocks of each factor for four multiplications, and passes over its sums twice.
  double accessRate(const CallSite &site, size_t operand, Sizes tile) const override {
    return operand + 1 < site.operands.size()
               ? 0.5 / double(productsAt(site))
               : std::min(1.0, 2 * KernelModel::accessRate(site, operand, tile));
  }

  /// The two products take turns.
  double coincidence(const CallSite &site, size_t first, size_t second) const override {
    if (std::max(first, second) + 1 == site.operands.size())
      return 1;
    return first / 2 == second / 2 ? double(productsAt(site)) : 0;
  }

  bool isProduct() const override { return true; }
  int64_t productsAt(const CallSite &site) const override { return std::ssize(site.operands) / 2; }

  bool isInt8;
};

struct CodedMatmulModel : KernelModel {
  explicit CodedMatmulModel(kernel::CodedMatmulOp op) : product(op.getProduct()) {}

  Wanted whatItTakes(const CallSite &site) const override {
    ArrayRef<Layout> operands = site.operands;
    if (operands.size() != (product.splitsLhs ? 4 : 3) || !isBfp16(operands[0]) ||
        operands[1].encoding != Encoding::Codes || operands[1].codes != product.codes ||
        (product.splitsLhs && (!isBfp16(operands[2]) || operands[2].axes != operands[0].axes)) ||
        !isBlocks(site.result()) || site.result().storage != Storage::F32)
      return "a panel, codes of its format and perhaps a low panel, and gives f32 blocks";
    const Axis &m = site.result().axes[0], &n = site.result().axes[1], &k = operands[0].axes[1];
    return unless(operands[0].axes[0] == Axis{m.dims, MatmulModel::kRows} &&
                      m.granule == (product.isShort ? kBlockSide : MatmulModel::kRows) &&
                      operands[1].axes[0] == n && operands[1].axes[1] == k &&
                      k.granule == kernel::kUnitDepth,
                  "axes m by 16, n by 8 and k by 32 that its operands agree on");
  }

  bool suits(const CallSite &site, Sizes tile) const override {
    return !product.isShort || site.result().grid(tile)[0] == 1;
  }

  Calls calls(const CallSite &site, Sizes, Sizes extent) const override {
    auto [m, n] = site.result().grid(extent);
    Call call{.sizes = {m, n, site.operands[0].grid(extent)[1]}};
    call.operands.resize(site.operands.size());
    return {call};
  }

  double cycles(const CallSite &site, Sizes tile) const override {
    auto [m, n] = site.result().grid(tile);
    return double(product.estimateCycles(m, n, site.operands[0].grid(tile)[1]));
  }

  /// Each step takes nine lines of a panel, five pieces of a unit, and its sums there and back.
  double accessRate(const CallSite &site, size_t operand, Sizes tile) const override {
    auto [m, n] = site.result().grid(tile);
    int64_t groups = site.operands[0].grid(tile)[1] / kernel::kMatmulKGranule;
    int64_t steps = divideUp(m, kernel::kMatmulRowGranule) * n * groups;
    int64_t accesses =
        operand + 1 == site.operands.size() ? 8 * m * n * groups : (operand == 1 ? 5 : 9) * steps;
    return std::min(1.0, double(accesses) / cycles(site, tile));
  }

  int64_t overrunBytes(const CallSite &, size_t operand, Sizes) const override {
    return operand == 1 ? kernel::kCodedMatmulOverrun * product.codes.pitchBytes() : 0;
  }
  int64_t resultOverrunBytes() const override {
    return kernel::kCodedMatmulOverrun * kernel::kMatmulRowGranule * kernel::kAccumulatorBlockBytes;
  }

  bool isProduct() const override { return true; }

  kernel::CodedProduct product;
};

} // namespace

CallSite CallSite::of(CallOp call) {
  CallSite site{.along = Shape(call.getAlong().value_or(ArrayRef<int64_t>()))};
  for (Value buffer : call.getBuffers())
    site.operands.push_back(allocOf(buffer).getLayout());
  return site;
}

double KernelModel::accessRate(const CallSite &site, size_t operand, Sizes tile) const {
  return std::min(1.0,
                  double(site.operands[operand].bytes(tile)) / kVectorBytes / cycles(site, tile));
}

std::unique_ptr<KernelModel> KernelModel::of(Operation *kernel) {
  if (!kernel)
    return nullptr;
  return TypeSwitch<Operation *, std::unique_ptr<KernelModel>>(kernel)
      .Case([](kernel::ClearOp) { return std::make_unique<ClearModel>(); })
      .Case([](kernel::TransposeOp op) { return std::make_unique<TransposeModel>(op); })
      .Case([](kernel::PackOp op) { return std::make_unique<PackModel>(op); })
      .Case([](kernel::UnpackOp) { return std::make_unique<UnpackModel>(); })
      .Case([](kernel::RebaseOp) { return std::make_unique<RebaseModel>(); })
      .Case([](kernel::MatmulOp op) { return std::make_unique<MatmulModel>(op); })
      .Case([](kernel::CodedMatmulOp op) { return std::make_unique<CodedMatmulModel>(op); })
      .Case<kernel::MapOp, kernel::DepthwiseOp>([](auto op) { return modelOf(op); })
      .Default([](Operation *) { return nullptr; });
}

const KernelModel &KernelModels::of(CallOp call) {
  std::unique_ptr<KernelModel> &model = models[call.getKernelAttr()];
  if (!model)
    model = KernelModel::of(SymbolTable::lookupNearestSymbolFrom(call, call.getKernelAttr()));
  return *model;
}

} // namespace deploy::tile
