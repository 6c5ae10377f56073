// The models of the kernels that walk rows of lanes.

#include "midend/tiles/ir/RowModels.h"

#include "midend/kernel/MapCost.h"

using namespace mlir;

namespace deploy::tile {
namespace {

bool isVectors(const Layout &layout) {
  return layout.encoding == Encoding::Rows && layout.axes.back().granule % kernel::kMapLanes == 0;
}

int64_t sizeAlong(int64_t dim, Sizes extent) { return dim < 0 ? 1 : extent[dim]; }

/// For a site whose `along` has five dimensions.
Call callOverWindows(const CallSite &site, Sizes tile, Sizes extent) {
  Sizes along = site.along;
  Call call{.sizes = {sizeAlong(along[2], extent), sizeAlong(along[3], extent),
                      sizeAlong(along[4], extent)},
            .outerSizes = {sizeAlong(along[0], extent), sizeAlong(along[1], extent)}};
  for (const Layout &operand : site.operands)
    call.operands.push_back(
        {0,
         {operand.rowStride(along[2], tile), operand.rowStride(along[3], tile)},
         {operand.rowStride(along[0], tile), operand.rowStride(along[1], tile)}});
  return call;
}

class DepthwiseModel : public KernelModel {
public:
  explicit DepthwiseModel(kernel::DepthwiseOp op)
      : pixelParts(op.getPixelParts()), weightParts(op.getWeightParts()) {}

  Wanted whatItTakes(const CallSite &site) const override {
    ArrayRef<Layout> factors = ArrayRef(site.operands).drop_back();
    auto areParts = [](ArrayRef<Layout> parts) {
      return all_of(parts, [&](const Layout &part) {
        return part.storage == Storage::BF16 && part.axes == parts.front().axes;
      });
    };
    ArrayRef<Axis> axes = site.result().axes;
    return unless(
        factors.size() == pixelParts + weightParts && all_of(site.operands, isVectors) &&
            areParts(factors.take_front(pixelParts)) && areParts(factors.take_back(weightParts)) &&
            site.along.size() == 5 && site.result().storage == Storage::F32 && axes.size() > 1 &&
            axes.end()[-2].granule % kernel::kDepthwisePixels == 0,
        "rows of bf16 parts along five dimensions, and gives rows of f32 whose pixels are by 4");
  }

  Calls calls(const CallSite &site, Sizes tile, Sizes extent) const override {
    return {callOverWindows(site, tile, extent)};
  }

  double cycles(const CallSite &site, Sizes tile) const override {
    // As kernel-rates measures them. The loads bound a tap of one product.
    constexpr int64_t kCallCycles = 45, kRowCycles = 10, kGroupCycles = 36;
    auto sizeOf = [&](int index) { return sizeAlong(site.along[index], tile); };
    int64_t tapCycles = kernel::kDepthwisePixels * int64_t(pixelParts + weightParts - 1);
    int64_t groups = divideUp(sizeOf(2), kernel::kDepthwisePixels),
            rows = sizeOf(0) * divideUp(sizeOf(4), kernel::kMapLanes);
    return double(kCallCycles + rows * (kRowCycles + groups * (kGroupCycles +
                                                               sizeOf(1) * sizeOf(3) * tapCycles)));
  }

  double accessRate(const CallSite &site, size_t operand, Sizes tile) const override {
    double products = double(pixelParts + weightParts - 1);
    return operand < pixelParts                 ? 1 / products
           : operand + 1 < site.operands.size() ? 1 / (products * kernel::kDepthwisePixels)
                                                : KernelModel::accessRate(site, operand, tile);
  }

  int64_t overrunBytes(const CallSite &site, size_t operand, Sizes tile) const override {
    auto strideOf = [&](int index) {
      return site.operands[operand].rowStride(site.along[index], tile);
    };
    int64_t taps = sizeAlong(site.along[3], tile);
    return divideUp(kernel::kDepthwiseOverrun, taps) *
               (operand < pixelParts ? strideOf(1) : taps * strideOf(3)) +
           (kernel::kDepthwisePixels - 1) * strideOf(2);
  }

private:
  size_t pixelParts, weightParts;
};

class MapModel : public KernelModel {
public:
  explicit MapModel(kernel::MapOp op) : op(op) {}

  Wanted whatItTakes(const CallSite &site) const override {
    SmallVector<kernel::MapInput> inputs = op.getInputs();
    if (site.operands.size() != inputs.size() + 1 ||
        site.result().storage != op.getResultStorage() ||
        !all_of(llvm::zip(inputs, site.operands),
                [](auto pair) { return std::get<0>(pair).storage == std::get<1>(pair).storage; }))
      return "a buffer of the declared type for each input and for its result";
    if (isBlocks(site.result()))
      return unless(suitsBlocks(site),
                    "blocks only if it is elementwise, and with the axes of its result");
    if (site.along.empty() && op.getKind() == kernel::MapKind::Elementwise)
      return unless(all_of(site.operands,
                           [&](const Layout &layout) {
                             return isVectors(layout) && layout.axes == site.result().axes;
                           }),
                    "three dimensions to go along, unless all its rows are alike");
    return unless(site.along.size() == (isOverWindows(site) ? 5 : 3) &&
                      all_of(site.operands, isVectors),
                  "only blocks, or only rows whose last axis is by 32, along three dimensions");
  }

  Calls calls(const CallSite &site, Sizes tile, Sizes extent) const override {
    if (isOverWindows(site))
      return cutIntoRuns(callOverWindows(site, tile, extent));
    Call call{.sizes =
                  sizesOf(site, isBlocks(site.result()) || !site.along.empty() ? extent : tile)};
    for (const Layout &operand : site.operands) {
      if (operand.encoding == Encoding::Rows && site.along.empty())
        call.operands.emplace_back();
      else if (operand.encoding == Encoding::Rows)
        call.operands.push_back(
            {0, {operand.rowStride(site.along[0], tile), operand.rowStride(site.along[1], tile)}});
      else if (call.sizes[0] == gridOf(site, extent)[0])
        call.operands.push_back({0, operand.blockStrides(tile)});
      else
        call.operands.push_back({0, swapped(operand.blockStrides(tile))});
    }
    return {call};
  }

  double cycles(const CallSite &site, Sizes tile) const override {
    if (!fit)
      fit = fitCycles();
    auto [planes, rows, lanes] = sizesOf(site, tile);
    int64_t vectors = divideUp(lanes, kernel::kMapLanes), runs = 1;
    if (isOverWindows(site)) {
      int64_t outerPlanes = sizeAlong(site.along[0], tile),
              outerRows = sizeAlong(site.along[1], tile);
      runs = std::min(outerPlanes, vectors);
      planes *= outerPlanes;
      rows *= outerRows;
    }
    return double(runs) * fit->call +
           double(planes) * (fit->plane + double(rows) * fit->row +
                             double(vectors) * (fit->vector + double(rows) * fit->both));
  }

  int64_t overrunBytes(const CallSite &site, size_t operand, Sizes tile) const override {
    if (!isOverWindows(site) || site.along[1] < 0)
      return 0;
    return divideUp(kernel::kMapOverrun, sizesOf(site, tile)[1]) *
           site.operands[operand].rowStride(site.along[1], tile);
  }

private:
  /// The cycles of a call and of each plane, and in a plane of each row, vector, and pair of both.
  struct Fit {
    double call, plane, row, vector, both;
  };

  bool isOverWindows(const CallSite &site) const {
    return site.along.size() > 3 && op.getKind() == kernel::MapKind::ReduceD1;
  }

  /// An axis without dimensions holds the same everywhere.
  bool suitsBlocks(const CallSite &site) const {
    SmallVector<kernel::MapInput> inputs = op.getInputs();
    return op.getKind() == kernel::MapKind::Elementwise &&
           all_of(enumerate(site.operands), [&](auto operand) {
             const Layout &layout = operand.value();
             if (operand.index() < inputs.size() && inputs[operand.index()].isScalar)
               return layout.encoding == Encoding::Rows && layout.dims() == 0 && site.along.empty();
             return isBlocks(layout) && layout.axes.size() == 2 && all_of(seq(2), [&](int axis) {
                      const Axis &own = layout.axes[axis], &walked = site.result().axes[axis];
                      return own.repeats || own == walked ||
                             (own.dims.empty() && walked.repeats && walked.granule <= own.granule);
                    });
           });
  }

  /// A product takes rows of blocks in pairs. One that only fills a pair affects no other row.
  std::array<int64_t, 2> gridOf(const CallSite &site, Sizes extent) const {
    const Axis &rows = site.result().axes[0];
    std::array<int64_t, 2> grid = site.result().grid(extent);
    if (rows.granule == kernel::kMatmulRowGranule * kBlockSide)
      grid[0] = divideUp(rows.extent(extent), kBlockSide);
    return grid;
  }

  /// A block is one row of lanes. Where it may, the longer side of the grid is the inner loop.
  std::array<int64_t, 3> sizesOf(const CallSite &site, Sizes extent) const {
    if (isBlocks(site.result())) {
      auto [outer, inner] = gridOf(site, extent);
      if (outer > inner)
        std::swap(outer, inner);
      return {outer, inner, kBlockSide * kBlockSide};
    }
    if (site.along.empty())
      return {1, 1, site.result().bytes(extent) / elementBytes(site.result().storage)};
    std::array<int64_t, 3> sizes;
    for (auto [size, dim] : zip_equal(sizes, ArrayRef(site.along).take_back(3)))
      size = sizeAlong(dim, extent);
    return sizes;
  }

  /// A kernel has four levels of loops. The fifth is a run for each row of the image, or for each
  /// vector of lanes if those are fewer.
  Calls cutIntoRuns(Call call) const {
    int64_t vectors = divideUp(call.sizes[2], kernel::kMapLanes), rows = call.outerSizes[0];
    SmallVector<kernel::MapInput> kinds = op.getInputs();
    kinds.push_back({op.getResultStorage()});
    Shape steps;
    for (auto [operand, kind] : zip_equal(call.operands, kinds))
      steps.push_back(rows <= vectors ? operand.outerStrides[0]
                      : kind.isScalar ? 0
                                      : kernel::mapRowBytes(kind.storage, 1));
    if (rows <= vectors)
      call.outerSizes[0] = 1;
    else
      call.sizes[2] = kernel::kMapLanes;
    Calls calls;
    for (int64_t run : seq(std::min(rows, vectors)))
      for (auto [operand, step] : zip_equal(calls.emplace_back(call).operands, steps))
        operand.address = run * step;
    return calls;
  }

  /// The estimate itself is too slow to ask for each tiling that is tried.
  Fit fitCycles() const {
    auto at = [&](int64_t planes, int64_t rows, int64_t vectors) {
      return double(estimateMapCycles(op, {planes, rows, vectors * kernel::kMapLanes}));
    };
    double least = at(1, 1, 1), plane = at(2, 1, 1) - least;
    double row = at(1, 2, 1) - least, vector = at(1, 1, 2) - least;
    double both = at(1, 2, 2) - least - row - vector;
    return {least - plane, plane - row - vector + both, row - both, vector - both, both};
  }

  mutable kernel::MapOp op;
  mutable std::optional<Fit> fit;
};

} // namespace

std::unique_ptr<KernelModel> modelOf(kernel::MapOp op) { return std::make_unique<MapModel>(op); }

std::unique_ptr<KernelModel> modelOf(kernel::DepthwiseOp op) {
  return std::make_unique<DepthwiseModel>(op);
}

} // namespace deploy::tile
