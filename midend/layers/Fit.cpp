// Whether a layer that has been changed can still be run.

#include "midend/layers/Fit.h"

#include "midend/kernel/Body.h"
#include "midend/layers/CodedWeights.h"
#include "midend/layers/Cuts.h"

using namespace mlir;

namespace deploy::array {

/// A core has descriptors for this many loads, and a kernel of this many ops still schedules well.
constexpr size_t kMaxLoads = 6;
constexpr size_t kMaxOpsInKernel = 48;
/// All of a layer's maps share one program with the interpreter, and with a product's kernels.
constexpr int64_t kMaxMapCodeBytes = 10 * 1024;
/// What a fused layer's smallest tile may take of a core's memory.
constexpr int64_t kMaxSmallestTileBytes = 48 * 1024;

bool fitsKernels(LayerOp layer) {
  std::optional<Roles> roles = assignRoles(layer);
  size_t loads = range_size(layer.getOps<LoadOp>());
  // A single number takes one descriptor, where any other load may take two.
  size_t numbers =
      count_if(layer.getOps<LoadOp>(), [](LoadOp load) { return accessDims(load) == 0; });
  if (!roles || loads - numbers / 2 > kMaxLoads || (isCoded(roles->b) && !walksWholeUnits(*roles)))
    return false;
  // A product's results would leave a word at a time.
  if (!roles->n.dims.empty() && layer.getStore().getStrides()[roles->n.dims.back()] != 1)
    return false;
  // A cache would need a word for each element.
  if (StoreOp store = layer.getStore(); store.getShift() && !movesWholeWords(store, *roles))
    return false;
  SmallVector<Cut> cuts = cutBody(layer, *roles);
  if (any_of(cuts, [](const Cut &cut) {
        return cut.inputs.size() > kernel::kMaxMapInputs || cut.ops.size() > kMaxOpsInKernel;
      }))
    return false;
  int64_t codeBytes = 0;
  for (const Cut &cut : cuts)
    codeBytes += kernel::estimateMapBytes(cut.ops);
  return codeBytes <= kMaxMapCodeBytes;
}

bool fitsCores(LayerOp layer) {
  if (!fitsKernels(layer))
    return false;
  std::optional<Roles> roles = assignRoles(layer);
  if (roles->whole == 0)
    return true;

  int64_t dim = std::countr_zero(roles->whole), size = layer.getSizes()[dim];
  int64_t elements =
      dim == roles->rowDims.back() ? alignUp(size, kernel::kMapLanes) : size * kernel::kMapLanes;
  size_t tiles =
      range_size(layer.getOps<LoadOp>()) + count_if(cutBody(layer, *roles), [](const Cut &cut) {
        return cut.isFinal || !cut.root.getDefiningOp<ReduceOp>();
      });
  return int64_t(tiles) * elements * xdna::kWordBytes <= kMaxSmallestTileBytes;
}

void cutAtReductions(LayerOp layer) {
  for (ReduceOp reduce : to_vector(layer.getOps<ReduceOp>())) {
    DimSet kept = analyseDims(layer).at(reduce);
    Shape strides(layer.getSizes().size(), 0);
    int64_t elements = 1;
    for (int64_t dim : reverse(toDims(kept)))
      strides[dim] = std::exchange(elements, elements * layer.getSizes()[dim]);

    ImplicitLocOpBuilder b(layer.getLoc(), layer);
    Value tensor = TensorOp::create(
        b, MemRefType::get(alignUp(elements, xdna::kWordBytes), reduce.getType()), Buffer::Scratch,
        /*wide=*/true, /*border=*/nullptr, /*state=*/nullptr);
    IRMapping values;
    StoreOp store = cast<LayerOp>(b.clone(*layer, values)).getStore();
    auto part = store->getParentOfType<LayerOp>();
    b.setInsertionPoint(store);
    StoreOp::create(b, values.lookup(reduce.getResult()), tensor, 0, strides, 0, /*shift=*/nullptr);
    store.erase();
    simplify(part);

    b.setInsertionPoint(reduce);
    reduce.replaceAllUsesWith(LoadOp::create(b, reduce.getType(), tensor, 0, strides).getResult());
  }
  simplify(layer);
}

} // namespace deploy::array
